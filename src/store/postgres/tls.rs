//! TLS to the database, with libpq's semantics for `sslmode` and the other `ssl` parameters.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, bail, ensure};
use rustls::{
    ClientConfig, SupportedProtocolVersion,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
    version::{TLS12, TLS13},
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_parser::parse_x509_certificate;

use super::{
    parameters::Parameters,
    verifier::{TrustPolicy, Verifier},
};
use crate::tls::{install_crypto_provider, parse_pem};

pub struct TlsConfig {
    ssl_mode: SslMode,
    trust_source: TrustSource,
    revocation_list_path: Option<PathBuf>,
    verifies_host_name: bool,
    sends_server_name: bool,
    protocol_versions: Vec<&'static SupportedProtocolVersion>,
    client_identity: Option<ClientIdentity>,
}

/// The certificates against which the server's certificate is verified.
enum TrustSource {
    /// The connection is encrypted, but the server is not authenticated.
    Unverified,
    System,
    File(PathBuf),
}

impl TlsConfig {
    pub fn new(parameters: &Parameters) -> anyhow::Result<Self> {
        let default_mode = if parameters.get_value("sslrootcert") == Some("system") {
            "verify-full"
        } else {
            "prefer"
        };
        let mode_name = parameters.get_value("sslmode").unwrap_or(default_mode);
        let ssl_mode = match mode_name {
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => bail!("sslmode must be disable, allow, prefer, require, verify-ca or verify-full"),
        };

        let trust_source = select_trust_source(mode_name, parameters)?;
        let revocation_list_path = match trust_source {
            TrustSource::File(_) => parameters.find_path("sslcrl", ".postgresql/root.crl"),
            _ => parameters.get_value("sslcrl").map(PathBuf::from),
        };
        ensure!(
            revocation_list_path.is_none()
                || ssl_mode == SslMode::Disable
                || !matches!(trust_source, TrustSource::Unverified),
            "sslcrl requires sslrootcert"
        );

        let client_identity = match ssl_mode {
            SslMode::Disable => None,
            _ => ClientIdentity::from_parameters(parameters)?,
        };
        Ok(Self {
            ssl_mode,
            trust_source,
            revocation_list_path,
            verifies_host_name: mode_name == "verify-full",
            sends_server_name: parameters.get_value("sslsni") != Some("0"),
            protocol_versions: select_protocol_versions(parameters)?,
            client_identity,
        })
    }

    pub fn ssl_mode(&self) -> SslMode {
        self.ssl_mode
    }

    /// Reads the files on each call, so that renewed certificates require no restart.
    pub fn build_connector(&self) -> anyhow::Result<MakeRustlsConnect> {
        let provider = install_crypto_provider();
        let verifier = Verifier {
            trust_policy: self.load_trust_policy()?,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&self.protocol_versions)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));

        let mut config = match &self.client_identity {
            None => builder.with_no_client_auth(),
            Some(identity) => {
                let resolver = SingleCertAndKey::from(identity.load_key(&provider)?);
                builder.with_client_cert_resolver(Arc::new(resolver))
            }
        };
        config.alpn_protocols = vec![b"postgresql".into()];
        config.enable_sni = self.sends_server_name;
        Ok(MakeRustlsConnect::new(config))
    }

    fn load_trust_policy(&self) -> anyhow::Result<Option<TrustPolicy>> {
        let certificates = match &self.trust_source {
            TrustSource::Unverified => return Ok(None),
            TrustSource::System => rustls_native_certs::load_native_certs().certs,
            TrustSource::File(path) => read_pem("sslrootcert", path, "certificate")?,
        };
        let revocation_lists = match &self.revocation_list_path {
            Some(path) => read_pem("sslcrl", path, "revocation list")?,
            None => Vec::new(),
        };
        Ok(Some(TrustPolicy {
            certificates,
            revocation_lists,
            verifies_host_name: self.verifies_host_name,
        }))
    }
}

fn select_trust_source(mode_name: &str, parameters: &Parameters) -> anyhow::Result<TrustSource> {
    if parameters.get_value("sslrootcert") == Some("system") {
        // A public CA issues certificates to any domain owner, so the host name must be verified.
        ensure!(
            mode_name == "verify-full",
            "sslrootcert=system requires sslmode=verify-full"
        );
        return Ok(TrustSource::System);
    }

    let root_path = parameters.find_path("sslrootcert", ".postgresql/root.crt");
    match (mode_name, root_path) {
        ("disable", _) => Ok(TrustSource::Unverified),
        (_, Some(path)) => Ok(TrustSource::File(path)),
        ("verify-full", None) => Ok(TrustSource::System),
        ("verify-ca", None) => bail!("sslmode=verify-ca requires sslrootcert=FILE"),
        (_, None) => Ok(TrustSource::Unverified),
    }
}

fn select_protocol_versions(
    parameters: &Parameters,
) -> anyhow::Result<Vec<&'static SupportedProtocolVersion>> {
    let mut versions = Vec::new();
    if parameters.get_value("ssl_max_protocol_version") != Some("TLSv1.2") {
        versions.push(&TLS13);
    }
    if parameters.get_value("ssl_min_protocol_version") != Some("TLSv1.3") {
        versions.push(&TLS12);
    }
    ensure!(
        !versions.is_empty(),
        "ssl_min_protocol_version is above ssl_max_protocol_version"
    );
    Ok(versions)
}

struct ClientIdentity {
    certificate_path: PathBuf,
    key_path: PathBuf,
}

impl ClientIdentity {
    fn from_parameters(parameters: &Parameters) -> anyhow::Result<Option<Self>> {
        if parameters.get_value("sslcertmode") == Some("disable") {
            return Ok(None);
        }

        match (
            parameters.find_path("sslcert", ".postgresql/postgresql.crt"),
            parameters.find_path("sslkey", ".postgresql/postgresql.key"),
        ) {
            (Some(certificate_path), Some(key_path)) => Ok(Some(Self {
                certificate_path,
                key_path,
            })),
            (None, _) if parameters.get_value("sslkey").is_none() => Ok(None),
            _ => bail!(
                "sslcert and sslkey must be set together, unless the other is in ~/.postgresql"
            ),
        }
    }

    /// rustls's own check that the key matches would reject an X.509 version 1 certificate.
    fn load_key(&self, provider: &CryptoProvider) -> anyhow::Result<CertifiedKey> {
        let chain: Vec<CertificateDer> =
            read_pem("sslcert", &self.certificate_path, "certificate")?;
        let mut keys: Vec<PrivateKeyDer> =
            read_pem("sslkey", &self.key_path, "unencrypted private key")?;
        let key = provider
            .key_provider
            .load_private_key(keys.remove(0))
            .context("sslkey")?;

        let (_, certificate) = parse_x509_certificate(&chain[0]).context("sslcert")?;
        ensure!(
            key.public_key()
                .is_none_or(|public_key| *public_key == *certificate.public_key().raw),
            "sslkey is not the key of sslcert"
        );
        Ok(CertifiedKey::new(chain, key))
    }
}

fn read_pem<T: PemObject>(parameter: &str, path: &Path, kind: &str) -> anyhow::Result<Vec<T>> {
    let content = std::fs::read(path).with_context(|| format!("{parameter} {}", path.display()))?;
    parse_pem(&content, path, kind).context(parameter.to_owned())
}
