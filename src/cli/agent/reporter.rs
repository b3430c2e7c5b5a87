//! Sends the reports of all jobs in order. The reports that accumulate during one call form the next batch.

use std::{cell::RefCell, collections::VecDeque, convert::Infallible, time::Duration};

use prost::Message;
use tokio::sync::{Notify, oneshot};

use super::retry::retry_until_success;
use crate::{
    cli::{
        client::{Client, MAX_BATCH_ITEMS},
        output,
    },
    pb::{self, JobState},
};

/// A batch ends with the report that exceeds this size. The gateway accepts 16 MiB.
const MAX_BATCH_BYTES: usize = 2 << 20;

struct QueuedReport {
    report: pb::JobReport,
    result_sender: oneshot::Sender<pb::ReportResult>,
}

pub struct Reporter {
    client: Client,
    /// Has at most three reports for each job: its start, one renewal and its result.
    queue: RefCell<VecDeque<QueuedReport>>,
    report_added: Notify,
}

impl Reporter {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            queue: RefCell::default(),
            report_added: Notify::new(),
        }
    }

    /// The report is sent even if the returned receiver is dropped.
    pub fn enqueue_report(&self, report: pb::JobReport) -> oneshot::Receiver<pb::ReportResult> {
        let (result_sender, result_receiver) = oneshot::channel();
        self.queue.borrow_mut().push_back(QueuedReport {
            report,
            result_sender,
        });

        self.report_added.notify_one();
        result_receiver
    }

    /// Waits, with no timeout, until a gateway has responded to `report`.
    pub async fn send_report(&self, report: pb::JobReport) -> pb::ReportResult {
        self.enqueue_report(report).await.unwrap_or_default()
    }

    /// Reports are sent only while this future is polled.
    pub async fn deliver_reports(&self) -> Infallible {
        loop {
            let (reports, result_senders) = self.take_batch();
            if reports.is_empty() {
                self.report_added.notified().await;
                continue;
            }

            let request = pb::ReportJobsRequest { reports };
            let call = async || self.client.call_with_retry(&request, Duration::MAX).await;
            let response = retry_until_success("report on jobs", call).await;

            for (report, result) in request.reports.iter().zip(&response.results) {
                warn_if_result_is_rejected(report, result);
            }
            for (sender, result) in result_senders.into_iter().zip(response.results) {
                let _ = sender.send(result);
            }
        }
    }

    fn take_batch(&self) -> (Vec<pb::JobReport>, Vec<oneshot::Sender<pb::ReportResult>>) {
        let mut queue = self.queue.borrow_mut();
        let (mut reports, mut result_senders) = (Vec::new(), Vec::new());
        let mut byte_count = 0;

        while reports.len() < MAX_BATCH_ITEMS
            && byte_count < MAX_BATCH_BYTES
            && let Some(queued) = queue.pop_front()
        {
            byte_count += queued.report.encoded_len();
            reports.push(queued.report);
            result_senders.push(queued.result_sender);
        }
        (reports, result_senders)
    }
}

/// A rejected renewal is not printed, because it recurs until the job ends.
fn warn_if_result_is_rejected(report: &pb::JobReport, result: &pb::ReportResult) {
    let is_renewal = matches!(report.state(), JobState::Unspecified | JobState::Running);

    if let Some(rejection) = &result.refusal
        && !is_renewal
    {
        output::print_warning(&format!(
            "the gateway rejected the result of job {}: {}",
            report.job_id, rejection.message
        ));
    }
}
