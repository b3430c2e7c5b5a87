//! `schedgate logs`: prints the tail of a job's output.

use std::io::{self, IsTerminal, Write};

use super::{
    client::Client,
    job_status,
    output::{self, OutputFormat},
};
use crate::pb;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  schedgate logs 1mkz3x0a40000
  schedgate logs 1mkz3x0a40000 --attempt 1")]
pub struct Args {
    /// The job's id
    id: String,
    /// The attempt, from 1 [default: the current or last one]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    attempt: Option<i32>,
}

pub async fn run(client: &Client, args: Args, format: OutputFormat) -> anyhow::Result<()> {
    let request = pb::GetJobOutputRequest {
        id: args.id,
        attempt: args.attempt.unwrap_or_default(),
    };
    let response = client.call(&request).await?;

    if response.output.is_empty() && format == OutputFormat::Table {
        explain_empty_output(client, request.id, response.attempt).await;
    }
    output::print_response(&response, format, print_output)
}

/// Prints the job's status, which has the cause if its command did not start.
async fn explain_empty_output(client: &Client, job_id: String, attempt: i32) {
    let mut note = format!("attempt {attempt} of job {job_id} has no output");
    if attempt > 1 {
        note += &format!(": --attempt {} selects the previous one", attempt - 1);
    }
    output::print_note(&note);

    let response = client.call(&pb::GetJobRequest { id: job_id }).await;
    if let Some(job) = response.ok().and_then(|response| response.job) {
        job_status::print_progress(&job);
    }
}

/// Writes the output unchanged to a file or a pipe, and with its control characters escaped to a terminal.
pub fn print_output(response: &pb::GetJobOutputResponse) -> io::Result<()> {
    if response.truncated {
        output::print_note("the start of the output is omitted");
    }

    let mut stdout = io::stdout().lock();
    if stdout.is_terminal() {
        stdout.write_all(escape_for_terminal(&response.output).as_bytes())?;
    } else {
        stdout.write_all(&response.output)?;
    }
    stdout.flush()?;

    print_log_url(&response.log_url);
    Ok(())
}

pub fn print_log_url(log_url: &str) {
    if !log_url.is_empty() {
        output::print_note(&format!("the whole log is at {log_url}"));
    }
}

/// Preserves only line breaks and tabs.
fn escape_for_terminal(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for line in String::from_utf8_lossy(bytes).lines() {
        let fields: Vec<_> = line.split('\t').map(output::escape_control_chars).collect();
        text += &fields.join("\t");
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_except_line_breaks_and_tabs_are_escaped() {
        let text = escape_for_terminal(b"a\tb\r\n\x1b[2J\r\xff");

        assert_eq!(text, "a\tb\n\\u{1b}[2J\\r\u{fffd}\n");
    }
}
