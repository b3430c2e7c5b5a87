//! Writes results to standard output, and notes, warnings and errors to standard error.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
};

use clap::builder::styling::{AnsiColor, Style};
use serde::de::IgnoredAny;

use super::json::to_json;
use crate::text::{escape_control_chars, escape_non_c0_controls};

/// The value of `--output`.
#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum ReportFormat {
    #[default]
    Table,
    Json,
    Csv,
}

/// The formats that every command supports.
#[derive(Clone, Copy, PartialEq)]
pub enum OutputFormat {
    Table,
    Json,
}

impl From<ReportFormat> for OutputFormat {
    fn from(format: ReportFormat) -> Self {
        match format {
            ReportFormat::Table | ReportFormat::Csv => Self::Table,
            ReportFormat::Json => Self::Json,
        }
    }
}

/// Prints a line to standard output. Untrusted text must be escaped with [`escape_control_chars`], or be inside JSON.
///
/// C1 and bidirectional controls are escaped on a terminal, and in JSON, where escaping preserves the value. Other
/// redirected output, such as an exported XML file, is written unchanged.
pub fn print_line(text: impl Display) -> io::Result<()> {
    let text = text.to_string();
    let escaped_text = escape_non_c0_controls(&text);
    let mut stdout = io::stdout().lock();

    if escaped_text == text || stdout.is_terminal() || is_json(&text) {
        writeln!(stdout, "{escaped_text}")
    } else {
        writeln!(stdout, "{text}")
    }
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// Prints `message` as canonical proto JSON.
pub fn print_json<M: prost::Name>(message: &M) -> anyhow::Result<()> {
    let json = serde_json::to_string_pretty(&to_json(message)?)?;
    Ok(print_line(json)?)
}

/// Prints `response` as JSON or with `print_table`, as `format` selects.
pub fn print_response<M: prost::Name>(
    response: &M,
    format: OutputFormat,
    print_table: impl FnOnce(&M) -> io::Result<()>,
) -> anyhow::Result<()> {
    match format {
        OutputFormat::Json => print_json(response),
        OutputFormat::Table => Ok(print_table(response)?),
    }
}

/// Prints progress to standard error.
pub fn print_note(text: &str) {
    print_to_stderr(Style::new().dimmed(), "schedgate", text);
}

/// Prints a warning to standard error.
pub fn print_warning(text: &str) {
    print_to_stderr(AnsiColor::Yellow.on_default().bold(), "warning", text);
}

/// Prints an error, of one or more lines, to standard error.
pub fn print_error(text: &str) {
    print_to_stderr(AnsiColor::Red.on_default().bold(), "error", text);
}

fn print_to_stderr(label_style: Style, label: &str, text: &str) {
    let lines: Vec<_> = text.lines().map(escape_control_chars).collect();
    let indented_text = lines.join("\n  ");

    // A failure to write to standard error cannot be reported.
    let _ = writeln!(
        anstream::stderr(),
        "{label_style}{label}:{label_style:#} {indented_text}"
    );
}
