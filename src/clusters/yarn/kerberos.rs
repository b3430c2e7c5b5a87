//! SPNEGO through the system's GSSAPI library.
//!
//! The library obtains tickets with the client keytab (`KRB5_CLIENT_KTNAME`), and replaces them
//! before they expire.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, anyhow, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderValue, StatusCode, header};
use libgssapi::{
    context::{ClientCtx, CtxFlags},
    credential::{Cred, CredUsage},
    name::Name,
    oid::{GSS_MECH_SPNEGO, GSS_NT_HOSTBASED_SERVICE, GSS_NT_KRB5_PRINCIPAL},
};
use tokio::sync::Mutex;
use url::Url;

use super::rest::{build_error, get_error_text, truncate_response_text};
use crate::clusters::{
    http::{Request, Response},
    runtime::{DriverError, DriverResult, ErrorKind},
};

/// The gateway's Kerberos identity on one cluster.
#[derive(Clone)]
pub struct Principal {
    /// Locked while a token is created, so that an unresponsive KDC blocks only one thread.
    name: Arc<Mutex<String>>,
    timeout: Duration,
}

impl Principal {
    pub fn new(name: &str, timeout: Duration) -> anyhow::Result<Self> {
        ensure!(
            !name.is_empty(),
            "kerberos_principal must name a principal, such as schedgate@EXAMPLE.COM"
        );
        Ok(Self {
            name: Arc::new(Mutex::new(name.to_owned())),
            timeout,
        })
    }

    /// Adds a new token for the web service at `base_url`. A server accepts each token only once.
    pub async fn add_token(&self, request: Request, base_url: &Url) -> DriverResult<Request> {
        let host = base_url.host_str().unwrap_or_default().to_owned();
        let create_header = async {
            let name = self.name.clone().lock_owned().await;
            tokio::task::spawn_blocking(move || create_authorization_header(&name, &host)).await?
        };

        let result = match tokio::time::timeout(self.timeout, create_header).await {
            Ok(result) => result,
            Err(_) => Err(anyhow!("the request to the KDC timed out")),
        };
        let header_value = result.map_err(|error| {
            DriverError::new(
                ErrorKind::NotSent,
                format!("no Kerberos ticket for {base_url}: {error:#}"),
            )
        })?;
        Ok(request.with_header(header::AUTHORIZATION, header_value))
    }
}

/// Fails if `response` rejects the ticket. The request then had no effect, so the job is not rejected.
pub fn check_ticket_accepted(response: &Response) -> DriverResult<()> {
    let is_ticket_rejected = match response.status {
        StatusCode::UNAUTHORIZED => true,
        // Hadoop returns 403 both for an invalid ticket and for a user without permission.
        StatusCode::FORBIDDEN => String::from_utf8_lossy(&response.body).contains("GSSException"),
        _ => false,
    };
    if !is_ticket_rejected {
        return Ok(());
    }

    // The authentication filter does not read the request's body, so its text quotes no job.
    let url = &response.base_url;
    let error_text = get_error_text(response);
    tracing::warn!(%url, response = truncate_response_text(&error_text), "the Kerberos ticket was rejected");

    let cause = build_error(ErrorKind::NotSent, response);
    let message = format!("{url} rejected the gateway's Kerberos ticket: {cause}");
    Err(DriverError::new(ErrorKind::NotSent, message))
}

fn create_authorization_header(principal: &str, host: &str) -> anyhow::Result<HeaderValue> {
    let client_name = Name::new(principal.as_bytes(), Some(GSS_NT_KRB5_PRINCIPAL))?;
    let credential = Cred::acquire(Some(&client_name), None, CredUsage::Initiate, None)
        .with_context(|| {
            format!("KRB5_CLIENT_KTNAME must name a keytab with the key of {principal}")
        })?;
    let service_name = Name::new(
        format!("HTTP@{host}").as_bytes(),
        Some(GSS_NT_HOSTBASED_SERVICE),
    )?;

    let mut context = ClientCtx::new(
        Some(credential),
        service_name,
        CtxFlags::empty(),
        Some(GSS_MECH_SPNEGO),
    );
    let token = context
        .step(None, None)?
        .context("GSSAPI returned no token")?;

    let mut header_value =
        HeaderValue::try_from(format!("Negotiate {}", STANDARD.encode(&*token)))?;
    header_value.set_sensitive(true);
    Ok(header_value)
}
