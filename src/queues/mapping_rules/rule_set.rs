//! The ordered mapping rules of a configuration, indexed by user and by group.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{
    json, legacy,
    rule::{Action, Matcher, ParsedRule, RuleDefinition},
    target::validate_target,
};
use crate::{
    error::truncate_for_message,
    queues::{
        diagnostics::Diagnostics,
        global_config::APPLICATION_MAPPINGS_KEY,
        hierarchy::QueueHierarchy,
        properties::{PropertyView, split_list},
        property::{CAPACITY_SCHEDULER_PREFIX, Property},
    },
};

const USER_GROUP_MAPPINGS_KEY: &str = "yarn.scheduler.capacity.queue-mappings";
const JSON_RULES_KEY: &str = "yarn.scheduler.capacity.mapping-rule-json";

#[derive(Debug)]
pub struct MappingRule {
    pub definition: RuleDefinition,
    /// The rule's name in responses, such as `mapping rule 2 (u:bob:etl)`.
    pub name: String,
    /// The key of the property that defines the rule.
    property_key: &'static str,
}

#[derive(Debug, Default)]
pub struct MappingRules {
    rules: Vec<MappingRule>,
    /// Indexes into `rules`, so that the rules for other users and groups add no cost to a placement.
    by_user: HashMap<String, Vec<usize>>,
    by_group: HashMap<String, Vec<usize>>,
    /// The indexes of the rules that are not for one literal user or group.
    generic: Vec<usize>,
    override_enabled: bool,
}

impl MappingRules {
    pub fn from_properties(global: &PropertyView, diagnostics: &mut Diagnostics) -> Self {
        let scheduler = global.select_prefix(CAPACITY_SCHEDULER_PREFIX);
        let override_enabled = scheduler
            .get_bool("queue-mappings-override.enable", diagnostics)
            .unwrap_or(false);
        let mut rules = Self {
            override_enabled,
            ..Self::default()
        };

        let get_non_blank = |key| {
            global
                .get(key)
                .filter(|property| !property.value.trim().is_empty())
        };
        let user_group_mappings = get_non_blank(USER_GROUP_MAPPINGS_KEY);
        let application_mappings = get_non_blank(APPLICATION_MAPPINGS_KEY);
        let inline_json = global.get(JSON_RULES_KEY);
        let json_file = scheduler.get("mapping-rule-json-file");
        let format_property = scheduler.get("mapping-rule-format");

        match format_property.map_or("legacy", |property| property.value.trim()) {
            "legacy" => {
                if let Some(property) = user_group_mappings {
                    let results = split_list(&property.value).map(legacy::parse_user_group_rule);
                    rules.add_rules(USER_GROUP_MAPPINGS_KEY, property, results, diagnostics);
                }
                if let Some(property) = application_mappings {
                    let results = split_list(&property.value).map(legacy::parse_application_rule);
                    rules.add_rules(APPLICATION_MAPPINGS_KEY, property, results, diagnostics);
                }
                report_ignored_rules([inline_json, json_file], "json", diagnostics);
            }
            "json" => {
                if let Some(property) = inline_json {
                    rules.add_rules(
                        JSON_RULES_KEY,
                        property,
                        json::parse_rules(&property.value),
                        diagnostics,
                    );
                } else if json_file.is_some() {
                    let message = "a file that is sent in a request cannot reference another file: use mapping-rule-json";
                    diagnostics.add_error(json_file, "INCLUDE_NOT_ALLOWED", message);
                }
                report_ignored_rules(
                    [user_group_mappings, application_mappings],
                    "legacy",
                    diagnostics,
                );
            }
            _ => diagnostics.add_error(
                format_property,
                "BAD_VALUE",
                "the format must be legacy or json",
            ),
        }
        rules
    }

    /// Whether the rules also apply to jobs that specify a queue.
    pub fn is_override_enabled(&self) -> bool {
        self.override_enabled
    }

    /// Iterates in order over the rules, except those for another user or group.
    pub fn filter_for_user(
        &self,
        user: &str,
        groups: &[String],
    ) -> impl Iterator<Item = &MappingRule> {
        let specific = groups
            .iter()
            .filter_map(|group| self.by_group.get(group))
            .chain(self.by_user.get(user));
        let mut indexes: SmallVec<usize, 16> =
            specific.flatten().chain(&self.generic).copied().collect();
        indexes.sort_unstable();
        indexes.dedup();

        indexes.into_iter().map(|index| &self.rules[index])
    }

    /// Reports the rules whose target can never be a leaf.
    pub fn validate_targets(&self, hierarchy: &QueueHierarchy, diagnostics: &mut Diagnostics) {
        for rule in &self.rules {
            if let Action::Place { target, .. } = &rule.definition.action
                && let Err(message) = validate_target(&hierarchy.tree, target)
            {
                let property = hierarchy.properties.view_global().get(rule.property_key);
                diagnostics.add_error(
                    property,
                    "BAD_MAPPING_RULE",
                    format!("{}: {message}", rule.name),
                );
            }
        }
    }

    fn add_rules(
        &mut self,
        property_key: &'static str,
        property: &Property,
        results: impl IntoIterator<Item = Result<ParsedRule, String>>,
        diagnostics: &mut Diagnostics,
    ) {
        for result in results {
            match result {
                Ok(rule) => self.add_rule(property_key, rule),
                Err(message) => diagnostics.add_error(property, "BAD_MAPPING_RULE", message),
            }
        }
    }

    fn add_rule(&mut self, property_key: &'static str, rule: ParsedRule) {
        let index = self.rules.len();
        let indexes = match &rule.definition.matcher {
            Matcher::User(user) if !user.contains('%') => {
                self.by_user.entry(user.clone()).or_default()
            }
            Matcher::Group(group) if !group.contains('%') => {
                self.by_group.entry(group.clone()).or_default()
            }
            _ => &mut self.generic,
        };
        indexes.push(index);

        let name = format!(
            "mapping rule {} ({})",
            index + 1,
            truncate_for_message(&rule.summary)
        );
        self.rules.push(MappingRule {
            definition: rule.definition,
            name,
            property_key,
        });
    }
}

fn report_ignored_rules(
    properties: [Option<&Property>; 2],
    required_format: &str,
    diagnostics: &mut Diagnostics,
) {
    for property in properties.into_iter().flatten() {
        let message = format!("these rules apply only if mapping-rule-format is {required_format}");
        diagnostics.add_warning(property, "IGNORED_KEY", message);
    }
}
