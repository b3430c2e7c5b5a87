//! Collects errors and warnings about configuration files, so that the caller receives all of them in one result.
//!
//! The API's name for a diagnostic is [`Finding`].

use std::{fmt, mem};

use super::property::Property;
use crate::{
    error::truncate_for_message,
    pb::{Finding, Severity},
};

/// The maximum number of diagnostics of one severity that are listed.
const MAX_LISTED_PER_SEVERITY: usize = 1000;

#[derive(Default)]
pub struct Diagnostics {
    listed: Vec<Finding>,
    error_count: usize,
    warning_count: usize,
}

impl Diagnostics {
    /// Records an error, which rejects the configuration.
    pub fn add_error<'a>(
        &mut self,
        property: impl Into<Option<&'a Property>>,
        reason: &str,
        message: impl Into<String>,
    ) {
        self.push(build_diagnostic(
            Severity::Error,
            property.into(),
            reason,
            message.into(),
        ));
    }

    /// Records a warning: the configuration loads, but is probably not what the operator intended.
    pub fn add_warning<'a>(
        &mut self,
        property: impl Into<Option<&'a Property>>,
        reason: &str,
        message: impl Into<String>,
    ) {
        self.push(build_diagnostic(
            Severity::Warning,
            property.into(),
            reason,
            message.into(),
        ));
    }

    pub fn push(&mut self, diagnostic: Finding) {
        let count = if diagnostic.severity() == Severity::Error {
            &mut self.error_count
        } else {
            &mut self.warning_count
        };
        *count += 1;

        if *count <= MAX_LISTED_PER_SEVERITY {
            self.listed.push(diagnostic);
        }
    }

    pub fn has_errors(&self) -> bool {
        self.error_count > 0
    }

    pub fn warning_count(&self) -> usize {
        self.warning_count
    }

    /// Sorts errors first, then by file and line. A property that many queues inherit is listed once.
    pub fn into_sorted_list(mut self) -> Vec<Finding> {
        self.listed.sort_by(|left, right| {
            let by_severity = right.severity.cmp(&left.severity);
            by_severity.then_with(|| (&left.file, left.line).cmp(&(&right.file, right.line)))
        });
        self.listed.dedup();

        let omitted_count = self.error_count.saturating_sub(MAX_LISTED_PER_SEVERITY)
            + self.warning_count.saturating_sub(MAX_LISTED_PER_SEVERITY);
        if omitted_count > 0 {
            let message = format!("{omitted_count} more diagnostics are not listed");
            self.listed.push(build_diagnostic(
                Severity::Warning,
                None,
                "TOO_MANY_FINDINGS",
                message,
            ));
        }
        self.listed
    }

    /// Fails with every diagnostic, including the warnings, if there is an error.
    pub fn ensure_no_errors(&mut self) -> Result<(), Vec<Finding>> {
        if self.has_errors() {
            Err(mem::take(self).into_sorted_list())
        } else {
            Ok(())
        }
    }
}

fn build_diagnostic(
    severity: Severity,
    property: Option<&Property>,
    reason: &str,
    message: String,
) -> Finding {
    let mut diagnostic = Finding {
        severity: severity.into(),
        reason: reason.into(),
        message,
        ..Finding::default()
    };
    if let Some(property) = property {
        diagnostic.file = property.file.to_string();
        diagnostic.line = property.line;
        diagnostic.key = truncate_for_message(&property.key).into();
        diagnostic.value = truncate_for_message(&property.value).into();
    }
    diagnostic
}

/// Builds an error that has no associated property. `line` is 0 for the file as a whole.
pub fn build_file_error(
    file: &str,
    line: i32,
    reason: &str,
    message: impl Into<String>,
) -> Box<Finding> {
    Box::new(Finding {
        file: file.into(),
        line,
        ..build_diagnostic(Severity::Error, None, reason, message.into())
    })
}

/// One line, in a compiler's format: `file:line: error: key = "value": message [REASON]`.
impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.file.as_str(), self.line) {
            ("", _) => {}
            (file, 0) => write!(formatter, "{file}: ")?,
            (file, line) => write!(formatter, "{file}:{line}: ")?,
        }

        let severity = if self.severity() == Severity::Error {
            "error"
        } else {
            "warning"
        };
        write!(formatter, "{severity}: ")?;

        if !self.key.is_empty() {
            write!(
                formatter,
                "{} = {:?}: ",
                self.key.escape_debug(),
                self.value
            )?;
        }
        write!(formatter, "{} [{}]", self.message, self.reason)
    }
}
