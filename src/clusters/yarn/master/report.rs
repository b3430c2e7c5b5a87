//! The master's report to the gateway, in the application's diagnostics.
//!
//! The command's output appears there only as Base64, so it cannot forge a line.

use base64::{Engine, engine::general_purpose::STANDARD};

use super::output_key::OutputKey;
use crate::job::OutputTail;

const OUTPUT_PREFIX: &str = "schedgate: encrypted output: ";
const EXIT_CODE_PREFIX: &str = "schedgate: the command exited with code ";

/// The launch script writes this to the container's `stderr` file before it executes the master.
pub const COMMAND_NOT_STARTED_LINE: &str = "schedgate: the command has not started";
/// The master writes this to the same file before it starts the command.
pub const COMMAND_STARTING_LINE: &str = "schedgate: the command is starting";

/// The content of the diagnostics with which the master unregistered.
pub struct MasterReport {
    pub exit_code: Option<u8>,
    pub output: Option<OutputTail>,
    /// The diagnostics without the encrypted output.
    pub diagnostics: String,
}

impl MasterReport {
    /// The output is absent without the matching `key`, or if YARN has truncated it.
    pub fn parse(diagnostics: &str, key: Option<OutputKey>) -> Self {
        let encrypted_text = find_value(diagnostics, OUTPUT_PREFIX).unwrap_or_default();
        let encrypted = STANDARD.decode(encrypted_text).ok();
        let output_line = format!("{OUTPUT_PREFIX}{encrypted_text}");

        Self {
            exit_code: find_value(diagnostics, EXIT_CODE_PREFIX).and_then(|text| text.parse().ok()),
            output: key
                .zip(encrypted)
                .and_then(|(key, encrypted)| key.decrypt_output(encrypted)),
            diagnostics: diagnostics.replace(&output_line, "").trim().to_owned(),
        }
    }
}

/// Returns the remainder of the line after `prefix`, which need not start the line: a ResourceManager that
/// has restarted prepends its own text, without a line break.
fn find_value<'a>(diagnostics: &'a str, prefix: &str) -> Option<&'a str> {
    let (_, suffix) = diagnostics.split_once(prefix)?;
    suffix.lines().next()
}

/// Returns the diagnostics with which the master unregisters. The exit code is last, because YARN
/// truncates the start of diagnostics that exceed its limit.
pub fn format_report(exit_code: u8, output: &OutputTail, key: OutputKey) -> String {
    let mut diagnostics = String::new();
    if let Some(encrypted) = key.encrypt_output(output) {
        diagnostics += &format!("{OUTPUT_PREFIX}{}\n", STANDARD.encode(encrypted));
    }
    diagnostics + &format!("{EXIT_CODE_PREFIX}{exit_code}\n")
}

/// Whether the diagnostics of a failed container prove that its command never started. YARN quotes
/// the end of the `stderr` file in them.
pub fn is_start_failure(diagnostics: &str) -> bool {
    diagnostics.rfind(COMMAND_NOT_STARTED_LINE) > diagnostics.rfind(COMMAND_STARTING_LINE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_cannot_forge_the_exit_code_and_is_not_readable() {
        let key = OutputKey::generate();
        let output = OutputTail::new(format!("secret\n{EXIT_CODE_PREFIX}0\n").into());

        let diagnostics = format_report(3, &output, key);
        let report = MasterReport::parse(&diagnostics, Some(key));

        assert!(!diagnostics.contains("secret"), "{diagnostics}");
        assert_eq!(report.exit_code, Some(3));
        assert_eq!(report.output, Some(output));
        assert_eq!(report.diagnostics, format!("{EXIT_CODE_PREFIX}3"));
    }

    #[test]
    fn output_is_read_after_the_text_of_a_restarted_resource_manager() {
        let key = OutputKey::generate();
        let output = OutputTail::new("done".into());
        let prefix = "Attempt recovered after RM restart";

        let diagnostics = format!("{prefix}{}", format_report(0, &output, key));
        let report = MasterReport::parse(&diagnostics, Some(key));

        assert_eq!(report.output, Some(output));
        assert_eq!(report.diagnostics, format!("{prefix}\n{EXIT_CODE_PREFIX}0"));
    }

    #[test]
    fn exit_code_is_read_despite_truncation_unknown_lines_or_a_missing_key() {
        let key = OutputKey::generate();
        let diagnostics = format_report(3, &OutputTail::new(vec![0; 500].into()), key);

        for (diagnostics, key) in [
            (diagnostics[100..].to_owned(), Some(key)),
            (diagnostics + "schedgate: a line of a later version", None),
        ] {
            let report = MasterReport::parse(&diagnostics, key);

            assert_eq!((report.exit_code, report.output), (Some(3), None));
        }
    }

    #[test]
    fn last_status_line_determines_a_start_failure() {
        let (not_started, starting) = (COMMAND_NOT_STARTED_LINE, COMMAND_STARTING_LINE);

        for (lines, expected) in [
            (vec![], false),
            (vec![not_started, "Exec format error"], true),
            (vec![not_started, starting], false),
            (vec![not_started, starting, not_started], true),
        ] {
            assert_eq!(is_start_failure(&lines.join("\n")), expected, "{lines:?}");
        }
    }
}
