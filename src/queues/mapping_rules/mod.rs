//! Mapping rules: parsed from Hadoop's legacy or JSON format into one representation, and validated against the tree.

mod json;
mod legacy;
mod rule;
mod rule_set;
mod target;

pub use rule::{Action, Fallback, Matcher, VARIABLES};
pub use rule_set::{MappingRule, MappingRules};
pub use target::{MissingQueue, resolve_target};
