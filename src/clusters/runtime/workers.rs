//! Runs the tasks of the work queue.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use tokio::{
    sync::{Semaphore, mpsc::UnboundedReceiver},
    task::JoinSet,
};

use super::{
    assigned_job::AssignedJob,
    controller_trait::Controller,
    error::{DriverError, ErrorKind},
    handle::RuntimeHandle,
    work_queue::{AssignmentKey, WorkItem},
};
use crate::job::Job;

/// Each loop owns the tasks that it spawns, so dropping the loop aborts them.
pub struct Workers<C> {
    runtime: Arc<RuntimeHandle>,
    controller: Arc<C>,
}

impl<C: Controller> Workers<C> {
    pub fn new(runtime: Arc<RuntimeHandle>, controller: Arc<C>) -> Arc<Self> {
        Arc::new(Self {
            runtime,
            controller,
        })
    }

    /// Starts the tasks of undispatched jobs in queue order, within the controller's concurrency
    /// limit. None starts during a delay of the dispatch backoff.
    pub async fn run_dispatch_loop(self: &Arc<Self>, mut receiver: UnboundedReceiver<WorkItem>) {
        let permits = Arc::new(Semaphore::new(C::LIMITS.max_concurrent_dispatches));
        let mut tasks = JoinSet::new();

        while let Some(WorkItem { key, .. }) = receiver.recv().await {
            let permit = permits
                .clone()
                .acquire_owned()
                .await
                .expect("the semaphore is never closed");
            self.runtime.dispatch_backoff.wait_for_delay().await;

            // The job may have been cancelled or requeued while it waited.
            let Some(job) = self.find_dispatchable_job(key) else {
                self.runtime.work_queue.finish_task(key, &Ok(()));
                continue;
            };

            remove_finished_tasks(&mut tasks);
            let workers = self.clone();
            tasks.spawn(async move {
                workers.run_task(key, &job).await;
                drop(permit);
            });
        }
    }

    /// Starts the task of each dispatched job immediately.
    pub async fn run_reconcile_loop(self: &Arc<Self>, mut receiver: UnboundedReceiver<WorkItem>) {
        let mut tasks = JoinSet::new();

        while let Some(item) = receiver.recv().await {
            remove_finished_tasks(&mut tasks);
            let workers = self.clone();
            tasks.spawn(async move { workers.run_task(item.key, &item.job).await });
        }
    }

    /// Returns the committed job, if it still has the assignment `key` and still needs a dispatch.
    fn find_dispatchable_job(&self, key: AssignmentKey) -> Option<Arc<Job>> {
        let job = self.runtime.context.find_active_job(key.job_id)?;
        let assigned = AssignedJob::from_job(&job)?;

        let is_dispatchable = assigned.assignment.id == key.assignment_id
            && !assigned.assignment.dispatched
            && self.controller.needs_reconcile(assigned);
        is_dispatchable.then_some(job)
    }

    async fn run_task(&self, key: AssignmentKey, job: &Job) {
        let task = async {
            match AssignedJob::from_job(job) {
                Some(assigned) => self.controller.reconcile_job(assigned).await,
                None => Ok(()),
            }
        };

        // The next task starts from the stored job, so it depends on no state that a panic can corrupt.
        let result = match AssertUnwindSafe(task).catch_unwind().await {
            Ok(result) => result,
            Err(_) => Err(DriverError::new(
                ErrorKind::Indeterminate,
                "the task panicked",
            )),
        };
        self.runtime.work_queue.finish_task(key, &result);

        // While the cluster is unreachable, the poll loop logs that once for all jobs.
        if let Err(error) = result
            && self.controller.is_reachable()
        {
            tracing::warn!(
                cluster = self.runtime.cluster_id, job = %key.job_id, %error,
                "a request for a job failed, and will be repeated"
            );
        }
    }
}

fn remove_finished_tasks(tasks: &mut JoinSet<()>) {
    while tasks.try_join_next().is_some() {}
}
