//! The file of the gateway's own bearer tokens, for deployments without an identity provider.
//!
//! A token is 256 random bits. The file contains only its SHA-256, so reading the file grants no access.

use std::{path::Path, time::SystemTime};

use anyhow::Context;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use serde::{Deserialize, Serialize};

use super::digest::{Sha256Digest, compute_sha256};
use crate::gateway::Identity;

/// Distinguishes these tokens from JWTs, and makes them detectable by secret scanners.
pub const TOKEN_PREFIX: &str = "sgt_";

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct TokenFile {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tokens: Vec<TokenRecord>,
}

impl TokenFile {
    /// Parses `content`. `path` is used only in the error message.
    pub fn parse(path: &Path, content: &[u8]) -> anyhow::Result<Self> {
        toml::from_slice(content)
            .with_context(|| format!("{} is not a valid token file", path.display()))
    }

    /// Generates a token, adds its record, and returns it. The token cannot be recovered from the record.
    pub fn issue_token(&mut self, holder: Identity, expiry_time: SystemTime) -> String {
        let secret = BASE64.encode(rand::random::<[u8; 32]>());
        let token = format!("{TOKEN_PREFIX}{secret}");

        self.tokens.push(TokenRecord {
            id: format!("{:08x}", rand::random::<u32>()),
            sha256: BASE64.encode(compute_sha256(token.as_bytes())),
            expires: expiry_time,
            holder,
        });
        token
    }
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct TokenRecord {
    /// Identifies the token in listings and revocations. Not secret.
    pub id: String,
    /// The token's digest, in URL-safe base64 without padding.
    pub sha256: String,
    #[serde(with = "humantime_serde")]
    pub expires: SystemTime,
    pub holder: Identity,
}

impl TokenRecord {
    pub fn decode_digest(&self) -> anyhow::Result<Sha256Digest> {
        let bytes = BASE64.decode(&self.sha256).unwrap_or_default();
        Sha256Digest::try_from(bytes.as_slice())
            .ok()
            .with_context(|| {
                format!(
                    "token {:?}: sha256 must be 32 bytes in URL-safe base64",
                    self.id
                )
            })
    }
}
