//! The global flags for the gateway's address and the caller's credentials, and the endpoints built from them.

use std::{
    env, fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use nix::unistd::{Uid, User};
use tonic::{
    metadata::AsciiMetadataValue,
    transport::{Certificate, ClientTlsConfig, Endpoint, Identity},
};
use url::{Host, Url};

use super::{input, usage_error::UsageError};

/// The heading of these flags in `--help`.
pub const HELP_HEADING: &str = "Connection";
const DEFAULT_PORT: u16 = 7733;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Enables a watch to detect a gateway that stopped responding without closing its socket.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(20);

#[derive(Clone, clap::Args, serde::Serialize, serde::Deserialize)]
#[command(next_help_heading = HELP_HEADING)]
pub struct ConnectionArgs {
    /// The gateway's address, or its replicas' separated by commas. TLS is used unless the address is loopback or starts with http://
    #[arg(
        long,
        global = true,
        env = "SCHEDGATE_SERVER",
        value_name = "ADDR",
        value_delimiter = ','
    )]
    #[arg(default_value = "127.0.0.1:7733")]
    server: Vec<String>,
    /// PEM file of the CA certificates to trust instead of the system's
    #[arg(long, global = true, env = "SCHEDGATE_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// PEM file of a client certificate
    #[arg(long, global = true, env = "SCHEDGATE_CERT_FILE", value_name = "FILE")]
    cert_file: Option<PathBuf>,
    /// PEM file of the client certificate's private key, unless --cert-file contains it
    #[arg(long, global = true, env = "SCHEDGATE_KEY_FILE", value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// A bearer token. Other users of this machine can read a flag's value, so prefer the environment variable
    #[arg(
        long,
        global = true,
        env = "SCHEDGATE_TOKEN",
        hide_env_values = true,
        value_name = "TOKEN"
    )]
    token: Option<String>,
    /// File that contains a bearer token, read again for each call
    #[arg(long, global = true, env = "SCHEDGATE_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The timeout of a call, including its retries
    #[arg(
        long,
        global = true,
        env = "SCHEDGATE_TIMEOUT",
        value_name = "TIME",
        default_value = "30s"
    )]
    #[arg(value_parser = input::parse_duration)]
    pub timeout: Duration,
}

impl ConnectionArgs {
    /// Returns the user for a request that specifies none: the login name, or `""` if a credential identifies the user.
    pub fn get_default_user(&self) -> String {
        if self.has_credential() {
            return String::new();
        }

        match User::from_uid(Uid::effective()) {
            Ok(Some(account)) => account.name,
            _ => env::var("USER").unwrap_or_default(),
        }
    }

    /// Builds the `authorization` header, if there is a token.
    pub fn build_authorization_header(&self) -> anyhow::Result<Option<AsciiMetadataValue>> {
        let token = match (self.get_inline_token(), &self.token_file) {
            (None, None) => return Ok(None),
            (Some(token), None) => token.to_owned(),
            (None, Some(path)) => input::read_text(path)?,
            (Some(_), Some(_)) => bail!(UsageError("set --token or --token-file, not both".into())),
        };

        let mut header: AsciiMetadataValue = format!("Bearer {}", token.trim())
            .parse()
            .context("the token must be one line of ASCII")?;
        header.set_sensitive(true);
        Ok(Some(header))
    }

    /// Builds one endpoint for each address of `--server`. Fails if there is none.
    pub fn build_endpoints(&self) -> anyhow::Result<Vec<Endpoint>> {
        let mut endpoints = Vec::new();
        for address in self.list_addresses() {
            endpoints.push(self.build_endpoint(address)?);
        }

        ensure!(
            !endpoints.is_empty(),
            UsageError("--server (SCHEDGATE_SERVER) contains no address".into())
        );
        Ok(endpoints)
    }

    /// Returns the entries of `--server` that are not blank.
    pub fn list_addresses(&self) -> Vec<&str> {
        let addresses = self.server.iter().map(|address| address.trim());
        addresses.filter(|address| !address.is_empty()).collect()
    }

