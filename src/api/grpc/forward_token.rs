//! The header that identifies the caller of a forwarded call to the leader.
//!
//! A token is signed with the replicas' shared secret. It is valid once, for one method and one
//! body, for 30 seconds.

use std::{
    net::SocketAddr,
    time::{Duration, Instant, SystemTime},
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use foldhash::HashSet;
use http::HeaderValue;
use parking_lot::Mutex;
use ring::hmac;
use serde::{Deserialize, Serialize};

use crate::{
    api::auth::compute_sha256,
    error::{Error, Result},
    gateway::Identity,
};

pub const FORWARD_TOKEN_HEADER: &str = "schedgate-forwarded";
/// The limit on the difference between a token's time and this replica's, in either direction.
const MAX_CLOCK_DIFFERENCE: Duration = Duration::from_secs(30);
const MIN_SECRET_BYTES: usize = 16;

/// Replicas of different versions exchange this during an upgrade, so its JSON keys are fixed.
#[derive(Deserialize, Serialize)]
pub struct ForwardToken {
    /// `None` if the forwarding replica has authentication disabled.
    pub identity: Option<Identity>,
    #[serde(rename = "from")]
    pub client_address: SocketAddr,
    #[serde(rename = "rpc")]
    method_name: String,
    #[serde(rename = "body")]
    body_digest: String,
    time: SystemTime,
    nonce: u128,
}

impl ForwardToken {
    pub fn new(
        identity: Option<Identity>,
        client_address: SocketAddr,
        method_name: &str,
        body: &[u8],
    ) -> Self {
        Self {
            identity,
            client_address,
            method_name: method_name.into(),
            body_digest: BASE64.encode(compute_sha256(body)),
            time: SystemTime::now(),
            nonce: rand::random(),
        }
    }

    /// Checks the signature, method, time and nonce. The body is checked by [`Self::verify_body`].
    pub fn from_header(
        header: &HeaderValue,
        secret: &[u8],
        method_name: &str,
        nonces: &NonceCache,
    ) -> Result<Self> {
        let token = decode_signed_token(header, &build_key(secret)?)
            .ok_or_else(build_invalid_token_error)?;
        if token.method_name != method_name {
            return Err(build_invalid_token_error());
        }

        let clock_difference = token
            .time
            .elapsed()
            .unwrap_or_else(|error| error.duration());
        if clock_difference > MAX_CLOCK_DIFFERENCE {
            return Err(Error::Unavailable(format!(
                "the time of a forwarded call differs by more than {MAX_CLOCK_DIFFERENCE:?}: check the replicas' clocks"
            )));
        }

        if !nonces.insert(token.nonce) {
            return Err(build_invalid_token_error());
        }
        Ok(token)
    }

    pub fn to_header(&self, secret: &[u8]) -> Result<HeaderValue> {
        let build_error = |error: &dyn std::error::Error| {
            Error::Internal(format!("cannot encode a forward token: {error}"))
        };

        let payload = serde_json::to_vec(self).map_err(|error| build_error(&error))?;
        let signature = hmac::sign(&build_key(secret)?, &payload);
        let text = format!("{}.{}", BASE64.encode(&payload), BASE64.encode(signature));

        let mut header = HeaderValue::try_from(text).map_err(|error| build_error(&error))?;
        header.set_sensitive(true);
        Ok(header)
    }

    pub fn verify_body(&self, body: &[u8]) -> Result<()> {
        if self.body_digest != BASE64.encode(compute_sha256(body)) {
            return Err(build_invalid_token_error());
        }
        Ok(())
    }
}

fn decode_signed_token(header: &HeaderValue, key: &hmac::Key) -> Option<ForwardToken> {
    let (payload, signature) = header.to_str().ok()?.split_once('.')?;
    let payload = BASE64.decode(payload).ok()?;
    hmac::verify(key, &payload, &BASE64.decode(signature).ok()?).ok()?;
    serde_json::from_slice(&payload).ok()
}

fn build_key(secret: &[u8]) -> Result<hmac::Key> {
    if secret.len() < MIN_SECRET_BYTES {
        let message = "this replica has not yet read the replicas' shared secret";
        return Err(Error::Unavailable(message.into()));
    }
    Ok(hmac::Key::new(hmac::HMAC_SHA256, secret))
}

pub fn build_invalid_token_error() -> Error {
    Error::Unauthenticated(format!(
        "invalid {FORWARD_TOKEN_HEADER} header: only the gateway's replicas may set it"
    ))
}

/// The nonces of recently accepted tokens, for replay protection.
#[derive(Default)]
pub struct NonceCache(Mutex<NonceGenerations>);

#[derive(Default)]
struct NonceGenerations {
    rotation_time: Option<Instant>,
    current: HashSet<u128>,
    previous: HashSet<u128>,
}

impl NonceCache {
    /// Returns whether `nonce` is new.
    fn insert(&self, nonce: u128) -> bool {
        let generations = &mut *self.0.lock();
        if generations
            .rotation_time
            .is_none_or(|time| time.elapsed() > 2 * MAX_CLOCK_DIFFERENCE)
        {
            generations.previous = std::mem::take(&mut generations.current);
            generations.rotation_time = Some(Instant::now());
        }

        !generations.previous.contains(&nonce) && generations.current.insert(nonce)
    }
}
