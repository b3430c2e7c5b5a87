//! Waits until every job of a set has finished, with a progress bar.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    process::ExitCode,
    time::Duration,
};

use indicatif::ProgressBar;
use tonic::Code;

use super::array::INDEX_LABEL;
use crate::{
    cli::{
        client::{self, Client, PaginatedRpc},
        job_events::JobEventStream,
        job_status, output,
    },
    pb::{self, JobState, submit_result::Outcome},
};

const MAX_PRINTED_FAILURES: usize = 10;

type Labels = BTreeMap<String, String>;

/// The latest state of a job, from a list or from an event.
struct JobStatus<'a> {
    id: &'a str,
    state: JobState,
    labels: Option<&'a Labels>,
    message: &'a str,
}

struct SetProgress {
    unfinished_ids: HashSet<String>,
    succeeded_count: usize,
    unsuccessful_count: usize,
    /// Describes the first [`MAX_PRINTED_FAILURES`] jobs that did not succeed.
    failure_lines: Vec<String>,
    bar: ProgressBar,
}

impl SetProgress {
    fn new(job_ids: HashSet<String>) -> Self {
        Self {
            bar: output::create_progress_bar(job_ids.len() as u64),
            unfinished_ids: job_ids,
            succeeded_count: 0,
            unsuccessful_count: 0,
            failure_lines: Vec::new(),
        }
    }

    /// Counts each job of the set once, when it is first observed in a terminal state.
    fn record_status(&mut self, status: &JobStatus) {
        if !job_status::is_terminal(status.state) || !self.unfinished_ids.remove(status.id) {
            return;
        }

        if status.state == JobState::Succeeded {
            self.succeeded_count += 1;
        } else {
            self.unsuccessful_count += 1;
            self.bar
                .set_message(format!("{} did not succeed", self.unsuccessful_count));
            if self.failure_lines.len() < MAX_PRINTED_FAILURES {
                self.failure_lines.push(format_failure(status));
            }
        }
        self.bar.inc(1);
    }

    /// The watch is established before the jobs are listed, so that no job's completion is missed between the two.
    async fn watch_jobs(&mut self, client: &Client, labels: &Labels) -> anyhow::Result<()> {
        let request = pb::WatchJobsRequest {
            labels: labels.clone(),
            ..Default::default()
        };
        let mut events = JobEventStream::new(client, request);
        events.receive_response().await?;

        visit_jobs(client, labels.clone(), |job| {
            self.record_status(&JobStatus {
                id: &job.id,
                state: job.state(),
                labels: job.definition.as_ref().map(|definition| &definition.labels),
                message: &job.message,
            });
        })
        .await?;

        while !self.unfinished_ids.is_empty() {
            for event in events.receive_response().await?.events {
                self.record_status(&JobStatus {
                    id: &event.job_id,
                    state: event.state(),
                    labels: Some(&event.labels),
                    message: &event.message,
                });
            }
        }
        Ok(())
    }

    fn print_summary(self) -> ExitCode {
        self.bar.finish_and_clear();
        let job_count = self.succeeded_count + self.unsuccessful_count;
        let summary = format!("{} of {job_count} jobs succeeded", self.succeeded_count);

        if self.unsuccessful_count == 0 {
            output::print_note(&summary);
            return ExitCode::SUCCESS;
        }

        let mut lines = vec![summary];
        let omitted_count = self.unsuccessful_count - self.failure_lines.len();
        lines.extend(self.failure_lines);
        if omitted_count > 0 {
            lines.push(format!("and {omitted_count} more"));
        }
        output::print_error(&lines.join("\n"));
        ExitCode::FAILURE
    }
}

fn format_failure(status: &JobStatus) -> String {
    let index = status.labels.and_then(|labels| labels.get(INDEX_LABEL));
    let index_text = index.map_or_else(String::new, |index| format!(" (index {index})"));
    let state = output::format_enum(status.state);

    format!("{}{index_text} {state}: {}", status.id, status.message)
}

/// Waits for `job_ids`, which all have `labels`, retrying with no timeout. Returns success only if all succeeded.
pub async fn wait_for_set(
    client: &Client,
    labels: Labels,
    job_ids: HashSet<String>,
) -> anyhow::Result<ExitCode> {
    let mut progress = SetProgress::new(job_ids);

    while let Err(error) = progress.watch_jobs(client, &labels).await {
        // After an expired cursor, a new list replaces the missed events.
        if !client::is_rejected_with(&error, Code::OutOfRange) {
            return Err(error);
        }
    }
    Ok(progress.print_summary())
}

/// Replaces each job in `results` with its current version. Like the results of `SubmitJobs`, it has no definition.
pub async fn refresh_results(
    client: &Client,
    labels: Labels,
    results: &mut [pb::SubmitResult],
) -> anyhow::Result<()> {
    let mut job_by_id = HashMap::new();
    for result in results {
        if let Some(Outcome::Job(job)) = &mut result.outcome {
            job_by_id.insert(job.id.clone(), job);
        }
    }

    visit_jobs(client, labels, |mut current_job| {
        if let Some(job) = job_by_id.get_mut(&current_job.id) {
            current_job.definition = None;
            **job = current_job;
        }
    })
    .await
}

/// Calls `visit` with each job that has `labels`, and retains only one page.
async fn visit_jobs(
    client: &Client,
    labels: Labels,
    mut visit: impl FnMut(pb::Job),
) -> anyhow::Result<()> {
    let first_request = pb::ListJobsRequest {
        labels,
        ..Default::default()
    };
    let mut next_request = Some(first_request.with_max_page_size());

    while let Some(request) = next_request {
        let page = client.call_with_retry(&request, Duration::MAX).await?;
        next_request = request.build_next_request(&page);
        for job in page.jobs {
            visit(job);
        }
    }
    Ok(())
}
