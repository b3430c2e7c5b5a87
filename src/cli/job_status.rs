//! The one-line status of a job, which several commands print.

use super::output;
use crate::{
    job::strip_state_prefix,
    pb::{self, EndReason, JobState},
};

pub fn is_terminal(state: JobState) -> bool {
    matches!(
        state,
        JobState::Succeeded | JobState::Failed | JobState::Cancelled | JobState::Lost
    )
}

/// Formats `reason` for a table or a message, such as `out of memory`.
pub fn format_end_reason(reason: EndReason) -> String {
    if reason == EndReason::Unspecified {
        return String::new();
    }

    let name = reason.as_str_name().trim_start_matches("END_REASON_");
    name.replace('_', " ").to_lowercase()
}

/// Formats a line such as `job ID is running (root.etl on east)`, followed by the job's message.
pub fn format_status_line(job: &pb::Job) -> String {
    let verb = match job.state() {
        JobState::Succeeded | JobState::Failed => "has",
        _ => "is",
    };
    let state = if job.stopping {
        "being stopped".into()
    } else {
        output::format_enum(job.state()).to_lowercase()
    };
    let location = if job.cluster.is_empty() {
        job.queue.clone()
    } else {
        format!("{} on {}", job.queue, job.cluster)
    };

    let line = format!("job {} {verb} {state} ({location})", job.id);
    let message = strip_state_prefix(job);
    if message.is_empty() {
        line
    } else if job.state() == JobState::Queued {
        // The message of a pending job is a whole sentence.
        format!("{line}. {message}")
    } else {
        format!("{line}: {message}")
    }
}

/// Prints the job's status line and, below it, its diagnostics to standard error.
pub fn print_progress(job: &pb::Job) {
    output::print_note(&format!("{}\n{}", format_status_line(job), job.diagnostics));
}
