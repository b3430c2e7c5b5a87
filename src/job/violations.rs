//! Collects the violations of a job definition.
//!
//! Field paths and messages are passed as `impl Display`, so nothing is formatted for a valid job.

use std::fmt::{self, Display};

use crate::{error::truncate_for_message, pb::Violation, text::escape_control_chars};

/// The start of each message about a definition that cannot be parsed. The text is Mantis's, and its
/// callers match on it.
pub(super) const MALFORMED_PREFIX: &str = "Malformed job definition.";
const MAX_VIOLATIONS: usize = 100;

/// A list of at most [`MAX_VIOLATIONS`] violations. Further violations are discarded.
#[derive(Default)]
pub(super) struct Violations(Vec<Violation>);

impl Violations {
    pub fn add(&mut self, field: impl Display, reason: &str, message: impl Display) {
        self.add_with_value(field, reason, message, "");
    }

    /// Adds a violation that includes the invalid `value`, which must not be secret.
    pub fn add_with_value(
        &mut self,
        field: impl Display,
        reason: &str,
        message: impl Display,
        value: impl Display,
    ) {
        self.add_with_limit(field, reason, message, value, "");
    }

    /// Adds a violation that includes the invalid `value` and the `limit` that it violates.
    #[cold]
    pub fn add_with_limit(
        &mut self,
        field: impl Display,
        reason: &str,
        message: impl Display,
        value: impl Display,
        limit: impl Display,
    ) {
        if self.is_full() {
            return;
        }

        self.0.push(Violation {
            value: escape_control_chars(truncate_for_message(&value.to_string())),
            limit: limit.to_string(),
            ..Violation::new(field.to_string(), reason, message.to_string())
        });
    }

    pub fn push(&mut self, violation: Violation) {
        if !self.is_full() {
            self.0.push(violation);
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether further violations would be discarded, so that validation can stop.
    pub fn is_full(&self) -> bool {
        self.len() >= MAX_VIOLATIONS
    }

    pub fn into_vec(self) -> Vec<Violation> {
        self.0
    }

    /// Checks the number of entries in a list or map. Returns whether it is valid.
    pub fn check_count(&mut self, field: impl Display, count: usize, max_count: usize) -> bool {
        if count <= max_count {
            return true;
        }

        let message =
            format_args!("the field has {count} entries, but at most {max_count} are allowed");
        self.add_with_limit(field, "TOO_MANY", message, count, max_count);
        false
    }

    /// Checks a size in bytes. Returns whether it is valid.
    pub fn check_size(&mut self, field: impl Display, byte_count: usize, max_bytes: usize) -> bool {
        if byte_count <= max_bytes {
            return true;
        }

        let message =
            format_args!("the value is {byte_count} bytes, but at most {max_bytes} are allowed");
        self.add_with_limit(field, "TOO_LONG", message, byte_count, max_bytes);
        false
    }

    /// Checks multi-line text. `text` may be secret, so the violation never includes it.
    pub fn check_multiline_text(&mut self, field: impl Display, text: &str, max_bytes: usize) {
        if !self.check_size(&field, text.len(), max_bytes) {
            return;
        }
        if text.contains('\0') {
            self.add(
                field,
                "CONTROL_CHARACTER",
                "the value must not contain a NUL character",
            );
        }
    }

    /// Checks a name or other single-line text. Returns whether it is valid.
    pub fn check_single_line(&mut self, field: impl Display, text: &str, max_bytes: usize) -> bool {
        if !self.check_size(&field, text.len(), max_bytes) {
            return false;
        }
        let Some(control_character) = text.chars().find(|character| character.is_control()) else {
            return true;
        };

        let code_point = u32::from(control_character);
        let message = format_args!(
            "the value must not contain a control character, but has U+{code_point:04X}"
        );
        self.add_with_value(field, "CONTROL_CHARACTER", message, text);
        false
    }
}

/// Returns a violation if `text` exceeds `max_bytes` or contains a control character.
pub fn validate_single_line(field: &str, text: &str, max_bytes: usize) -> Option<Violation> {
    let mut violations = Violations::default();
    violations.check_single_line(field, text, max_bytes);
    violations.into_vec().pop()
}

/// Lazily formats the path of a map entry, such as `job.labels["team"]`.
pub(super) fn format_entry_path<'a>(
    map_path: impl Display + 'a,
    key: &'a str,
) -> impl Display + 'a {
    fmt::from_fn(move |formatter| write!(formatter, "{map_path}[{:?}]", truncate_for_message(key)))
}
