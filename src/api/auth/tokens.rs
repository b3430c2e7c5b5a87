//! Verifies the gateway's own bearer tokens against the token file, and audits changes to that file.

use std::{path::PathBuf, sync::Arc};

use anyhow::Context;
use foldhash::HashMap;

use super::{
    digest::{Sha256Digest, compute_sha256},
    reloadable::Reloadable,
    settings::AuthSettings,
    token_file::TokenFile,
    verified_credential::VerifiedCredential,
};
use crate::{
    error::{Error, Result},
    gateway::Caller,
};

#[derive(PartialEq)]
struct IssuedToken {
    id: String,
    credential: VerifiedCredential,
}

type TokenIndex = HashMap<Sha256Digest, IssuedToken>;

pub struct TokenVerifier {
    tokens: Reloadable<TokenIndex>,
}

impl TokenVerifier {
    /// Loads the token file at `path`. `settings` supplies the user mapping and the role bindings.
    pub fn new(path: PathBuf, settings: AuthSettings) -> anyhow::Result<Self> {
        let tokens = Reloadable::new("auth.tokens", move |files| {
            let token_file = TokenFile::parse(&path, &files.read_file(&path)?)?;
            build_token_index(token_file, &settings)
        })?;
        Ok(Self { tokens })
    }

    pub fn verify_token(&self, token: &str) -> Result<Caller> {
        match self.tokens.get().get(&compute_sha256(token.as_bytes())) {
            Some(issued_token) => issued_token.credential.get_caller("token"),
            None => Err(Error::Unauthenticated(
                "the token is unknown or revoked".into(),
            )),
        }
    }

    /// Reloads the file if it has changed, and logs each removed and each added token. A token whose
    /// holder or expiry was edited is logged as both. Performs blocking I/O.
    pub fn reload_file(&self) {
        let previous = Arc::clone(&self.tokens.get());
        self.tokens.reload_if_changed();
        let current = Arc::clone(&self.tokens.get());

        if !Arc::ptr_eq(&previous, &current) {
            audit_difference("removed", &previous, &current);
            audit_difference("added", &current, &previous);
        }
    }
}

fn build_token_index(token_file: TokenFile, settings: &AuthSettings) -> anyhow::Result<TokenIndex> {
    let mut index = TokenIndex::default();
    for record in token_file.tokens {
        let digest = record.decode_digest()?;
        let caller = settings
            .resolve_caller(record.holder)
            .with_context(|| format!("token {:?}", record.id))?;

        let token = IssuedToken {
            id: record.id,
            credential: VerifiedCredential::new(caller, record.expires),
        };
        index.insert(digest, token);
    }
    Ok(index)
}

/// Logs `change` for each entry of `tokens` that `other_tokens` does not contain unchanged.
fn audit_difference(change: &str, tokens: &TokenIndex, other_tokens: &TokenIndex) {
    for (digest, token) in tokens {
        if other_tokens.get(digest) == Some(token) {
            continue;
        }
        let Some(identity) = token.credential.identity() else {
            continue;
        };

        tracing::info!(
            target: "audit",
            token = token.id,
            change,
            user = identity.user,
            groups = ?identity.groups,
            administrator = identity.administrator,
            service = identity.service,
            agent_of = ?identity.agent_of,
            expires = %humantime::format_rfc3339_seconds(token.credential.expiry_time()),
        );
    }
}
