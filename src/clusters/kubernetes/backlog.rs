//! Limits the started Jobs that have no pod yet.
//!
//! The Job controller's request rate is far below the API server's. A job that is pending in the gateway
//! instead can still be reordered, or assigned to another cluster.

use std::collections::HashSet;

use parking_lot::Mutex;

use crate::job::JobId;

pub struct Backlog {
    max_jobs: usize,
    job_ids: Mutex<HashSet<JobId>>,
}

impl Backlog {
    pub fn new(max_jobs: usize) -> Self {
        Self {
            max_jobs,
            job_ids: Mutex::default(),
        }
    }

    pub fn is_full(&self) -> bool {
        self.job_ids.lock().len() >= self.max_jobs
    }

    /// Whether [`Self::try_add_job`] would succeed.
    pub fn admits_job(&self, job_id: JobId) -> bool {
        !self.is_full() || self.job_ids.lock().contains(&job_id)
    }

    /// Adds a job that is about to be dispatched. Returns false if the backlog is full.
    pub fn try_add_job(&self, job_id: JobId) -> bool {
        let mut job_ids = self.job_ids.lock();
        if job_ids.len() < self.max_jobs {
            job_ids.insert(job_id);
        }
        job_ids.contains(&job_id)
    }

    /// Adds a job that has already been started, even above the limit.
    pub fn add_job(&self, job_id: JobId) {
        self.job_ids.lock().insert(job_id);
    }

    pub fn remove_job(&self, job_id: JobId) {
        self.job_ids.lock().remove(&job_id);
    }

    pub fn retain_jobs(&self, is_active: impl Fn(JobId) -> bool) {
        self.job_ids.lock().retain(|job_id| is_active(*job_id));
    }
}
