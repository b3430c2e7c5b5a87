//! The GSSAPI operations that the server uses, so that its other modules compile without the `kerberos`
//! feature.

use bytes::Bytes;

use crate::hadoop::sasl::Protection;

/// The acceptor's state for one connection.
pub trait SecurityContext: Send {
    /// Returns the token for the client, if there is one. Reads the keytab and writes the replay
    /// cache, so it blocks.
    fn accept_token(&mut self, token: &[u8]) -> anyhow::Result<Option<Bytes>>;

    /// Returns `None` until the client is authenticated.
    fn get_client_principal(&self) -> anyhow::Result<Option<String>>;

    fn wrap_message(&mut self, protection: Protection, message: &[u8]) -> anyhow::Result<Bytes>;

    /// Fails for a token that was modified, replayed or reordered.
    fn unwrap_token(&mut self, token: &[u8]) -> anyhow::Result<Bytes>;
}

#[cfg(feature = "kerberos")]
pub use super::gssapi::create_context;

#[cfg(not(feature = "kerberos"))]
pub fn create_context(_principal: &str) -> anyhow::Result<Box<dyn SecurityContext>> {
    anyhow::bail!("this binary was built without Kerberos: build it with `--features kerberos`")
}
