//! The `[tls]` table of the settings.

use std::path::PathBuf;

use serde::Deserialize;

/// Every file is in PEM format.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct TlsSettings {
    /// The server's certificate, followed by any intermediate certificates.
    pub certificate: Option<PathBuf>,
    /// The server's private key.
    pub key: Option<PathBuf>,
    /// The CAs whose client certificates are accepted as credentials.
    pub client_ca: Option<PathBuf>,
    /// Revocation lists for client certificates.
    pub client_crl: Option<PathBuf>,
    /// The CA of the other replicas' certificates. Unset selects the system's CAs.
    pub ca: Option<PathBuf>,
}
