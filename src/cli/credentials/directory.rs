//! The credentials directory: its CA, the certificates that the CA signs, and the token file.

use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, ensure};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};

use crate::{
    api::auth::TokenFile,
    cli::{input, output},
};

const CA_CERTIFICATE_FILE: &str = "ca.pem";
const CA_KEY_FILE: &str = "ca.key";
/// Contains the server's certificate and its private key, so that the server never reads a mismatched pair.
const SERVER_CERTIFICATE_FILE: &str = "server.pem";
const TOKEN_FILE: &str = "tokens.toml";

const YEAR: Duration = Duration::from_hours(8766);
pub const CA_VALIDITY: Duration = YEAR.saturating_mul(10);
const SERVER_CERTIFICATE_VALIDITY: Duration = YEAR;
/// A certificate is valid from this long before its creation, for machines whose clocks lag.
const CLOCK_SKEW_ALLOWANCE: Duration = Duration::from_hours(1);

const PRIVATE_FILE_MODE: u32 = 0o600;
const PUBLIC_FILE_MODE: u32 = 0o644;

/// The directory, locked exclusively so that concurrent commands cannot overwrite each other's changes.
pub struct CredentialsDirectory {
    path: PathBuf,
    /// The open directory, which holds the lock.
    handle: File,
}

impl CredentialsDirectory {
    /// Opens the directory at `path`, and blocks until it acquires the lock.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let format_error = || {
            format!(
                "cannot open {}: select the directory with --dir, or create it with `credentials init`",
                path.display()
            )
        };
        let handle = File::open(path).with_context(format_error)?;
        handle.lock().with_context(format_error)?;

        Ok(Self {
            path: std::path::absolute(path)?,
            handle,
        })
    }

    /// Creates a CA, a server certificate for `hosts` and an empty token file. Fails if any of the files exists.
    pub fn create_files(&self, hosts: Vec<String>) -> anyhow::Result<()> {
        for file_name in [
            CA_CERTIFICATE_FILE,
            CA_KEY_FILE,
            SERVER_CERTIFICATE_FILE,
            TOKEN_FILE,
        ] {
            let path = self.path.join(file_name);
            ensure!(
                !path.exists(),
                "{} exists already; for a new server certificate use `renew`",
                path.display()
            );
        }

        self.create_ca()?;
        self.write_server_certificate(hosts)?;
        self.write_tokens(&TokenFile::default())
    }

    /// Prints the `[tls]` and `[auth]` settings that refer to this directory's files.
    pub fn print_settings(&self) -> io::Result<()> {
        let ca_path = self.format_toml_path(CA_CERTIFICATE_FILE);
        let server_path = self.format_toml_path(SERVER_CERTIFICATE_FILE);
        let tokens_path = self.format_toml_path(TOKEN_FILE);

        output::print_note(&format!(
            "clients trust {ca_path}; keep the other files private"
        ));
        output::print_line(format!(
            "\n[tls]\n\
             certificate = {server_path}\n\
             key = {server_path}\n\
             ca = {ca_path}\n\
             # To accept the certificates that `schedgate credentials certify` issues:\n\
             # client_ca = {ca_path}\n\
             \n\
             [auth]\n\
             tokens = {tokens_path}"
        ))
    }

    /// Creates or replaces the server's certificate. It is valid for `hosts` and for loopback.
    pub fn write_server_certificate(&self, mut hosts: Vec<String>) -> anyhow::Result<()> {
        hosts.extend(["localhost", "127.0.0.1", "::1"].map(String::from));
        let mut params = build_certificate_params("schedgate", SERVER_CERTIFICATE_VALIDITY);
        params.subject_alt_names = CertificateParams::new(hosts)?.subject_alt_names;

        let pem = self.sign_certificate(params, ExtendedKeyUsagePurpose::ServerAuth)?;
        self.write_file(SERVER_CERTIFICATE_FILE, &pem, PRIVATE_FILE_MODE)
    }

    /// Returns a new client certificate and its private key, in PEM.
    pub fn issue_client_certificate(
        &self,
        user: &str,
        group: Option<String>,
        validity: Duration,
    ) -> anyhow::Result<String> {
        let mut params = build_certificate_params(user, validity);
        if let Some(group) = group {
            params
                .distinguished_name
                .push(DnType::OrganizationName, group);
        }

        self.sign_certificate(params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    pub fn read_tokens(&self) -> anyhow::Result<TokenFile> {
        let path = self.path.join(TOKEN_FILE);
        TokenFile::parse(&path, input::read_text(&path)?.as_bytes())
    }

    pub fn write_tokens(&self, token_file: &TokenFile) -> anyhow::Result<()> {
        let content = toml::to_string(token_file)?;
        self.write_file(TOKEN_FILE, &content, PRIVATE_FILE_MODE)
    }

    fn create_ca(&self) -> anyhow::Result<()> {
        let common_name = format!("schedgate CA {:08x}", rand::random::<u32>());
        let mut params = build_certificate_params(&common_name, CA_VALIDITY);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];

        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        self.write_file(CA_KEY_FILE, &key.serialize_pem(), PRIVATE_FILE_MODE)?;

        let certificate = params.self_signed(&key)?;
        self.write_file(CA_CERTIFICATE_FILE, &certificate.pem(), PUBLIC_FILE_MODE)
    }

    /// Generates a key and signs its certificate with the CA. Returns both in PEM.
    fn sign_certificate(
        &self,
        mut params: CertificateParams,
        purpose: ExtendedKeyUsagePurpose,
    ) -> anyhow::Result<String> {
        let ca_certificate_pem = input::read_text(&self.path.join(CA_CERTIFICATE_FILE))?;
        let ca_key_pem = input::read_text(&self.path.join(CA_KEY_FILE))?;
        let issuer =
            Issuer::from_ca_cert_pem(&ca_certificate_pem, KeyPair::from_pem(&ca_key_pem)?)?;

        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;

        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let certificate = params.signed_by(&key, &issuer)?;
        Ok(certificate.pem() + &key.serialize_pem())
    }

    /// Formats the absolute path of `file_name` as a TOML string.
    fn format_toml_path(&self, file_name: &str) -> String {
        let path = self.path.join(file_name);
        toml::Value::from(path.to_string_lossy().as_ref()).to_string()
    }

    /// Creates `file_name` with `default_mode`, or replaces it atomically.
    fn write_file(&self, file_name: &str, content: &str, default_mode: u32) -> anyhow::Result<()> {
        let path = self.path.join(file_name);
        self.replace_file(&path, content, default_mode)
            .with_context(|| format!("cannot write {}", path.display()))
    }

    fn replace_file(&self, path: &Path, content: &str, default_mode: u32) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.path)?;

        // An existing file retains its owner and mode. Otherwise a revocation run as root would leave a file that the
        // server cannot read.
        let permissions = match fs::metadata(path) {
            Ok(metadata) => {
                fchown(&file, Some(metadata.uid()), Some(metadata.gid()))?;
                metadata.permissions()
            }
            Err(_) => Permissions::from_mode(default_mode),
        };
        file.as_file().set_permissions(permissions)?;

        file.write_all(content.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        self.handle.sync_all()
    }
}

fn build_certificate_params(common_name: &str, validity: Duration) -> CertificateParams {
    let mut subject = DistinguishedName::new();
    subject.push(DnType::CommonName, common_name);

    let now = SystemTime::now();
    let mut params = CertificateParams::default();
    params.distinguished_name = subject;
    params.not_before = (now - CLOCK_SKEW_ALLOWANCE).into();
    params.not_after = (now + validity).into();
    params
}
