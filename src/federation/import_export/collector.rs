//! Accumulates the policies and violations of an import, and runs the checks common to both formats.

use std::collections::HashMap;

use crate::{
    error::{Error, Result, truncate_for_message},
    federation::{
        validation::{
            MAX_VIOLATIONS, validate_headroom_alpha, validate_queue_name, validate_weight,
        },
        weights::Weights,
    },
    pb::{self, Violation},
};

/// The output of a file parser. Each method takes the number of the line that its input is on.
#[derive(Default)]
pub struct PolicyCollector {
    policies: Vec<pb::Policy>,
    line_by_queue: HashMap<String, i32>,
    violations: Vec<Violation>,
}

impl PolicyCollector {
    pub fn add_policy(&mut self, line: i32, queue: &str, weights: pb::PolicyWeights) {
        let queue = queue.trim();
        if let Some(violation) = validate_queue_name("", queue) {
            self.add_violation(line, violation);
        }
        if weights.router.is_empty() {
            self.report_malformed(
                line,
                format!("{:?} has no router weights", truncate_for_message(queue)),
            );
        }
        if let Some(earlier_line) = self.line_by_queue.insert(queue.into(), line) {
            let message = format!(
                "{:?} already has a policy, on line {earlier_line}",
                truncate_for_message(queue)
            );
            self.report_malformed(line, message);
        }

        if self.violations.is_empty() {
            self.policies.push(pb::Policy {
                queue: queue.into(),
                weights: Some(weights),
                ..pb::Policy::default()
            });
        }
    }

    /// Parses and validates one entry, and inserts it into `weights`.
    pub fn insert_weight(
        &mut self,
        line: i32,
        weights: &mut Weights,
        cluster_id: &str,
        weight_text: &str,
    ) {
        let cluster_id = cluster_id.trim();
        let weight = self.parse_number(line, weight_text);
        if let Some(violation) = validate_weight("", cluster_id, weight) {
            self.add_violation(line, violation);
        }

        if weights.insert(cluster_id.into(), weight).is_some() {
            self.report_malformed(
                line,
                format!(
                    "{:?} has two weights in one list",
                    truncate_for_message(cluster_id)
                ),
            );
        }
    }

    pub fn parse_headroom_alpha(&mut self, line: i32, text: &str) -> f32 {
        let alpha = self.parse_number(line, text);
        if let Some(violation) = validate_headroom_alpha("", alpha) {
            self.add_violation(line, violation);
        }
        alpha
    }

    pub fn report_malformed(&mut self, line: i32, message: impl Into<String>) {
        self.add_violation(line, Violation::new("", "MALFORMED", message));
    }

    /// Returns the policies. Fails if there is a violation or no policy.
    pub fn into_policies(self) -> Result<Vec<pb::Policy>> {
        if !self.violations.is_empty() {
            return Err(Error::Invalid(self.violations));
        }
        if self.policies.is_empty() {
            return Err(Error::invalid(
                "file",
                "REQUIRED",
                "the file contains no policy",
            ));
        }
        Ok(self.policies)
    }

    pub fn into_violations(self) -> Vec<Violation> {
        self.violations
    }

    /// Reports invalid `text` and returns 0, a value that causes no further violation.
    fn parse_number(&mut self, line: i32, text: &str) -> f32 {
        let text = text.trim();
        if let Ok(number) = text.parse() {
            return number;
        }

        self.report_malformed(
            line,
            format!(
                "{:?} is not a number such as 0.75",
                truncate_for_message(text)
            ),
        );
        0.0
    }

    fn add_violation(&mut self, line: i32, violation: Violation) {
        if self.violations.len() < MAX_VIOLATIONS {
            self.violations.push(Violation {
                field: format!("line {line}"),
                ..violation
            });
        }
    }
}
