//! The principal of a call, and its roles. An ingress's authenticator creates a [`Caller`].

use std::{borrow::Cow, sync::Arc};

use serde::{Deserialize, Serialize};

use super::user_mapping::UserMapping;

/// An authenticated user, with the groups and roles from its credential and the settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Identity {
    pub user: String,
    pub groups: Vec<String>,
    /// May change policies, queues and clusters, and any job.
    pub administrator: bool,
    /// May submit jobs as another user.
    pub service: bool,
    /// The clusters for which the user may lease and report jobs.
    pub agent_of: Vec<String>,
    /// The name in the credential, if the user mapping changed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unmapped_user: Option<String>,
}

/// The principal of a call. Cheap to clone.
#[derive(Clone, Debug, PartialEq)]
pub struct Caller {
    principal: Principal,
    /// Applies to the user names in this caller's requests and in stored jobs. The identity's user
    /// is already mapped.
    user_mapping: Option<Arc<UserMapping>>,
}

#[derive(Clone, Debug, PartialEq)]
enum Principal {
    Unauthenticated,
    Unrestricted,
    System(&'static str),
    Authenticated(Arc<Identity>),
    Unverified(Arc<Identity>),
}

impl Caller {
    fn new(principal: Principal) -> Self {
        Self {
            principal,
            user_mapping: None,
        }
    }

    /// A client whose credential was not checked. It has no role, and may call only public
    /// operations.
    pub fn unauthenticated() -> Self {
        Self::new(Principal::Unauthenticated)
    }

    /// An anonymous client that has every role. Only the authenticator grants this, and only when
    /// authentication is disabled.
    pub fn unrestricted() -> Self {
        Self::new(Principal::Unrestricted)
    }

    /// A component of the gateway, as the author of its changes. It has no role.
    pub fn system(name: &'static str) -> Self {
        Self::new(Principal::System(name))
    }

    /// A client that sent the name `user` without a credential, as Hadoop's SIMPLE authentication
    /// does. It has the user role and no other.
    pub fn unverified(user: String) -> Self {
        Self::new(Principal::Unverified(Arc::new(Identity {
            user,
            ..Identity::default()
        })))
    }

    /// Whether the user name was accepted without authentication. The gateway must not impersonate such a caller
    /// on a cluster that authenticates its users.
    pub fn is_unverified(&self) -> bool {
        matches!(self.principal, Principal::Unverified(_))
    }

    pub fn with_user_mapping(self, user_mapping: Arc<UserMapping>) -> Self {
        Self {
            user_mapping: Some(user_mapping),
            ..self
        }
    }

    /// `None` unless the caller presented a valid credential, or is unverified.
    pub fn identity(&self) -> Option<&Identity> {
        match &self.principal {
            Principal::Authenticated(identity) | Principal::Unverified(identity) => Some(identity),
            Principal::Unauthenticated | Principal::Unrestricted | Principal::System(_) => None,
        }
    }

    /// The authenticated user, if any.
    pub fn user(&self) -> Option<&str> {
        self.identity().map(|identity| identity.user.as_str())
    }

    pub fn groups(&self) -> &[String] {
        self.identity().map_or(&[], |identity| &identity.groups)
    }

    /// The name in a job's history: the authenticated user, or an empty string.
    pub fn actor(&self) -> &str {
        self.user().unwrap_or_default()
    }

    /// The name in audit records, policy revisions and error messages.
    pub fn name(&self) -> &str {
        match &self.principal {
            Principal::Unauthenticated | Principal::Unrestricted => "anonymous",
            Principal::System(name) => name,
            Principal::Authenticated(identity) | Principal::Unverified(identity) => &identity.user,
        }
    }

    /// Returns the user that `name` denotes on the gateway that received the call.
    pub fn map_user_name<'a>(&self, name: &'a str) -> Cow<'a, str> {
        match &self.user_mapping {
            Some(mapping) => mapping.map_name(name),
            None => Cow::Borrowed(name),
        }
    }

    /// Returns the users, other than the mapped one, that this caller's job for `requested_user` had
    /// before a mapping rule was enabled. An empty `requested_user` means the credential's user.
    pub fn list_former_user_names(&self, requested_user: &str) -> Vec<String> {
        let Some(mapping) = &self.user_mapping else {
            return Vec::new();
        };

        match self
            .identity()
            .and_then(|identity| identity.unmapped_user.as_ref())
        {
            Some(unmapped_user) if requested_user.is_empty() => {
                mapping.list_former_names(unmapped_user)
            }
            _ => mapping.list_former_names(requested_user),
        }
    }

    /// Returns the stored user names that the filter `name` selects: the mapped name, and the known
    /// names that map to it. The result is empty if `name` is.
    pub fn resolve_user_filter(&self, name: &str) -> Vec<String> {
        if name.is_empty() {
            return Vec::new();
        }

        let user = self.map_user_name(name);
        let mut names = self.list_former_user_names(name);
        if self.is_user(name) {
            names.extend(self.list_former_user_names(""));
        }
        if let Some(mapping) = &self.user_mapping {
            names.extend(mapping.list_qualified_names(&user));
        }

        names.push(user.into_owned());
        names.sort();
        names.dedup();
        names
    }

    /// Whether `name` denotes the authenticated user. A job that was stored before the mapping was enabled has an
    /// unmapped name.
    pub fn is_user(&self, name: &str) -> bool {
        self.user() == Some(&self.map_user_name(name))
    }

    /// Whether the caller has the role that every authenticated user has.
    pub fn has_user_role(&self) -> bool {
        self.has_role(|_| true)
    }

    pub fn is_administrator(&self) -> bool {
        self.has_role(|identity| identity.administrator)
    }

    pub fn can_impersonate(&self) -> bool {
        self.has_role(|identity| identity.service)
    }

    /// Whether the caller is an agent of at least one cluster.
    pub fn is_agent(&self) -> bool {
        self.has_role(|identity| !identity.agent_of.is_empty())
    }

    pub fn is_agent_of(&self, cluster_id: &str) -> bool {
        self.has_role(|identity| identity.agent_of.iter().any(|id| id == cluster_id))
    }

    fn has_role(&self, is_granted: impl FnOnce(&Identity) -> bool) -> bool {
        match &self.principal {
            Principal::Authenticated(identity) | Principal::Unverified(identity) => {
                is_granted(identity)
            }
            Principal::Unrestricted => true,
            Principal::Unauthenticated | Principal::System(_) => false,
        }
    }
}

impl From<Identity> for Caller {
    fn from(identity: Identity) -> Self {
        Self::new(Principal::Authenticated(Arc::new(identity)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn caller_without_identity_has_roles_only_if_unrestricted() {
        for (caller, expected) in [
            (Caller::unauthenticated(), false),
            (Caller::system("generator"), false),
            (Caller::unrestricted(), true),
        ] {
            let roles = [
                caller.has_user_role(),
                caller.is_administrator(),
                caller.can_impersonate(),
                caller.is_agent(),
                caller.is_agent_of("east"),
            ];
            assert_eq!(roles, [expected; 5], "{caller:?}");
        }
    }
}
