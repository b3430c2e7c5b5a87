//! The routable policy types, with their Hadoop class names and their short aliases.

use crate::error::truncate_for_message;

const HADOOP_PACKAGE: &str = "org.apache.hadoop.yarn.server.federation.policies.";

/// A policy type that the gateway can route by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PolicyType {
    Uniform,
    Home,
    Hash,
    RejectAll,
    Priority,
    WeightedHome,
    WeightedLocality,
    LoadBased,
}

impl PolicyType {
    const ALL: [Self; 8] = [
        Self::Uniform,
        Self::Home,
        Self::Hash,
        Self::RejectAll,
        Self::Priority,
        Self::WeightedHome,
        Self::WeightedLocality,
        Self::LoadBased,
    ];

    /// Returns the type whose alias or fully qualified class name is `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        let relative_name = name.strip_prefix(HADOOP_PACKAGE);
        Self::ALL.into_iter().find(|policy_type| {
            policy_type.get_alias() == name
                || Some(policy_type.get_relative_class_name()) == relative_name
        })
    }

    pub fn get_alias(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Home => "home",
            Self::Hash => "hash",
            Self::RejectAll => "reject-all",
            Self::Priority => "priority",
            Self::WeightedHome => "weighted-home",
            Self::WeightedLocality => "weighted-locality",
            Self::LoadBased => "load-based",
        }
    }

    /// Returns Hadoop's fully qualified class name, under which the type is stored.
    pub fn to_class_name(self) -> String {
        format!("{HADOOP_PACKAGE}{}", self.get_relative_class_name())
    }

    /// Whether the type's params contain weights. The other types ignore their params.
    pub fn is_weighted(self) -> bool {
        matches!(
            self,
            Self::Priority | Self::WeightedHome | Self::WeightedLocality | Self::LoadBased
        )
    }

    /// Returns the error message for a `name` that [`PolicyType::from_name`] does not recognize.
    pub fn format_unknown_error(name: &str) -> String {
        let aliases = Self::ALL.map(Self::get_alias).join(", ");
        format!(
            "the gateway cannot route by the type {:?}; it knows {aliases}",
            truncate_for_message(name)
        )
    }

    /// Returns the class name relative to [`HADOOP_PACKAGE`].
    fn get_relative_class_name(self) -> &'static str {
        match self {
            Self::Uniform => "manager.UniformBroadcastPolicyManager",
            Self::Home => "manager.HomePolicyManager",
            Self::Hash => "manager.HashBroadcastPolicyManager",
            Self::RejectAll => "manager.RejectAllPolicyManager",
            Self::Priority => "manager.PriorityBroadcastPolicyManager",
            Self::WeightedHome => "manager.WeightedHomePolicyManager",
            Self::WeightedLocality => "manager.WeightedLocalityPolicyManager",
            Self::LoadBased => "router.LoadBasedRouterPolicy",
        }
    }
}
