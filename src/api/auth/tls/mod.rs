//! The server's TLS configuration, and authentication with client certificates.

mod client_certificate;
mod expiry;
mod server_config;
mod settings;

pub use client_certificate::ClientCertificate;
pub use server_config::{Tls, load_tls};
pub use settings::TlsSettings;
