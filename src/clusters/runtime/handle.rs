//! The parts of the runtime that a controller uses.

use std::{sync::Arc, time::Duration};

use super::{
    context::DriverContext, dispatch_backoff::DispatchBackoff, error::DriverResult,
    work_queue::WorkQueue,
};
use crate::job::{Job, JobUpdate};

/// The state that the runtime and the controller share during one run of a driver.
pub struct RuntimeHandle {
    pub cluster_id: String,
    pub poll_interval: Duration,
    pub context: Arc<dyn DriverContext>,
    pub work_queue: WorkQueue,
    pub dispatch_backoff: DispatchBackoff,
}

impl RuntimeHandle {
    /// Commits `update`. Returns the updated job, or `None` if the scheduler ignored the update.
    pub async fn update_job(&self, update: JobUpdate) -> DriverResult<Option<Arc<Job>>> {
        let mut updated_jobs = self.context.update_jobs(vec![update]).await?;
        Ok(updated_jobs.pop().flatten())
    }
}
