//! The pods of each job. A deleted pod is retained, because it has the only record of its exit code.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    ops::RangeInclusive,
    sync::Arc,
};

use super::job_pod::JobPod;
use crate::job::JobId;

/// The limit for one job. Spark replaces failed executors for as long as its application runs.
pub(super) const MAX_DELETED_PODS: usize = 2000;

#[derive(Default)]
pub(super) struct JobPods {
    /// The keys of one job are adjacent. The second component is a sequence number.
    existing: BTreeMap<JobPodKey, Arc<JobPod>>,
    /// In the order of deletion.
    deleted: HashMap<JobId, VecDeque<Arc<JobPod>>>,
    next_sequence_number: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct JobPodKey(JobId, u64);

impl JobPods {
    /// Stores `pod`, and returns its key. `previous_key` is that of its previous state, if any.
    pub fn insert_pod(&mut self, previous_key: Option<JobPodKey>, mut pod: JobPod) -> JobPodKey {
        if let Some(key) = previous_key {
            if key.0 == pod.job_id
                && let Some(stored) = self.existing.get_mut(&key)
            {
                pod.has_started |= stored.has_started;
                pod.has_terminated_before_deletion |= stored.has_terminated_before_deletion;
                *stored = Arc::new(pod);
                return key;
            }
            self.mark_deleted(key);
        }

        let key = JobPodKey(pod.job_id, self.next_sequence_number);
        self.next_sequence_number += 1;
        self.existing.insert(key, Arc::new(pod));
        key
    }

    pub fn mark_deleted(&mut self, key: JobPodKey) {
        let Some(mut pod) = self.existing.remove(&key) else {
            return;
        };
        Arc::make_mut(&mut pod).is_deleted = true;

        // The first failure and the latest deletions determine a job's outcome.
        let deleted_pods = self.deleted.entry(pod.job_id).or_default();
        if deleted_pods.len() >= MAX_DELETED_PODS {
            deleted_pods.remove(MAX_DELETED_PODS / 2);
        }
        deleted_pods.push_back(pod);
    }

    pub fn prune_deleted_pods(&mut self, is_active: impl Fn(JobId) -> bool) {
        self.deleted.retain(|job_id, _| is_active(*job_id));
    }

    /// Returns the deleted pods of the job, and then the others in the order of their first event.
    pub fn list_pods(&self, job_id: JobId) -> Vec<Arc<JobPod>> {
        let deleted_pods = self.deleted.get(&job_id).into_iter().flatten();
        let existing_pods = self.existing.range(get_key_range(job_id));
        deleted_pods
            .chain(existing_pods.map(|(_, pod)| pod))
            .cloned()
            .collect()
    }

    /// Iterates over the pods that are not deleted, in ascending order of job id.
    pub fn iter_existing_pods(&self) -> impl Iterator<Item = &JobPod> {
        self.existing.values().map(Arc::as_ref)
    }
}

fn get_key_range(job_id: JobId) -> RangeInclusive<JobPodKey> {
    JobPodKey(job_id, 0)..=JobPodKey(job_id, u64::MAX)
}
