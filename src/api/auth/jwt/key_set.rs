//! A JSON Web Key Set, with a cache of the tokens that its keys have verified.
//!
//! The cache belongs to the key set, so replacing the keys invalidates it.

use anyhow::{Context, ensure};
use foldhash::HashMap;
use jsonwebtoken::{
    AlgorithmFamily, DecodingKey, Header,
    jwk::{Jwk, PublicKeyUse},
};
use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    api::auth::{digest::Sha256Digest, verified_credential::VerifiedCredential},
    error::Result,
    gateway::Caller,
};

/// The cache is cleared when it has this many entries.
const MAX_CACHED_TOKENS: usize = 50_000;

#[derive(Deserialize)]
struct JwksDocument {
    keys: Vec<Value>,
}

/// A public key for verifying signatures.
struct VerificationKey {
    jwk: Jwk,
    decoding_key: DecodingKey,
}

impl VerificationKey {
    /// Returns `None` for an encryption key, a shared secret, or a key of an unknown type.
    fn from_json(json: Value) -> Option<Self> {
        let jwk: Jwk = serde_json::from_value(json).ok()?;
        if !matches!(
            jwk.common.public_key_use,
            None | Some(PublicKeyUse::Signature)
        ) {
            return None;
        }

        let decoding_key = DecodingKey::from_jwk(&jwk).ok()?;
        if decoding_key.family() == AlgorithmFamily::Hmac {
            return None;
        }
        Some(Self { jwk, decoding_key })
    }

    fn matches_header(&self, header: &Header) -> bool {
        if self.decoding_key.family() != header.alg.family() {
            return false;
        }
        if header.kid.is_some() && header.kid != self.jwk.common.key_id {
            return false;
        }
        match self.jwk.common.key_algorithm {
            Some(algorithm) => algorithm.to_string().parse().ok() == Some(header.alg),
            None => true,
        }
    }
}

#[derive(Default)]
pub struct KeySet {
    keys: Vec<VerificationKey>,
    verified_tokens: RwLock<HashMap<Sha256Digest, VerifiedCredential>>,
}

impl KeySet {
    /// Parses a JWKS document. Skips keys that cannot verify signatures, which issuers publish in the
    /// same set.
    pub fn parse(json: &[u8]) -> anyhow::Result<Self> {
        let document: JwksDocument =
            serde_json::from_slice(json).context("not a JSON Web Key Set")?;
        let keys: Vec<_> = document
            .keys
            .into_iter()
            .filter_map(VerificationKey::from_json)
            .collect();
        ensure!(
            !keys.is_empty(),
            "the key set has no RSA, EC or Ed25519 key for signatures"
        );

        Ok(Self {
            keys,
            verified_tokens: RwLock::default(),
        })
    }

    pub fn has_same_keys(&self, other: &Self) -> bool {
        let other_jwks = other.keys.iter().map(|key| &key.jwk);
        self.keys.iter().map(|key| &key.jwk).eq(other_jwks)
    }

    /// Returns the keys that match the algorithm and the key id in a token's `header`.
    pub fn find_matching_keys(&self, header: &Header) -> impl Iterator<Item = &DecodingKey> {
        self.keys
            .iter()
            .filter(|key| key.matches_header(header))
            .map(|key| &key.decoding_key)
    }

    /// Returns `None` if the token is not cached, and an error if it is cached and has expired.
    pub fn get_cached_caller(&self, token_digest: &Sha256Digest) -> Option<Result<Caller>> {
        let cache = self.verified_tokens.read();
        Some(cache.get(token_digest)?.get_caller("token"))
    }

    pub fn cache_token(&self, token_digest: Sha256Digest, credential: VerifiedCredential) {
        let mut cache = self.verified_tokens.write();
        if cache.len() >= MAX_CACHED_TOKENS {
            cache.clear();
        }
        cache.insert(token_digest, credential);
    }
}
