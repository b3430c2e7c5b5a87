//! Authenticates callers. Entry point: [`Authenticator::authenticate_request`].

mod authenticator;
mod digest;
mod jwt;
mod local_user;
mod origin;
mod proxy;
mod reloadable;
mod settings;
#[cfg(target_os = "linux")]
mod socket_owner;
mod tls;
mod token_file;
mod tokens;
mod verified_credential;

pub use self::{
    authenticator::{Authenticator, is_authentication_configured},
    digest::compute_sha256,
    proxy::parse_network,
    settings::{AuthSettings, validate_user_name},
    tls::{ClientCertificate, Tls, TlsSettings},
    token_file::TokenFile,
};
