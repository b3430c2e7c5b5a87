//! Loads the server's TLS configuration from the files that the `[tls]` settings name.
//!
//! A client certificate is optional in the handshake, so that bearer tokens and health checks work
//! without one. If the client presents one, it must be valid.

use std::{path::Path, sync::Arc, time::SystemTime};

use anyhow::{Context, bail, ensure};
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer, UnixTime},
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};
use x509_parser::parse_x509_certificate;

use super::{expiry::get_expiry_time, settings::TlsSettings};
use crate::{
    api::auth::reloadable::{FileTracker, Reloadable},
    tls::{install_crypto_provider, parse_ca_certificates, parse_pem},
};

/// The TLS configuration from one version of the files.
pub struct Tls {
    pub config: Arc<ServerConfig>,
    /// The expiry time of the server's certificate.
    pub expires: SystemTime,
    /// The CA certificates in `tls.ca`.
    pub replica_ca: Option<RootCertStore>,
    client_verifier: Arc<dyn ClientCertVerifier>,
}

impl Tls {
    fn from_files(
        settings: &TlsSettings,
        certificate_path: &Path,
        key_path: &Path,
        files: &mut FileTracker,
    ) -> anyhow::Result<Self> {
        // `parse_pem` returns at least one item.
        let chain: Vec<CertificateDer> = parse_pem(
            &files.read_file(certificate_path)?,
            certificate_path,
            "certificate",
        )?;
        let (_, leaf_certificate) = parse_x509_certificate(&chain[0])
            .with_context(|| certificate_path.display().to_string())?;
        let expires = get_expiry_time(&leaf_certificate);

        let key_pem = files.read_file(key_path)?;
        let private_key: PrivateKeyDer =
            parse_pem(&key_pem, key_path, "private key that is unencrypted")?.swap_remove(0);

        let client_verifier = build_client_verifier(settings, files)?;
        let mut config = ServerConfig::builder_with_provider(install_crypto_provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(client_verifier.clone())
            .with_single_cert(chain, private_key)
            .with_context(|| {
                format!(
                    "{} contains no usable key for {}",
                    key_path.display(),
                    certificate_path.display()
                )
            })?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];

        let replica_ca = match &settings.ca {
            Some(path) => Some(parse_ca_certificates(&files.read_file(path)?, path)?),
            None => None,
        };

        Ok(Self {
            config: Arc::new(config),
            expires,
            replica_ca,
            client_verifier,
        })
    }

    /// Verifies a client's certificate chain against `tls.client_ca` and `tls.client_crl`.
    pub(super) fn verify_client_chain(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
    ) -> Result<(), rustls::Error> {
        self.client_verifier
            .verify_client_cert(leaf, intermediates, UnixTime::now())?;
        Ok(())
    }
}

/// Validates `settings` and loads their files. Returns `None` if no TLS setting is present.
pub fn load_tls(settings: &TlsSettings) -> anyhow::Result<Option<Reloadable<Tls>>> {
    if *settings == TlsSettings::default() {
        return Ok(None);
    }
    let (Some(certificate_path), Some(key_path)) =
        (settings.certificate.clone(), settings.key.clone())
    else {
        bail!("TLS needs both tls.certificate and tls.key");
    };
    ensure!(
        settings.client_crl.is_none() || settings.client_ca.is_some(),
        "tls.client_crl requires tls.client_ca"
    );

    let settings = settings.clone();
    let tls = Reloadable::new("tls", move |files| {
        Tls::from_files(&settings, &certificate_path, &key_path, files)
    })?;
    Ok(Some(tls))
}

fn build_client_verifier(
    settings: &TlsSettings,
    files: &mut FileTracker,
) -> anyhow::Result<Arc<dyn ClientCertVerifier>> {
    let Some(ca_path) = &settings.client_ca else {
        return Ok(WebPkiClientVerifier::no_client_auth());
    };

    let root_store = parse_ca_certificates(&files.read_file(ca_path)?, ca_path)?;
    let revocation_lists: Vec<CertificateRevocationListDer> = match &settings.client_crl {
        Some(path) => parse_pem(&files.read_file(path)?, path, "revocation list")?,
        None => Vec::new(),
    };

    let verifier = WebPkiClientVerifier::builder_with_provider(
        Arc::new(root_store),
        install_crypto_provider(),
    )
    .with_crls(revocation_lists)
    .allow_unknown_revocation_status()
    .allow_unauthenticated()
    .build()?;
    Ok(verifier)
}
