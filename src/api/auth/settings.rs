//! The `[auth]` table of the settings: the accepted credentials and the role bindings.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::ensure;
use jsonwebtoken::Algorithm;
use serde::Deserialize;

use crate::{
    error::{Error, Result, truncate_for_message},
    gateway::{Caller, Identity, UserMapping},
};

const MAX_USER_NAME_BYTES: usize = 256;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AuthSettings {
    /// The token file that `schedgate credentials` writes.
    pub tokens: Option<PathBuf>,
    pub jwt: Option<JwtSettings>,
    pub trusted_proxy: Option<ProxySettings>,
    /// Without authentication, serves every operating-system user, not only the gateway's own and root.
    pub allow_other_local_users: bool,
    /// The origins, such as `http://gate.example.com`, whose pages may call a gateway with authentication.
    pub allowed_origins: Vec<String>,
    /// The domains for which `NAME@DOMAIN` is the user `NAME`.
    pub strip_domains: Vec<String>,
    /// Converts the ASCII letters of user names to lower case.
    pub lowercase_users: bool,
    /// The administrators: users, and groups written as `@group`.
    pub administrators: Vec<String>,
    /// The callers that may impersonate other users, in the format of `administrators`.
    pub services: Vec<String>,
    /// The agents of each cluster id, in the format of `administrators`.
    pub agents: BTreeMap<String, Vec<String>>,
    /// The interval at which credential files are reloaded and open streams are authenticated again.
    #[serde(with = "humantime_serde")]
    pub reload_every: Duration,
}

impl Default for AuthSettings {
    fn default() -> Self {
        Self {
            tokens: None,
            jwt: None,
            trusted_proxy: None,
            allow_other_local_users: false,
            allowed_origins: Vec::new(),
            strip_domains: Vec::new(),
            lowercase_users: false,
            administrators: Vec::new(),
            services: Vec::new(),
            agents: BTreeMap::new(),
            reload_every: Duration::from_secs(5),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JwtSettings {
    /// The exact `iss` of the tokens. Without `jwks`, keys are discovered at this URL.
    pub issuer: String,
    pub audience: String,
    /// A file with the issuer's public keys.
    pub jwks: Option<PathBuf>,
    /// The CA of the issuer's HTTPS certificate. Unset selects the system's CAs.
    pub ca: Option<PathBuf>,
    /// A file with the bearer token that the issuer requires for its keys, as a Kubernetes API server does.
    pub token_file: Option<PathBuf>,
    /// Restricts the accepted algorithms. Empty means every public-key algorithm.
    #[serde(default)]
    pub algorithms: Vec<Algorithm>,
    /// The claim with the user name: a claim name, or a JSON pointer such as `/realm_access/roles`.
    #[serde(default = "get_default_user_claim")]
    pub user_claim: String,
    /// The claim with the groups, in the format of `user_claim`.
    #[serde(default = "get_default_groups_claim")]
    pub groups_claim: String,
}

fn get_default_user_claim() -> String {
    "sub".into()
}

fn get_default_groups_claim() -> String {
    "groups".into()
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProxySettings {
    /// The addresses or CIDR ranges whose headers are trusted. Required.
    pub addresses: Vec<String>,
    pub user_header: String,
    /// The header with the comma-separated groups. There is no default, because a proxy forwards the
    /// client's value of any header that it does not set.
    pub groups_header: Option<String>,
}

impl Default for ProxySettings {
    fn default() -> Self {
        Self {
            addresses: Vec::new(),
            user_header: "x-forwarded-user".into(),
            groups_header: None,
        }
    }
}

impl AuthSettings {
    pub(super) fn has_role_bindings(&self) -> bool {
        !(self.administrators.is_empty() && self.services.is_empty() && self.agents.is_empty())
    }

    fn get_user_mapping(&self) -> UserMapping {
        UserMapping {
            strip_domains: self.strip_domains.clone(),
            lowercase_users: self.lowercase_users,
        }
    }

    /// Validates `strip_domains` and the users in the role lists, and returns the mapping.
    pub(super) fn build_user_mapping(&self) -> anyhow::Result<UserMapping> {
        for domain in &self.strip_domains {
            let has_invalid_character =
                domain.contains(['@', '*', '/']) || domain.contains(char::is_whitespace);
            ensure!(
                !domain.is_empty() && !has_invalid_character,
                "auth.strip_domains: {domain:?} is not a domain: list each one in full and without @, as in \"example.com\""
            );
        }

        let role_lists = [
            ("auth.administrators", &self.administrators),
            ("auth.services", &self.services),
        ];
        let agent_lists = self.agents.values().map(|members| ("auth.agents", members));
        for (setting, members) in role_lists.into_iter().chain(agent_lists) {
            for user in members.iter().filter(|member| !member.starts_with('@')) {
                self.check_mapped_user(setting, user)?;
            }
        }
        Ok(self.get_user_mapping())
    }

    /// Fails if the mapping changes `user`, an entry of `setting`: such an entry could never match a caller.
    pub fn check_mapped_user(&self, setting: &str, user: &str) -> anyhow::Result<()> {
        let mapped_user = self.get_user_mapping().map_name(user);
        ensure!(
            mapped_user == user,
            "{setting}: replace {user:?} with {mapped_user:?}, the name that auth.strip_domains and auth.lowercase_users map it to"
        );
        Ok(())
    }

    /// Returns the caller for the `identity` of a verified credential: maps its user name, and adds
    /// the roles that these settings bind to its user and groups.
    pub(super) fn resolve_caller(&self, mut identity: Identity) -> Result<Caller> {
        validate_user_name(&identity.user).map_err(Error::Unauthenticated)?;

        let mapped_user = self
            .get_user_mapping()
            .map_name(&identity.user)
            .into_owned();
        let credential_name = std::mem::replace(&mut identity.user, mapped_user);
        identity.unmapped_user = if credential_name == identity.user {
            None
        } else {
            Some(credential_name)
        };

        identity.administrator |= is_member(&identity, &self.administrators);
        identity.service |= is_member(&identity, &self.services);
        for (cluster_id, members) in &self.agents {
            if is_member(&identity, members) {
                identity.agent_of.push(cluster_id.clone());
            }
        }
        Ok(identity.into())
    }
}

/// Returns whether `members` contains the user of `identity`, or one of its groups as `@group`.
fn is_member(identity: &Identity, members: &[String]) -> bool {
    members.iter().any(|member| match member.strip_prefix('@') {
        Some(member_group) => identity.groups.iter().any(|group| group == member_group),
        None => *member == identity.user,
    })
}

/// Returns an error message if `name` is not a valid user name.
pub fn validate_user_name(name: &str) -> Result<(), String> {
    let has_valid_length = (1..=MAX_USER_NAME_BYTES).contains(&name.len());
    if has_valid_length && name.trim() == name && !name.contains(char::is_control) {
        return Ok(());
    }

    Err(format!(
        "{:?} is not a valid user name: it must have 1 to {MAX_USER_NAME_BYTES} bytes, no control \
         characters, and no leading or trailing whitespace",
        truncate_for_message(name)
    ))
}
