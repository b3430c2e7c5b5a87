//! [`UsageFlusher`]: adds the accounted usage to the store's totals, periodically and on request, one slice in each cycle.

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{cycle::Cycle, replica::ReplicaState, timer::IntervalTimer};
use crate::{error::Result, scheduler::CHECKPOINT_INTERVAL, store::UsageFlush};

/// The reports that wait for a flush which starts after their request.
#[derive(Default)]
pub struct FlushRequests(Mutex<Vec<oneshot::Sender<()>>>);

impl FlushRequests {
    /// The receiver fails if the leader's term ends during the flush.
    pub fn add_request(&self) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        let mut senders = self.0.lock();
        senders.retain(|sender| !sender.is_closed());
        senders.push(sender);
        receiver
    }

    fn take_requests(&self) -> Vec<oneshot::Sender<()>> {
        std::mem::take(&mut self.0.lock())
    }
}

pub struct UsageFlusher {
    timer: IntervalTimer,
    flush: Option<UsageFlush>,
    /// The requests that `flush` completes.
    requests: Vec<oneshot::Sender<()>>,
}

impl UsageFlusher {
    pub fn new() -> Self {
        Self {
            timer: IntervalTimer::new(CHECKPOINT_INTERVAL, CHECKPOINT_INTERVAL),
            flush: None,
            requests: Vec::new(),
        }
    }

    /// Whether the last slice deferred work to the next cycle.
    pub fn has_backlog(&self) -> bool {
        self.flush.is_some()
    }

    /// Continues the flush in progress, or starts one if it is due or requested.
    pub fn run_slice(
        &mut self,
        replica: &mut ReplicaState,
        requests: &FlushRequests,
        cycle: Cycle,
    ) -> Result<()> {
        if let Some(flush) = self.flush.take() {
            let max_sums = cycle.budget.max_cost;
            self.flush = replica
                .store
                .flush_usage(&replica.leadership, flush, max_sums)?;
        }

        while self.flush.is_none() {
            for request in self.requests.drain(..) {
                request.send(()).ok();
            }
            self.requests = requests.take_requests();
            if self.requests.is_empty() && !self.timer.poll_expiry(replica.elapsed()) {
                break;
            }
            self.flush = replica.store.start_usage_flush()?;
        }
        Ok(())
    }
}
