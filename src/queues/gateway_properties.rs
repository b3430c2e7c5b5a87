//! The gateway's own queue properties, `schedgate.FULL_PATH.NAME`, which Hadoop does not read.

use foldhash::HashMap;
use serde::Deserialize;

use super::{
    application_sizes::{APPLICATION_SIZE, ApplicationSizes, is_application_size_name},
    diagnostics::Diagnostics,
    properties::PropertyView,
    property::Property,
};
use crate::resources::Resources;

pub const GATEWAY_PREFIX: &str = "schedgate.";
pub const GATEWAY_PROPERTY_NAMES: [&str; 5] = [
    MODE,
    PREEMPTIBLE,
    STRICT_USER_LIMIT,
    MAX_PRIORITY,
    APPLICATION_SIZE,
];

pub const MODE: &str = "mode";
pub const PREEMPTIBLE: &str = "preemptible";
pub const STRICT_USER_LIMIT: &str = "strict-user-limit";
pub const MAX_PRIORITY: &str = "max-priority";

/// The maximum edit distance at which a key's prefix is treated as a typo for [`GATEWAY_PREFIX`].
const MAX_PREFIX_DISTANCE: usize = 2;

/// Whether a queue's limits block jobs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EnforcementMode {
    #[default]
    Enforce,
    /// Every job is assigned immediately, and records what enforcement would have done.
    Observe,
}

impl EnforcementMode {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Enforce => "enforce",
            Self::Observe => "observe",
        }
    }
}

/// The part of a job's request that must be within its user's limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum UserLimitRule {
    /// All containers but the last, as in YARN.
    #[default]
    BeforeLastContainer,
    /// `strict-user-limit`.
    WholeJob,
}

impl UserLimitRule {
    /// Returns the part of `total_request` that is compared with the user limit.
    pub fn compute_counted_request(
        self,
        total_request: &Resources,
        last_container: &Resources,
    ) -> Resources {
        match self {
            Self::BeforeLastContainer => total_request - last_container,
            Self::WholeJob => total_request.clone(),
        }
    }
}

/// A queue's values, each from the nearest queue at or above it that sets the property. The mode is not among them,
/// because it also depends on the settings file.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct GatewaySettings {
    pub is_preemptible: bool,
    pub user_limit_rule: UserLimitRule,
    pub max_priority: Option<i32>,
}

/// The valid values of the properties, each by the full path on which it is set.
#[derive(Debug, Default)]
pub struct GatewayProperties {
    modes: HashMap<String, EnforcementMode>,
    preemptible: HashMap<String, bool>,
    user_limit_rules: HashMap<String, UserLimitRule>,
    max_priorities: HashMap<String, i32>,
    application_sizes: ApplicationSizes,
    has_observed_queues: bool,
    has_preemptible_queues: bool,
}

impl GatewayProperties {
    /// Reports invalid values. `lint` reports unknown names and paths.
    pub fn from_properties(global: &PropertyView, diagnostics: &mut Diagnostics) -> Self {
        let mut properties = Self::default();
        for (suffix, property) in global.select_prefix(GATEWAY_PREFIX).iter() {
            if let Some((path, name)) = suffix.rsplit_once('.') {
                properties.add_property(path.to_owned(), name, property, diagnostics);
            }
        }
        properties
    }

    /// Returns the mode that is set on `path` itself.
    pub fn get_own_mode(&self, path: &str) -> Option<EnforcementMode> {
        self.modes.get(path).copied()
    }

    pub fn application_sizes(&self) -> &ApplicationSizes {
        &self.application_sizes
    }

    pub fn has_observed_queues(&self) -> bool {
        self.has_observed_queues
    }

    pub fn has_preemptible_queues(&self) -> bool {
        self.has_preemptible_queues
    }

    /// Returns the settings of the queue at `path`, whose parent has `inherited`.
    pub fn resolve_settings(&self, path: &str, inherited: GatewaySettings) -> GatewaySettings {
        let is_preemptible = self.preemptible.get(path).copied();
        let user_limit_rule = self.user_limit_rules.get(path).copied();
        let max_priority = self.max_priorities.get(path).copied();

        GatewaySettings {
            is_preemptible: is_preemptible.unwrap_or(inherited.is_preemptible),
            user_limit_rule: user_limit_rule.unwrap_or(inherited.user_limit_rule),
            max_priority: max_priority.or(inherited.max_priority),
        }
    }

    fn add_property(
        &mut self,
        path: String,
        name: &str,
        property: &Property,
        diagnostics: &mut Diagnostics,
    ) {
        let value = property.value.trim().to_ascii_lowercase();
        match (name, value.as_str()) {
            (MODE, "enforce") => {
                self.modes.insert(path, EnforcementMode::Enforce);
            }
            (MODE, "observe") => {
                self.modes.insert(path, EnforcementMode::Observe);
                self.has_observed_queues = true;
            }
            (MODE, _) => {
                diagnostics.add_error(property, "BAD_VALUE", "the mode must be enforce or observe");
            }
            (PREEMPTIBLE, "true" | "false") => {
                self.preemptible.insert(path, value == "true");
                self.has_preemptible_queues |= value == "true";
            }
            (STRICT_USER_LIMIT, "true") => {
                self.user_limit_rules.insert(path, UserLimitRule::WholeJob);
            }
            (STRICT_USER_LIMIT, "false") => {
                self.user_limit_rules
                    .insert(path, UserLimitRule::BeforeLastContainer);
            }
            (PREEMPTIBLE | STRICT_USER_LIMIT, _) => {
                diagnostics.add_error(property, "BAD_VALUE", "the value must be true or false");
            }
            (MAX_PRIORITY, _) => match value.parse() {
                Ok(priority) => {
                    self.max_priorities.insert(path, priority);
                }
                Err(_) => {
                    let message = "the priority must be a 32-bit integer";
                    diagnostics.add_error(property, "BAD_NUMBER", message);
                }
            },
            _ if is_application_size_name(name) => {
                self.application_sizes
                    .add_property(path, name, property, diagnostics);
            }
            _ => {}
        }
    }
}

pub fn is_gateway_property_name(name: &str) -> bool {
    GATEWAY_PROPERTY_NAMES.contains(&name) || is_application_size_name(name)
}

/// Whether `key` is one of these properties, or a typo for one. Other keys that start with [`GATEWAY_PREFIX`] may be a
/// site's own variables, with secret values.
pub fn is_gateway_key(key: &str) -> bool {
    if let Some((prefix, _)) = key.split_once("root.")
        && prefix.len() <= GATEWAY_PREFIX.len() + MAX_PREFIX_DISTANCE
        && strsim::levenshtein(prefix, GATEWAY_PREFIX) <= MAX_PREFIX_DISTANCE
    {
        return true;
    }

    let name = key.rsplit('.').next().unwrap_or(key);
    key.starts_with(GATEWAY_PREFIX) && is_gateway_property_name(name)
}
