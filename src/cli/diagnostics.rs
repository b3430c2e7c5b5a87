//! Prints the diagnostics of jobs and events: line by line, indented, and escaped for terminals.

use std::io;

use super::output;

/// Prints each line of `diagnostics`. The indentation prevents a line from imitating the command's own output.
pub fn print_lines(diagnostics: &str) -> io::Result<()> {
    for line in diagnostics.lines() {
        let escaped_line = output::escape_control_chars(&line.replace('\t', "    "));
        output::print_line(format!("  {escaped_line}"))?;
    }
    Ok(())
}

/// Prints a blank line, `heading` and `diagnostics`, unless `diagnostics` is empty.
pub fn print_section(heading: &str, diagnostics: &str) -> io::Result<()> {
    if diagnostics.is_empty() {
        return Ok(());
    }

    output::print_line(format!("\n{heading}:"))?;
    print_lines(diagnostics)
}
