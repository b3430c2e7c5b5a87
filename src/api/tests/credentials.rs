//! A CA, a server certificate and a token file in a temporary directory.

use std::{
    fs,
    net::SocketAddr,
    time::{Duration, SystemTime},
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use super::client::Client;
use crate::{api::auth::TokenFile, gateway::Identity};

pub struct TestCredentials {
    directory: TempDir,
    ca_pem: String,
    token_file: TokenFile,
}

impl TestCredentials {
    pub fn new() -> Self {
        let mut ca_params = CertificateParams::default();
        ca_params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca_params
            .distinguished_name
            .push(DnType::CommonName, "test CA");
        let ca = CertifiedIssuer::self_signed(ca_params, KeyPair::generate().unwrap()).unwrap();

        let server_key = KeyPair::generate().unwrap();
        let server_params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        let server_certificate = server_params.signed_by(&server_key, &ca).unwrap();

        let directory = TempDir::new().unwrap();
        for (file_name, content) in [
            ("ca.pem", ca.pem()),
            ("ca.key", ca.key().serialize_pem()),
            (
                "server.pem",
                server_certificate.pem() + &server_key.serialize_pem(),
            ),
        ] {
            fs::write(directory.path().join(file_name), content).unwrap();
        }
        Self {
            directory,
            ca_pem: ca.pem(),
            token_file: TokenFile::default(),
        }
    }

    pub fn issue_token(&mut self, identity: Identity) -> String {
        let token = self
            .token_file
            .issue_token(identity, SystemTime::now() + Duration::from_hours(1));
        let content = toml::to_string(&self.token_file).unwrap();
        fs::write(self.directory.path().join("tokens.toml"), content).unwrap();
        token
    }

    /// Returns the path of `file_name` as a TOML string.
    pub fn format_path(&self, file_name: &str) -> String {
        format!("{:?}", self.directory.path().join(file_name))
    }

    /// Returns settings that enable TLS and tokens. Their last table is `[auth]`.
    pub fn format_settings(&self) -> String {
        let [server, ca, tokens] =
            ["server.pem", "ca.pem", "tokens.toml"].map(|name| self.format_path(name));
        format!(
            "[tls]\ncertificate = {server}\nkey = {server}\nca = {ca}\n[auth]\ntokens = {tokens}\n"
        )
    }

    pub fn create_client(&self, address: SocketAddr) -> Client {
        Client::new(address).with_ca(&self.ca_pem)
    }
}
