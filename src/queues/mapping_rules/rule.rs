//! The parts of a mapping rule, independent of the format that it was parsed from.

use serde::Deserialize;

pub const VARIABLES: [&str; 6] = [
    "%secondary_group",
    "%primary_group",
    "%application",
    "%specified",
    "%default",
    "%user",
];

#[derive(Debug)]
pub struct RuleDefinition {
    pub matcher: Matcher,
    pub action: Action,
    pub fallback: Fallback,
}

/// A parser's output for one rule.
pub struct ParsedRule {
    pub definition: RuleDefinition,
    /// The rule's text in messages, such as `u:bob:etl`.
    pub summary: String,
}

#[derive(Debug)]
pub enum Matcher {
    AnyUser,
    User(String),
    Group(String),
    Application(String),
}

#[derive(Debug)]
pub enum Action {
    Place {
        target: String,
        allows_creation: bool,
    },
    SetDefault(String),
    Reject,
}

/// The result when a rule matches but its target is not a valid leaf.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fallback {
    Skip,
    PlaceDefault,
    Reject,
}
