//! Hadoop's JSON rule format, the value of `mapping-rule-json`.

use serde::Deserialize;

use super::rule::{Action, Fallback, Matcher, ParsedRule, RuleDefinition};
use crate::error::truncate_for_message;

/// Returns each rule or its error. A malformed document yields a single error.
pub fn parse_rules(text: &str) -> Vec<Result<ParsedRule, String>> {
    let document: Document = match serde_json::from_str(text) {
        Ok(document) => document,
        Err(error) => return vec![Err(truncate_for_message(&error.to_string()).into())],
    };

    let rules = document.rules.iter().enumerate();
    rules
        .map(|(index, rule)| {
            rule.to_parsed_rule()
                .map_err(|message| format!("rule {}: {message}", index + 1))
        })
        .collect()
}

#[derive(Deserialize)]
struct Document {
    #[serde(default)]
    rules: Vec<JsonRule>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JsonRule {
    r#type: String,
    matches: String,
    policy: String,
    parent_queue: Option<String>,
    fallback_result: Option<Fallback>,
    create: Option<serde_json::Value>,
    value: Option<String>,
    custom_placement: Option<String>,
}

impl JsonRule {
    fn to_parsed_rule(&self) -> Result<ParsedRule, String> {
        let definition = RuleDefinition {
            matcher: self.parse_matcher()?,
            action: self.parse_action()?,
            fallback: self.fallback_result.unwrap_or(Fallback::Skip),
        };
        let summary = format!("{} {}: {}", self.r#type, self.matches, self.policy);
        Ok(ParsedRule {
            definition,
            summary,
        })
    }

    fn parse_matcher(&self) -> Result<Matcher, String> {
        match (self.r#type.as_str(), self.matches.as_str()) {
            (_, "") => Err("matches must not be empty".into()),
            ("user", "*") => Ok(Matcher::AnyUser),
            ("user", user) => Ok(Matcher::User(user.into())),
            ("group", "*") => Err("a group rule cannot match *".into()),
            ("group", group) => Ok(Matcher::Group(group.into())),
            ("application", name) => Ok(Matcher::Application(name.into())),
            (rule_type, _) => Err(format!(
                "type must be user, group or application, but is {:?}",
                truncate_for_message(rule_type)
            )),
        }
    }

    fn parse_action(&self) -> Result<Action, String> {
        // Hadoop also accepts the boolean as a string.
        let allows_creation = match &self.create {
            Some(value) => value
                .as_bool()
                .or_else(|| value.as_str()?.parse().ok())
                .ok_or("create must be true or false")?,
            None => true,
        };

        let target = match self.policy.as_str() {
            "reject" => return Ok(Action::Reject),
            "setDefaultQueue" => {
                let queue = self
                    .value
                    .clone()
                    .ok_or("the policy setDefaultQueue requires value")?;
                return Ok(Action::SetDefault(queue));
            }
            "defaultQueue" => {
                return Ok(Action::Place {
                    target: "%default".into(),
                    allows_creation: false,
                });
            }
            "custom" => self
                .custom_placement
                .clone()
                .ok_or("the policy custom requires customPlacement")?,
            "specified" => "%specified".into(),
            "user" => self.prepend_parent("%user"),
            "applicationName" => self.prepend_parent("%application"),
            "primaryGroup" => self.prepend_parent("%primary_group"),
            "secondaryGroup" => self.prepend_parent("%secondary_group"),
            "primaryGroupUser" => self.prepend_parent("%primary_group.%user"),
            "secondaryGroupUser" => self.prepend_parent("%secondary_group.%user"),
            policy => return Err(format!("unknown policy {:?}", truncate_for_message(policy))),
        };
        Ok(Action::Place {
            target,
            allows_creation,
        })
    }

    fn prepend_parent(&self, path: &str) -> String {
        match &self.parent_queue {
            Some(parent) => format!("{parent}.{path}"),
            None => path.into(),
        }
    }
}
