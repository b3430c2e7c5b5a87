//! The claims of a JWT whose signature, issuer, audience and validity period have been verified.

use std::time::{Duration, SystemTime};

use jsonwebtoken::{Header, Validation, errors::ErrorKind};
use serde::Deserialize;
use serde_json::Value;

use super::key_set::KeySet;
use crate::{
    api::auth::settings::JwtSettings,
    error::{Error, Result},
    gateway::Identity,
};

/// The tolerated difference between the issuer's clock and the gateway's.
const CLOCK_SKEW: Duration = Duration::from_secs(30);

pub struct Claims(Value);

impl Claims {
    /// Verifies `token`, whose decoded header is `header`, with the matching keys of `key_set`.
    pub fn from_token(
        token: &str,
        header: &Header,
        key_set: &KeySet,
        settings: &JwtSettings,
    ) -> Result<Self> {
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&settings.issuer]);
        validation.set_audience(&[&settings.audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.validate_nbf = true;
        validation.leeway = CLOCK_SKEW.as_secs();

        for key in key_set.find_matching_keys(header) {
            match jsonwebtoken::decode(token, key, &validation) {
                Ok(token_data) => return Ok(Self(token_data.claims)),
                Err(error) => {
                    if let Some(claim_error) = convert_claim_error(error.kind()) {
                        return Err(claim_error);
                    }
                }
            }
        }
        Err(build_token_error("is not signed by a key of the issuer"))
    }

    /// Returns the user and the groups, from the claims that `settings` names.
    pub fn extract_identity(&self, settings: &JwtSettings) -> Result<Identity> {
        let Some(Value::String(user)) = self.get_claim(&settings.user_claim) else {
            return Err(build_invalid_claim_error(&settings.user_claim));
        };

        // Some issuers accept any email address that a user enters.
        if settings.user_claim == "email" && self.is_email_unverified() {
            return Err(build_token_error(
                "has an email address that the issuer has not verified",
            ));
        }

        let groups = match self.get_claim(&settings.groups_claim) {
            None | Some(Value::Null) => Vec::new(),
            Some(Value::String(group)) => vec![group.clone()],
            Some(groups) => Vec::deserialize(groups)
                .map_err(|_| build_invalid_claim_error(&settings.groups_claim))?,
        };

        Ok(Identity {
            user: user.clone(),
            groups,
            ..Identity::default()
        })
    }

    /// Returns the time of the `exp` claim plus [`CLOCK_SKEW`].
    pub fn compute_expiry_time(&self) -> Result<SystemTime> {
        let build_error = || build_invalid_claim_error("exp");

        let unix_seconds = self.0["exp"].as_f64().ok_or_else(build_error)?;
        let since_epoch = Duration::try_from_secs_f64(unix_seconds + CLOCK_SKEW.as_secs_f64())
            .map_err(|_| build_error())?;
        SystemTime::UNIX_EPOCH
            .checked_add(since_epoch)
            .ok_or_else(build_error)
    }

    /// `name` is a claim's name or a JSON pointer.
    fn get_claim(&self, name: &str) -> Option<&Value> {
        if name.starts_with('/') {
            self.0.pointer(name)
        } else {
            self.0.get(name)
        }
    }

    fn is_email_unverified(&self) -> bool {
        self.get_claim("email_verified")
            .is_some_and(|flag| flag != true && flag != "true")
    }
}

/// Returns an `Unauthenticated` error whose message is "the token", followed by `predicate`.
pub fn build_token_error(predicate: &str) -> Error {
    Error::Unauthenticated(format!("the token {predicate}"))
}

fn build_invalid_claim_error(claim: &str) -> Error {
    build_token_error(&format!("has a missing or invalid {claim:?} claim"))
}

/// Returns `None` if the failure is not about a claim, so that another key may verify the token.
fn convert_claim_error(kind: &ErrorKind) -> Option<Error> {
    let error = match kind {
        ErrorKind::ExpiredSignature => build_token_error("has expired"),
        ErrorKind::ImmatureSignature => build_token_error("is not valid yet"),
        ErrorKind::InvalidIssuer => build_token_error("is from another issuer"),
        ErrorKind::InvalidAudience => build_token_error("is for another audience"),
        ErrorKind::MissingRequiredClaim(claim) | ErrorKind::InvalidClaimFormat(claim) => {
            build_invalid_claim_error(claim)
        }
        _ => return None,
    };
    Some(error)
}
