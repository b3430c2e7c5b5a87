//! Leases jobs and runs them until the agent drains, and delivers each job's result.

use std::time::Duration;

use futures_util::{StreamExt, future::join_all, stream};
use tokio::select;
use tokio_util::sync::CancellationToken;

use super::{
    job::LeasedJob,
    lease_record::{LeaseRecord, RecordDirectory},
    machine::Machine,
    reporter::Reporter,
    retry::retry_until_success,
};
use crate::{
    cli::{client::Client, output},
    pb,
};

const MAX_POLL_TIMEOUT: Duration = Duration::from_secs(15);

/// The response to one lease request.
struct LeaseBatch {
    record: LeaseRecord,
    leases: Vec<pb::Lease>,
}

pub struct LeaseLoop<'a> {
    pub client: &'a Client,
    pub machine: &'a Machine,
    pub reporter: &'a Reporter,
    pub records: &'a RecordDirectory,
    /// Cancelled to stop leasing.
    pub drain_token: &'a CancellationToken,
    /// Cancelled to stop the running jobs.
    pub abort_token: &'a CancellationToken,
}

impl LeaseLoop<'_> {
    /// Returns the number of results that no gateway has acknowledged.
    pub async fn run_until_drained(&self) -> usize {
        stream::unfold((), async |()| Some((self.lease_batch().await?, ())))
            .map(|batch| self.run_batch(batch))
            .buffer_unordered(usize::MAX)
            .fold(0, async |total, count| total + count)
            .await
    }

    /// Returns `None` once the agent drains.
    async fn lease_batch(&self) -> Option<LeaseBatch> {
        let create_record = retry_until_success("record a lease request", async || {
            self.records.create_record()
        });
        let record = self.drain_token.run_until_cancelled(create_record).await?;

        let poll = self.poll_for_leases(&record);
        if let Some(leases) = self.drain_token.run_until_cancelled(poll).await {
            return Some(LeaseBatch { record, leases });
        }

        // The cancelled call may have leased jobs. If this one fails, the record remains for the next agent.
        let request = record.build_recovery_request();
        let result = self.client.call_with_retry(&request, Duration::ZERO).await;
        Some(LeaseBatch {
            leases: result.ok()?.leases,
            record,
        })
    }

    /// Every call has the request id of `record`, so a retry returns the leases of a lost response.
    async fn poll_for_leases(&self, record: &LeaseRecord) -> Vec<pb::Lease> {
        // The long poll must return before the call times out.
        let wait = MAX_POLL_TIMEOUT.min(self.client.connection.timeout / 2);
        let request = record.build_lease_request(wait);

        loop {
            let call = async || self.client.call_with_retry(&request, Duration::MAX).await;
            let response = retry_until_success("lease jobs", call).await;
            if !response.leases.is_empty() {
                return response.leases;
            }
        }
    }

    /// Returns the number of unacknowledged results.
    async fn run_batch(&self, LeaseBatch { record, leases }: LeaseBatch) -> usize {
        let jobs = leases.into_iter().enumerate();
        let acknowledgements =
            join_all(jobs.map(|(index, lease)| self.run_job(&record, index, lease))).await;

        let unacknowledged_count = acknowledgements
            .into_iter()
            .filter(|is_acknowledged| !is_acknowledged)
            .count();
        if unacknowledged_count == 0 {
            record.remove_record();
        }
        unacknowledged_count
    }

    /// Returns whether a gateway has acknowledged the job's result.
    async fn run_job(&self, record: &LeaseRecord, lease_index: usize, lease: pb::Lease) -> bool {
        let report = LeasedJob::new(&lease, self.reporter, self.abort_token)
            .run_to_completion(self.machine, record)
            .await;
        if let Err(error) = record.save_report(lease_index, &report) {
            output::print_warning(&format!(
                "cannot save the result of job {} in the state directory: {error}",
                report.job_id
            ));
        }

        let shutdown_timeout = async {
            self.drain_token.cancelled().await;
            tokio::time::sleep(self.client.connection.timeout).await;
        };
        select! {
            _ = self.reporter.send_report(report) => {
                record.remove_report(lease_index);
                true
            }
            () = shutdown_timeout => false,
        }
    }
}