    /// Returns whether calls have no credential, and are sent only to this machine.
    pub fn is_unauthenticated_loopback(&self) -> bool {
        let is_local =
            |address| parse_address(address).is_some_and(|parsed| is_loopback(&parsed.host));
        !self.has_credential() && self.list_addresses().into_iter().all(is_local)
    }

    fn has_credential(&self) -> bool {
        self.has_token() || self.cert_file.is_some()
    }

    /// Returns `--token`, unless it is empty.
    fn get_inline_token(&self) -> Option<&str> {
        self.token.as_deref().filter(|token| !token.is_empty())
    }

    fn has_token(&self) -> bool {
        self.get_inline_token().is_some() || self.token_file.is_some()
    }

    fn build_endpoint(&self, address: &str) -> anyhow::Result<Endpoint> {
        let invalid_address_error = || {
            UsageError(format!(
                "invalid gateway address {address:?}: expected HOST:PORT or https://HOST:PORT"
            ))
        };
        let ServerAddress { scheme, host, port } =
            parse_address(address).ok_or_else(invalid_address_error)?;

        let has_tls_files = self.ca_file.is_some() || self.cert_file.is_some();
        let (uses_tls, default_port) = match scheme {
            "" => (has_tls_files || !is_loopback(&host), DEFAULT_PORT),
            "http" => (false, 80),
            "https" => (true, 443),
            _ => bail!(invalid_address_error()),
        };
        ensure!(
            uses_tls || is_loopback(&host) || !self.has_token(),
            UsageError(format!(
                "the token would be sent unencrypted to {address}: use https://"
            ))
        );

        let scheme = if uses_tls { "https" } else { "http" };
        let port = port.unwrap_or(default_port);
        let endpoint = Endpoint::from_shared(format!("{scheme}://{host}:{port}"))
            .map_err(|_| invalid_address_error())?
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(KEEP_ALIVE_INTERVAL);
        if !uses_tls {
            return Ok(endpoint);
        }

        endpoint
            .tls_config(self.build_tls_config()?)
            .context("invalid TLS configuration: check --ca-file, --cert-file and --key-file")
    }

    fn build_tls_config(&self) -> anyhow::Result<ClientTlsConfig> {
        let mut config = ClientTlsConfig::new().timeout(CONNECT_TIMEOUT);

        config = match &self.ca_file {
            Some(path) => config.ca_certificate(Certificate::from_pem(read_pem(path)?)),
            None => config.with_native_roots(),
        };

        if let Some(certificate_path) = &self.cert_file {
            let key_path = self.key_file.as_ref().unwrap_or(certificate_path);
            let identity = Identity::from_pem(read_pem(certificate_path)?, read_pem(key_path)?);
            config = config.identity(identity);
        }
        Ok(config)
    }
}

/// One address of `--server`: `[SCHEME://]HOST[:PORT]`.
struct ServerAddress<'a> {
    /// Empty if the address has none.
    scheme: &'a str,
    host: Host,
    port: Option<u16>,
}

/// Returns `None` if `address` is malformed, or has a path, a user name or a query.
fn parse_address(address: &str) -> Option<ServerAddress<'_>> {
    let (scheme, authority) = address.split_once("://").unwrap_or(("", address));
    // With a scheme that has no default port, `Url` preserves an explicit `:80` or `:443`.
    let url = Url::parse(&format!("grpc://{authority}")).ok()?;

    let has_path = !matches!(url.path(), "" | "/");
    if has_path || !url.username().is_empty() || url.query().is_some() {
        return None;
    }

    Some(ServerAddress {
        scheme,
        host: Host::parse(url.host_str()?).ok()?,
        port: url.port(),
    })
}

fn is_loopback(host: &Host) -> bool {
    match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    }
}

fn read_pem(path: &Path) -> anyhow::Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}
