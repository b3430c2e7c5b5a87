//! Verifies JWTs with the keys of a JWKS file or of an OIDC issuer.
//!
//! Only public-key algorithms are accepted. A token's signature is verified once for each key set.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use jsonwebtoken::{Algorithm, AlgorithmFamily, Header};

use super::{
    claims::{Claims, build_token_error},
    key_set::KeySet,
    oidc::OidcIssuer,
};
use crate::{
    api::auth::{
        digest::compute_sha256,
        reloadable::Reloadable,
        settings::{AuthSettings, JwtSettings},
        verified_credential::VerifiedCredential,
    },
    error::Result,
    gateway::Caller,
};

enum KeySource {
    File(Reloadable<KeySet>),
    Issuer(OidcIssuer),
}

pub struct JwtVerifier {
    settings: JwtSettings,
    key_source: KeySource,
}

impl JwtVerifier {
    /// `min_fetch_interval` limits how often an OIDC issuer's keys are fetched.
    pub fn new(settings: JwtSettings, min_fetch_interval: Duration) -> anyhow::Result<Self> {
        ensure!(
            !settings.issuer.is_empty() && !settings.audience.is_empty(),
            "auth.jwt.issuer and auth.jwt.audience must not be empty"
        );
        ensure!(
            !settings.algorithms.iter().copied().any(is_hmac),
            "auth.jwt.algorithms: shared-secret algorithms (HS256, HS384, HS512) are not accepted"
        );

        let key_source = match settings.jwks.clone() {
            Some(path) => KeySource::File(Reloadable::new("auth.jwt.jwks", move |files| {
                KeySet::parse(&files.read_file(&path)?).with_context(|| path.display().to_string())
            })?),
            None => KeySource::Issuer(OidcIssuer::new(&settings, min_fetch_interval)?),
        };
        Ok(Self {
            settings,
            key_source,
        })
    }

    /// Reloads the JWKS file, if there is one and it has changed. Performs blocking I/O.
    pub fn reload_jwks_file(&self) {
        if let KeySource::File(key_set) = &self.key_source {
            key_set.reload_if_changed();
        }
    }

    /// Refreshes the OIDC issuer's keys forever. Returns immediately if the keys are in a file.
    pub async fn run_jwks_refresh(&self) {
        if let KeySource::Issuer(issuer) = &self.key_source {
            issuer.run_refresh_loop().await;
        }
    }

    /// Returns the caller of `token`. `auth_settings` supplies the user mapping and the role bindings.
    pub async fn verify_token(&self, token: &str, auth_settings: &AuthSettings) -> Result<Caller> {
        let token_digest = compute_sha256(token.as_bytes());
        if let Some(result) = self.get_key_set().get_cached_caller(&token_digest) {
            return result;
        }

        let header = self.decode_header(token)?;
        if let KeySource::Issuer(issuer) = &self.key_source
            && issuer
                .get_key_set()
                .find_matching_keys(&header)
                .next()
                .is_none()
        {
            // Boxed, so that this rarely used future does not enlarge every request's future.
            Box::pin(issuer.refresh_keys()).await?;
        }

        let key_set = self.get_key_set();
        let claims = Claims::from_token(token, &header, &key_set, &self.settings)?;
        let identity = claims.extract_identity(&self.settings)?;
        let expiry_time = claims.compute_expiry_time()?;
        let credential =
            VerifiedCredential::new(auth_settings.resolve_caller(identity)?, expiry_time);

        let result = credential.get_caller("token");
        key_set.cache_token(token_digest, credential);
        result
    }

    /// Decodes the header of `token`, and fails unless its algorithm is accepted.
    fn decode_header(&self, token: &str) -> Result<Header> {
        let header = jsonwebtoken::decode_header(token)
            .map_err(|_| build_token_error("is not a signed JWT"))?;

        let algorithms = &self.settings.algorithms;
        let is_allowed = algorithms.is_empty() || algorithms.contains(&header.alg);
        if is_hmac(header.alg) || !is_allowed {
            return Err(build_token_error(&format!(
                "uses the algorithm {:?}, which is not accepted",
                header.alg
            )));
        }
        Ok(header)
    }

    fn get_key_set(&self) -> arc_swap::Guard<Arc<KeySet>> {
        match &self.key_source {
            KeySource::File(key_set) => key_set.get(),
            KeySource::Issuer(issuer) => issuer.get_key_set(),
        }
    }
}

fn is_hmac(algorithm: Algorithm) -> bool {
    algorithm.family() == AlgorithmFamily::Hmac
}
