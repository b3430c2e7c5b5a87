//! The unfinished jobs that have a YARN application, by its id. Each Hadoop client polls its application several times
//! a second, so a snapshot has their records.

use std::sync::Arc;

use imbl::OrdMap;

use crate::job::Job;

/// Cheap to clone.
#[derive(Clone, Default)]
pub struct ApplicationIndex {
    jobs: OrdMap<Arc<str>, Arc<Job>>,
}

impl ApplicationIndex {
    pub fn get(&self, application_id: &str) -> Option<&Arc<Job>> {
        self.jobs.get(application_id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.jobs.values()
    }

    /// Replaces the record of `job`, or removes it if the job has finished. `old_job` is its previous record if that
    /// was active, whose application may differ.
    pub fn upsert_job(&mut self, old_job: Option<&Job>, job: &Arc<Job>) {
        if let Some(old_id) = old_job.and_then(Job::get_application_id)
            && Some(old_id) != job.get_application_id()
            && !self.has_other_job(old_id, job)
        {
            self.jobs.remove(old_id);
        }

        let Some(application_id) = job.get_application_id() else {
            return;
        };
        if self.has_other_job(application_id, job) {
            return;
        }
        if job.is_unfinished() {
            self.jobs.insert(application_id.into(), job.clone());
        } else {
            self.jobs.remove(application_id);
        }
    }

    /// An application can have the tags of several submitters' jobs.
    fn has_other_job(&self, application_id: &str, job: &Job) -> bool {
        self.get(application_id)
            .is_some_and(|indexed_job| indexed_job.id() != job.id())
    }
}
