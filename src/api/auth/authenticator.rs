//! Selects a request's credential and verifies it.
//!
//! The credential is the trusted proxy's header, or else the bearer token, or else the connection's
//! client certificate. Only the first that is present is verified: an invalid token never falls back
//! to a certificate.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use http::{HeaderMap, HeaderValue, Request, header};
use tokio::net::TcpStream;

use super::{
    jwt::JwtVerifier,
    local_user,
    origin::{validate_browser_origin, validate_local_origin, validate_origin_syntax},
    proxy::TrustedProxy,
    reloadable::Reloadable,
    settings::AuthSettings,
    tls::{ClientCertificate, Tls, TlsSettings, load_tls},
    token_file::TOKEN_PREFIX,
    tokens::TokenVerifier,
};
use crate::{
    error::{Error, Result},
    gateway::{Caller, Identity, UserMapping},
};

/// Returns whether the settings enable at least one authentication method.
pub fn is_authentication_configured(tls: &TlsSettings, auth: &AuthSettings) -> bool {
    tls.client_ca.is_some()
        || auth.tokens.is_some()
        || auth.jwt.is_some()
        || auth.trusted_proxy.is_some()
}

pub struct Authenticator {
    settings: AuthSettings,
    is_disabled: bool,
    user_mapping: Arc<UserMapping>,
    tls: Option<Reloadable<Tls>>,
    token_verifier: Option<TokenVerifier>,
    jwt_verifier: Option<JwtVerifier>,
    trusted_proxy: Option<TrustedProxy>,
}

impl Authenticator {
    /// Validates the settings, and reads the files that they name.
    pub fn new(tls_settings: &TlsSettings, settings: AuthSettings) -> anyhow::Result<Self> {
        let is_disabled = !is_authentication_configured(tls_settings, &settings);
        ensure!(
            !(is_disabled && settings.has_role_bindings()),
            "[auth] assigns roles but configures no authentication method, so every caller would have \
             every role: set auth.tokens, auth.jwt, auth.trusted_proxy or tls.client_ca"
        );
        ensure!(
            !settings.reload_every.is_zero(),
            "auth.reload_every must be greater than zero"
        );

        for origin in &settings.allowed_origins {
            validate_origin_syntax(origin).context("auth.allowed_origins")?;
        }

        let user_mapping = Arc::new(settings.build_user_mapping()?);
        let tls = load_tls(tls_settings)?;
        let token_verifier = match &settings.tokens {
            Some(path) => Some(TokenVerifier::new(path.clone(), settings.clone())?),
            None => None,
        };
        let jwt_verifier = match &settings.jwt {
            Some(jwt) => Some(JwtVerifier::new(jwt.clone(), settings.reload_every)?),
            None => None,
        };
        let trusted_proxy = match &settings.trusted_proxy {
            Some(proxy) => Some(TrustedProxy::new(proxy).context("auth.trusted_proxy")?),
            None => None,
        };

        Ok(Self {
            settings,
            is_disabled,
            user_mapping,
            tls,
            token_verifier,
            jwt_verifier,
            trusted_proxy,
        })
    }

    /// Whether no authentication method is configured, so that every caller is anonymous.
    pub fn is_disabled(&self) -> bool {
        self.is_disabled
    }

    /// The interval at which to call [`Self::reload_files`] and to authenticate open streams again.
    pub fn reload_interval(&self) -> Duration {
        self.settings.reload_every
    }

    pub fn get_user_mapping(&self) -> Arc<UserMapping> {
        self.user_mapping.clone()
    }

    /// Returns the current TLS configuration, or `None` if the server does not use TLS.
    pub fn get_tls(&self) -> Option<Arc<Tls>> {
        self.tls.as_ref().map(|tls| Arc::clone(&tls.get()))
    }

    /// Reloads the certificates, tokens and keys whose files have changed. Performs blocking I/O.
    pub fn reload_files(&self) {
        if let Some(tls) = &self.tls {
            tls.reload_if_changed();
        }
        if let Some(token_verifier) = &self.token_verifier {
            token_verifier.reload_file();
        }
        if let Some(jwt_verifier) = &self.jwt_verifier {
            jwt_verifier.reload_jwks_file();
        }
    }

    /// Refreshes the OIDC issuer's keys forever. Returns immediately if no issuer is configured.
    pub async fn run_jwks_refresh(&self) {
        if let Some(jwt_verifier) = &self.jwt_verifier {
            jwt_verifier.run_jwks_refresh().await;
        }
    }

    /// Returns the denial message if the operating-system user that owns the peer of `stream` may not
    /// use the gateway.
    pub fn check_local_user(&self, stream: &TcpStream) -> Result<(), String> {
        if !self.is_disabled {
            return Ok(());
        }
        self.check_socket_owner(stream)
    }

    /// Returns the denial message if the operating-system user that owns the peer of `stream` needs a
    /// credential.
    pub fn check_socket_owner(&self, stream: &TcpStream) -> Result<(), String> {
        if self.settings.allow_other_local_users {
            return Ok(());
        }
        local_user::check_local_user(stream)
    }

    /// Returns the caller for a `user` that another ingress has authenticated: validates and maps
    /// the name, and adds its roles.
    pub fn resolve_user(&self, user: String) -> Result<Caller> {
        self.settings.resolve_caller(Identity {
            user,
            ..Identity::default()
        })
    }

    /// Rejects a request that a web page of another site has sent.
    pub fn validate_origin<B>(&self, request: &Request<B>) -> Result<()> {
        if self.is_disabled {
            return validate_local_origin(request);
        }
        validate_browser_origin(request, &self.settings)
    }

    /// Returns the caller of a request with `headers`, on a connection from `peer_address` whose
    /// client presented `certificate`.
    pub async fn authenticate_request(
        &self,
        peer_address: SocketAddr,
        certificate: Option<&ClientCertificate>,
        headers: &HeaderMap,
    ) -> Result<Caller> {
        if self.is_disabled {
            return Ok(Caller::unrestricted());
        }

        if let Some(proxy) = &self.trusted_proxy
            && let Some(identity) = proxy.extract_identity(peer_address.ip(), headers)?
        {
            return self.settings.resolve_caller(identity);
        }

        if let Some(authorization) = headers.get(header::AUTHORIZATION) {
            let token = parse_bearer_token(authorization)?;
            return self.verify_bearer_token(token).await;
        }

        match (certificate, &self.tls) {
            (Some(certificate), Some(tls)) => certificate.verify_chain(&tls.get(), &self.settings),
            _ => Err(Error::Unauthenticated(
                "this gateway requires a credential: a bearer token or a client certificate".into(),
            )),
        }
    }

    async fn verify_bearer_token(&self, token: &str) -> Result<Caller> {
        match (&self.token_verifier, &self.jwt_verifier) {
            (Some(token_verifier), None) => token_verifier.verify_token(token),
            (Some(token_verifier), Some(_)) if token.starts_with(TOKEN_PREFIX) => {
                token_verifier.verify_token(token)
            }
            (_, Some(jwt_verifier)) => jwt_verifier.verify_token(token, &self.settings).await,
            (None, None) => Err(Error::Unauthenticated(
                "this gateway does not accept bearer tokens".into(),
            )),
        }
    }
}

fn parse_bearer_token(authorization: &HeaderValue) -> Result<&str> {
    match authorization.to_str().unwrap_or_default().split_once(' ') {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim()),
        _ => Err(Error::Unauthenticated(
            "the authorization header must have the format \"Bearer TOKEN\"".into(),
        )),
    }
}
