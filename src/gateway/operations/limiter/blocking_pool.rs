//! Runs CPU-bound tasks off the threads that serve connections, fairly between callers.

use std::{
    num::NonZeroUsize,
    sync::{Arc, atomic::AtomicU64},
    thread,
    time::Instant,
};

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    caller_usage::{CallerUsage, LimitKind},
    concurrency_limit::ConcurrencyLimit,
};
use crate::error::{Error, Result};

/// The limit on the waiting and running tasks of [`BlockingPool::run_or_reject`].
const MAX_CALLS: usize = 128;

/// A kind of task. Each kind has its own queue.
#[derive(Clone, Copy, Debug)]
pub enum Workload {
    /// Calls with `assume`.
    Assumptions,
    /// The jobs of large requests.
    Parsing,
    /// Decompression and transcoding of large messages.
    Codecs,
    /// The text of `/metrics`.
    Metrics,
    /// Summaries and sorted lists, which read every queue.
    Scans,
}

/// The value of the `workload` label, in the order of [`Workload`]'s variants.
const WORKLOAD_LABELS: [&str; 5] = ["assumptions", "parsing", "codecs", "metrics", "scans"];

type WorkloadLabels = [(&'static str, &'static str); 1];

/// A pool for tasks that run for milliseconds or longer. It uses at most half of the cores, rounded up.
///
/// A task acquires a permit of its workload and then a thread, and both semaphores are FIFO. A
/// workload has only as many permits as there are threads, so its backlog cannot starve another
/// workload. Tasks are synchronous and never wait for the pool, so it cannot deadlock. A task whose
/// future is dropped while it waits is never started.
pub struct BlockingPool {
    call_limit: Arc<ConcurrencyLimit>,
    thread_permits: Arc<Semaphore>,
    thread_count: usize,
    workload_permits: [Arc<Semaphore>; WORKLOAD_LABELS.len()],
    /// Waiting and running tasks.
    task_counts: Family<WorkloadLabels, Gauge>,
    busy_seconds: Family<WorkloadLabels, Counter<f64, AtomicU64>>,
}

impl Default for BlockingPool {
    fn default() -> Self {
        let core_count = thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Self::new(core_count.div_ceil(2))
    }
}

impl BlockingPool {
    fn new(thread_count: usize) -> Self {
        Self {
            call_limit: ConcurrencyLimit::new(LimitKind::BlockingCalls, MAX_CALLS),
            thread_permits: Arc::new(Semaphore::new(thread_count)),
            thread_count,
            workload_permits: WORKLOAD_LABELS.map(|_| Arc::new(Semaphore::new(thread_count))),
            task_counts: Family::default(),
            busy_seconds: Family::default(),
        }
    }

    pub(super) fn call_limit(&self) -> &ConcurrencyLimit {
        &self.call_limit
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        registry.register(
            "blocking_pool_threads",
            "The limit on threads for CPU-bound tasks",
            ConstGauge::new(self.thread_count as i64),
        );
        registry.register(
            "blocking_pool_tasks",
            "CPU-bound tasks that are waiting or running",
            self.task_counts.clone(),
        );
        registry.register(
            "blocking_pool_busy_seconds",
            "Time spent in CPU-bound tasks",
            self.busy_seconds.clone(),
        );
    }

    /// Fails with `RESOURCE_EXHAUSTED` if the caller already has its share of [`MAX_CALLS`].
    pub async fn run_or_reject<T: Send + 'static>(
        &self,
        workload: Workload,
        usage: &Arc<CallerUsage>,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let _permit = self.call_limit.acquire_permit(usage.clone(), 1)?;
        self.run_queued(workload, task).await
    }

    /// Never rejects `task`, but queues only one task of each caller at a time.
    pub async fn run_one_per_caller<T: Send + 'static>(
        &self,
        workload: Workload,
        usage: &CallerUsage,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let _lock = usage.lock_blocking_task().await;
        self.run_queued(workload, task).await
    }

    /// Queues `task` without a limit, so its memory must be limited elsewhere.
    pub async fn run_queued<T: Send + 'static>(
        &self,
        workload: Workload,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let workload_index = workload as usize;
        let labels = [("workload", WORKLOAD_LABELS[workload_index])];
        let task_count_guard = TaskCountGuard::new(self.task_counts.get_or_create_owned(&labels));
        let busy_seconds = self.busy_seconds.get_or_create_owned(&labels);

        let workload_permit = acquire_permit(&self.workload_permits[workload_index]).await?;
        let thread_permit = acquire_permit(&self.thread_permits).await?;

        let handle = tokio::task::spawn_blocking(move || {
            let _guards = (task_count_guard, thread_permit, workload_permit);
            let start_time = Instant::now();
            let output = task();
            busy_seconds.inc_by(start_time.elapsed().as_secs_f64());
            output
        });
        handle
            .await
            .map_err(|error| Error::Internal(error.to_string()))
    }
}

async fn acquire_permit(semaphore: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit> {
    let permit = semaphore.clone().acquire_owned().await;
    permit.map_err(|error| Error::Internal(error.to_string()))
}

/// Counts one task in a gauge until it is dropped.
struct TaskCountGuard(Gauge);

impl TaskCountGuard {
    fn new(task_count: Gauge) -> Self {
        task_count.inc();
        Self(task_count)
    }
}

impl Drop for TaskCountGuard {
    fn drop(&mut self) {
        self.0.dec();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use futures_util::{FutureExt, future::join_all};

    use super::*;

    #[tokio::test]
    async fn workloads_share_one_thread_limit_without_starvation() {
        let pool = BlockingPool::new(1);
        let usage = Arc::default();
        let (unblock, blocked) = mpsc::channel();
        let (log, execution_order) = mpsc::channel();
        let build_task = |name: &'static str| {
            let log = log.clone();
            move || log.send(name).unwrap()
        };
        let get_task_count = |workload| {
            pool.task_counts
                .get_or_create(&[("workload", workload)])
                .get()
        };

        let first_task = build_task("first");
        let blocked_task = move || {
            blocked.recv().unwrap();
            first_task();
        };
        let mut tasks = vec![
            pool.run_or_reject(Workload::Assumptions, &usage, blocked_task)
                .boxed(),
            pool.run_or_reject(Workload::Assumptions, &usage, build_task("second"))
                .boxed(),
            pool.run_or_reject(Workload::Assumptions, &usage, build_task("third"))
                .boxed(),
            pool.run_queued(Workload::Codecs, build_task("codec"))
                .boxed(),
        ];
        for task in &mut tasks {
            assert!(task.now_or_never().is_none());
        }
        assert_eq!(["assumptions", "codecs"].map(get_task_count), [3, 1]);

        unblock.send(()).unwrap();
        assert!(join_all(tasks).await.iter().all(Result::is_ok));
        assert_eq!(
            Vec::from_iter(execution_order.try_iter()),
            ["first", "codec", "second", "third"]
        );
        assert_eq!(["assumptions", "codecs"].map(get_task_count), [0, 0]);
    }
}
