//! Authenticates the gateway to a ResourceManager, and impersonates a job's user.

use anyhow::{bail, ensure};
use url::Url;

#[cfg(feature = "kerberos")]
use super::kerberos::{self, Principal};
use super::knox::is_knox_url;
use crate::clusters::{
    http::{Connection, CredentialFile, Request, Response},
    runtime::{DriverError, DriverResult, ErrorKind},
    settings::ClusterSettings,
};

/// The gateway's own user name under simple authentication.
pub const DEFAULT_GATEWAY_USER: &str = "schedgate";

#[derive(Clone)]
pub struct Auth {
    identity: HadoopIdentity,
    /// For a proxy in front of the ResourceManager.
    credential_file: Option<CredentialFile>,
}

impl Auth {
    /// Fails if the settings conflict, or if their credential cannot be read or sent safely to `base_urls`.
    pub fn from_settings(settings: &ClusterSettings, base_urls: &[Url]) -> anyhow::Result<Self> {
        let yarn = &settings.yarn;
        let basic_file = yarn.basic_auth_file.clone().map(CredentialFile::Basic);
        let bearer_file = yarn.bearer_token_file.clone().map(CredentialFile::Bearer);

        let header_count = basic_file.iter().count()
            + bearer_file.iter().count()
            + yarn.kerberos_principal.iter().count();
        ensure!(
            header_count <= 1,
            "set at most one of basic_auth_file, bearer_token_file and kerberos_principal"
        );

        let credential_file = basic_file.or(bearer_file);
        if let Some(file) = &credential_file {
            for base_url in base_urls {
                file.check_transport(base_url)?;
            }
            file.read_credential()?;
        }
        Ok(Self {
            identity: HadoopIdentity::from_settings(settings)?,
            credential_file,
        })
    }

    /// Sends `request` with the credentials of `user`, or else of the gateway.
    pub async fn send_request(
        &self,
        connection: &mut Connection,
        request: Request,
        user: Option<&str>,
    ) -> DriverResult<Response> {
        let request = self
            .identity
            .add_credentials(request, connection.base_url(), user)
            .await?;

        let Some(file) = &self.credential_file else {
            let response = connection.send_request(&request).await?;
            self.identity.check_response(&response)?;
            return Ok(response);
        };
        let credential = file
            .read_credential()
            .map_err(|error| DriverError::new(ErrorKind::NotSent, format!("{error:#}")))?;

        let request = credential.add_header(request);
        let mut response = connection.send_request(&request).await?;
        credential.redact_response(&mut response);
        Ok(response)
    }
}

#[derive(Clone)]
enum HadoopIdentity {
    /// Hadoop's simple authentication: the cluster trusts any `user.name`.
    Simple,
    /// Simple authentication as this user, with `doAs`.
    ProxyUser(String),
    /// SPNEGO, with `doAs`.
    #[cfg(feature = "kerberos")]
    Kerberos(Principal),
}

impl HadoopIdentity {
    fn from_settings(settings: &ClusterSettings) -> anyhow::Result<Self> {
        match (&settings.yarn.kerberos_principal, &settings.yarn.proxy_user) {
            (None, None) => Ok(Self::Simple),
            (None, Some(proxy_user)) => Ok(Self::ProxyUser(proxy_user.clone())),
            (Some(_), Some(_)) => {
                bail!(
                    "remove proxy_user: with kerberos_principal, that principal is the proxy user"
                )
            }
            #[cfg(feature = "kerberos")]
            (Some(name), None) => Ok(Self::Kerberos(Principal::new(
                name,
                settings.request_timeout,
            )?)),
            #[cfg(not(feature = "kerberos"))]
            (Some(_), None) => {
                bail!(
                    "kerberos_principal needs a build with Kerberos: cargo install --features kerberos --path ."
                )
            }
        }
    }

    /// Adds the credentials for a request to `base_url` as `user`, or else as the gateway.
    async fn add_credentials(
        &self,
        request: Request,
        base_url: &Url,
        user: Option<&str>,
    ) -> DriverResult<Request> {
        let request = match self {
            // Knox replaces `user.name` with the name that it authenticated.
            Self::Simple if is_knox_url(base_url) => request,
            Self::Simple => {
                return Ok(request.with_query("user.name", user.unwrap_or(DEFAULT_GATEWAY_USER)));
            }
            Self::ProxyUser(proxy_user) => request.with_query("user.name", proxy_user),
            #[cfg(feature = "kerberos")]
            Self::Kerberos(principal) => principal.add_token(request, base_url).await?,
        };

        Ok(match user {
            Some(user) => request.with_query("doAs", user),
            None => request,
        })
    }

    /// Fails if `response` rejects the gateway's Kerberos ticket.
    #[cfg_attr(not(feature = "kerberos"), expect(unused_variables))]
    fn check_response(&self, response: &Response) -> DriverResult<()> {
        match self {
            Self::Simple | Self::ProxyUser(_) => Ok(()),
            #[cfg(feature = "kerberos")]
            Self::Kerberos(_) => kerberos::check_ticket_accepted(response),
        }
    }
}
