//! Runs one leased job while it renews the lease and uploads the output, and builds the job's final report.

use std::{
    cell::Cell,
    convert::Infallible,
    time::{Duration, SystemTime},
};

use tokio::{
    select,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{
    lease_record::LeaseRecord,
    machine::{JobFailure, JobLaunch, Machine},
    output_tail::OutputTail,
    reporter::Reporter,
};
use crate::{
    cli::{job_status, lease_holder::LeaseHolder, output},
    pb::{self, EndReason, JobState},
};

/// Each upload is a write to the gateway's store, so a longer tail is uploaded less often.
const UPLOAD_BYTES_PER_SECOND: f64 = 8192.0;

pub struct LeasedJob<'a> {
    lease: &'a pb::Lease,
    holder: LeaseHolder,
    reporter: &'a Reporter,
    output: OutputTail,
    /// Cancelled when the agent stops all jobs.
    abort_token: &'a CancellationToken,
    /// Cancelled with `abort_token`, when the gateway requests a stop, or when an instance fails.
    stop_token: CancellationToken,
    has_started: Cell<bool>,
}

impl<'a> LeasedJob<'a> {
    pub fn new(
        lease: &'a pb::Lease,
        reporter: &'a Reporter,
        abort_token: &'a CancellationToken,
    ) -> Self {
        Self {
            lease,
            holder: LeaseHolder::new(lease),
            reporter,
            output: OutputTail::default(),
            abort_token,
            stop_token: abort_token.child_token(),
            has_started: Cell::new(false),
        }
    }

    /// Returns the final report, which the caller must send.
    pub async fn run_to_completion(self, machine: &Machine, record: &LeaseRecord) -> pb::JobReport {
        let launch = JobLaunch {
            lease: self.lease,
            record,
            output: &self.output,
            stop_token: &self.stop_token,
            on_start: &|| self.report_start(),
        };
        let result = select! {
            result = machine.run_job(&launch) => result,
            never = self.renew_lease() => match never {},
        };

        let mut report = match result {
            Ok(()) => pb::JobReport {
                exit_code: Some(0),
                ..self.holder.build_report(JobState::Succeeded)
            },
            Err(failure) => self.build_failure_report(failure),
        };
        self.output.copy_to_report(&mut report);
        print_result(&report);
        report
    }

    fn report_start(&self) {
        if !self.has_started.replace(true) {
            let report = self.holder.build_report(JobState::Running);
            self.reporter.enqueue_report(report);
            output::print_note(&format!("job {} has started", self.holder.job_id()));
        }
    }

    async fn renew_lease(&self) -> Infallible {
        let mut uploaded_byte_count = 0;
        let mut next_upload_time = Instant::now();

        loop {
            sleep_until_next_multiple(self.holder.renewal_interval()).await;
            let mut report = self.holder.build_report(if self.has_started.get() {
                JobState::Running
            } else {
                JobState::Unspecified
            });

            let byte_count = self.output.get_stream_byte_count();
            if byte_count > uploaded_byte_count && Instant::now() >= next_upload_time {
                self.output.copy_to_report(&mut report);
                uploaded_byte_count = byte_count;
                let delay_seconds = report.output.len() as f64 / UPLOAD_BYTES_PER_SECOND;
                next_upload_time = Instant::now() + Duration::from_secs_f64(delay_seconds);
            }

            if self.reporter.send_report(report).await.stop {
                self.stop_token.cancel();
            }
        }
    }

    fn build_failure_report(&self, failure: JobFailure) -> pb::JobReport {
        let report = match failure.end_reason {
            EndReason::Cancelled if self.abort_token.is_cancelled() => {
                build_node_failure_report(&self.holder, "the agent was shut down")
            }
            EndReason::Cancelled => self.holder.build_report(JobState::Cancelled),
            end_reason => pb::JobReport {
                end_reason: end_reason.into(),
                message: failure.diagnostics,
                ..self.holder.build_report(JobState::Failed)
            },
        };

        pb::JobReport {
            exit_code: failure.exit_code.map(i32::from),
            ..report
        }
    }
}

/// Builds the final report of a job that ended because its agent terminated.
pub fn build_node_failure_report(holder: &LeaseHolder, diagnostics: &str) -> pb::JobReport {
    pb::JobReport {
        end_reason: EndReason::NodeFailure.into(),
        message: diagnostics.into(),
        ..holder.build_report(JobState::Failed)
    }
}

/// Aligns the renewals of all jobs, so that they share one request.
async fn sleep_until_next_multiple(interval: Duration) {
    let unix_time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let phase_nanos = unix_time.as_nanos() % interval.as_nanos().max(1);
    sleep(interval - Duration::from_nanos(phase_nanos as u64)).await;
}

/// The diagnostics of a rejection are for the agent's operator. All others are private.
fn print_result(report: &pb::JobReport) {
    let job_id = &report.job_id;
    let line = match (report.state(), report.end_reason()) {
        (JobState::Succeeded, _) => format!("job {job_id} has succeeded"),
        (JobState::Cancelled, _) => format!("job {job_id} was stopped"),
        (_, EndReason::RejectedByCluster) => {
            format!("job {job_id} is rejected: {}", report.message)
        }
        (_, end_reason) => format!(
            "job {job_id} has failed ({})",
            job_status::format_end_reason(end_reason)
        ),
    };
    output::print_note(&line);
}
