//! The submitter's side of a lease: acquiring it, renewing it, and reporting the job's result.

use std::time::Duration;

use anyhow::{Context, bail};
use nix::sys::signal::Signal;
use tonic::Code;

use crate::{
    cli::{
        client::{self, Client},
        job_status,
        lease_holder::LeaseHolder,
        output,
    },
    pb::{self, JobState, lease_jobs_request::Target},
};

/// The first long poll is short, so that the reason for a pending job is printed promptly.
const FIRST_POLL_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_POLL_TIMEOUT: Duration = Duration::from_secs(15);
/// How long the report of a job's result is retried.
pub const REPORT_TIMEOUT: Duration = Duration::from_secs(5 * 60);

/// Formats the reason that is recorded for a job that is cancelled by `signal`.
pub fn format_stop_reason(signal: Signal) -> String {
    format!("the submitter received {signal}")
}

/// A request for the lease of one job.
pub struct LeaseRequest<'a> {
    client: &'a Client,
    job_id: &'a str,
    /// Every call has the same request id, so that it returns a lease that an earlier call acquired.
    request: pb::LeaseJobsRequest,
}

impl<'a> LeaseRequest<'a> {
    pub fn new(client: &'a Client, job_id: &'a str) -> Self {
        let request = pb::LeaseJobsRequest {
            target: Some(Target::JobId(job_id.into())),
            request_id: client::generate_request_id(),
            ..Default::default()
        };
        Self {
            client,
            job_id,
            request,
        }
    }

    /// Waits until the job is assigned, and retries with no timeout. Returns `None` if the job has finished, or
    /// another process has leased it.
    pub async fn wait_for_lease(&mut self) -> anyhow::Result<Option<pb::Lease>> {
        let mut poll_timeout = FIRST_POLL_TIMEOUT;
        let mut printed_reason = String::new();

        loop {
            // The long poll must return before the call times out.
            let wait = poll_timeout.min(self.client.connection.timeout / 2);
            self.request.wait = wait.try_into().ok();

            let mut response = match self
                .client
                .call_with_retry(&self.request, Duration::MAX)
                .await
            {
                Ok(response) => response,
                Err(error) if client::is_rejected_with(&error, Code::FailedPrecondition) => {
                    return Ok(None);
                }
                Err(error) => return Err(error),
            };
            if let Some(lease) = response.leases.pop() {
                return Ok(Some(lease));
            }

            if let Some(reason) = self.fetch_pending_reason().await
                && reason != printed_reason
            {
                output::print_note(&format!("job {} is queued: {reason}", self.job_id));
                printed_reason = reason;
            }
            poll_timeout = MAX_POLL_TIMEOUT;
        }
    }

    /// Cancels the job because of `signal`. This process must not be running the command.
    pub async fn cancel_job(self, signal: Signal) -> anyhow::Result<()> {
        let request = pb::CancelJobRequest {
            id: self.job_id.into(),
            reason: format_stop_reason(signal),
        };
        let job = self.client.call(&request).await?.job.unwrap_or_default();
        output::print_note(&job_status::format_status_line(&job));

        if !job_status::is_terminal(job.state()) {
            self.release_lease(signal).await?;
        }
        Ok(())
    }

    /// Stops waiting because of `signal`, without cancelling the job, for other processes with the same `--request-id`.
    pub async fn detach(self, signal: Signal) -> anyhow::Result<()> {
        let job_id = self.job_id;
        let had_lease = self.release_lease(signal).await?;

        if had_lease {
            output::print_note(&format!(
                "job {job_id} had just been leased to this process, and is cancelled"
            ));
        } else {
            output::print_note(&format!(
                "job {job_id} remains available to any other run with its request id; to cancel it: schedgate cancel {job_id}"
            ));
        }
        Ok(())
    }

    /// Returns `None` if the job is not pending, or the call fails.
    async fn fetch_pending_reason(&self) -> Option<String> {
        let request = pb::ExplainJobRequest {
            id: self.job_id.into(),
        };

        match self.client.call_with_retry(&request, Duration::ZERO).await {
            Ok(response) if response.state() == JobState::Queued => Some(response.summary),
            _ => None,
        }
    }

    /// Supersedes any long poll that is still in flight. If this process has acquired the lease, which no other can
    /// then acquire, it reports the job as cancelled and returns true.
    async fn release_lease(mut self, signal: Signal) -> anyhow::Result<bool> {
        self.request.wait = None;
        let result = self
            .client
            .call_with_retry(&self.request, Duration::ZERO)
            .await;
        let Some(lease) = result.unwrap_or_default().leases.pop() else {
            return Ok(false);
        };

        let report = pb::JobReport {
            message: format_stop_reason(signal),
            ..LeaseHolder::new(&lease).build_report(JobState::Cancelled)
        };
        report_result(self.client, report).await?;
        Ok(true)
    }
}

/// Renews the lease until the gateway requests a stop, and returns the reason.
pub async fn renew_until_stopped(client: &Client, holder: &LeaseHolder) -> String {
    // Only the first accepted report changes the state. Later ones only renew the lease.
    let mut state = JobState::Running;
    let mut has_warned = false;

    loop {
        match send_report(client, holder.build_report(state), Duration::MAX).await {
            Ok(result) if result.stop => return result.message,
            Ok(_) => {
                state = JobState::Unspecified;
                has_warned = false;
            }
            Err(error) if !has_warned => {
                has_warned = true;
                output::print_warning(&format!(
                    "the lease was not renewed, but the command continues: {error:#}"
                ));
            }
            Err(_) => {}
        }
        tokio::time::sleep(holder.renewal_interval()).await;
    }
}

/// Sends the `report` of a command's terminal state, and returns the job's state afterwards.
pub async fn report_result(client: &Client, report: pb::JobReport) -> anyhow::Result<JobState> {
    let job_id = report.job_id.clone();
    let result = send_report(client, report, REPORT_TIMEOUT)
        .await
        .with_context(|| format!("the result of job {job_id} was not reported"))?;
    Ok(result.state())
}

/// A rejected report is an error, unless its result requests a stop.
async fn send_report(
    client: &Client,
    report: pb::JobReport,
    timeout: Duration,
) -> anyhow::Result<pb::ReportResult> {
    let request = pb::ReportJobsRequest {
        reports: vec![report],
    };
    let mut response = client.call_with_retry(&request, timeout).await?;
    let result = response
        .results
        .pop()
        .context("the ReportJobs response has no result")?;

    if let Some(rejection) = &result.refusal
        && !result.stop
    {
        bail!("{}", rejection.message);
    }
    Ok(result)
}
