//! A [`SecurityContext`] from the system's GSSAPI library.
//!
//! An error is formatted immediately, because the library stores its text in thread-local state.

use anyhow::anyhow;
use bytes::Bytes;
use libgssapi::{
    context::{SecurityContext as _, ServerCtx},
    credential::{Cred, CredUsage},
    name::Name,
    oid::{GSS_MECH_KRB5, GSS_NT_KRB5_PRINCIPAL, OidSet},
};

use super::SecurityContext;
use crate::hadoop::sasl::Protection;

/// Reads the keytab, so it blocks, and a new key takes effect without a restart.
pub fn create_context(principal: &str) -> anyhow::Result<Box<dyn SecurityContext>> {
    let name =
        Name::new(principal.as_bytes(), Some(GSS_NT_KRB5_PRINCIPAL)).map_err(format_error)?;
    let mechanisms = OidSet::singleton(GSS_MECH_KRB5).map_err(format_error)?;
    let credential = Cred::acquire(Some(&name), None, CredUsage::Accept, Some(&mechanisms))
        .map_err(|error| {
            anyhow!("KRB5_KTNAME must name a keytab with the key of {principal}: {error}")
        })?;
    Ok(Box::new(GssapiContext(ServerCtx::new(Some(credential)))))
}

struct GssapiContext(ServerCtx);

impl SecurityContext for GssapiContext {
    fn accept_token(&mut self, token: &[u8]) -> anyhow::Result<Option<Bytes>> {
        let output_token = self.0.step(token, None).map_err(format_error)?;
        // The gateway impersonates users as a proxy user, and retains none of their tickets.
        self.0.take_delegated_cred();
        Ok(output_token.map(|token| Bytes::copy_from_slice(&token)))
    }

    fn get_client_principal(&self) -> anyhow::Result<Option<String>> {
        if !self.0.is_complete() {
            return Ok(None);
        }

        let name = self.0.source_name().map_err(format_error)?;
        let text = name.display_name().map_err(format_error)?;
        Ok(Some(String::from_utf8(text.to_vec())?))
    }

    fn wrap_message(&mut self, protection: Protection, message: &[u8]) -> anyhow::Result<Bytes> {
        let is_encrypted = protection == Protection::Privacy;
        let token = self.0.wrap(is_encrypted, message).map_err(format_error)?;
        Ok(Bytes::copy_from_slice(&token))
    }

    fn unwrap_token(&mut self, token: &[u8]) -> anyhow::Result<Bytes> {
        let message = self.0.unwrap(token).map_err(format_error)?;
        Ok(Bytes::copy_from_slice(&message))
    }
}

fn format_error(error: libgssapi::error::Error) -> anyhow::Error {
    anyhow!("{error}")
}
