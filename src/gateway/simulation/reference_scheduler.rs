//! A brute-force scheduler: it tests every pending job against every limit, and compares positions in
//! the scheduling order directly.

use std::{cell::RefCell, cmp::Reverse, collections::BTreeMap};

use super::{
    environment::USERS,
    model::{Model, ModelJob},
    reference_clusters::ReferenceCluster,
    reference_limits::{
        find_exceeded_maximum, find_job_limit, get_queue, is_allowed, is_eligible,
        is_within_user_limit, iter_ancestors,
    },
    reference_usage::ReferenceUsage,
};
use crate::{job::JobId, resources::Resources};

/// Whether a user counts as active in a queue.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Activity {
    Inactive,
    /// It depends on a cluster whose state may have changed during the step.
    Unknown,
    Active,
}

/// One for each of `USERS`.
type Activities = [Activity; USERS.len()];
type SortKey = (Reverse<i32>, JobId);

pub struct ReferenceScheduler<'a> {
    model: &'a Model,
    usage: ReferenceUsage<'a>,
    clusters: Vec<ReferenceCluster<'a>>,
    activities_by_queue: RefCell<BTreeMap<&'a str, Activities>>,
    /// By queue, user and partition.
    blocking_jobs: RefCell<BTreeMap<[&'a str; 3], Option<SortKey>>>,
}

impl<'a> ReferenceScheduler<'a> {
    pub fn new(model: &'a Model, usage: ReferenceUsage<'a>) -> Self {
        let ids = model.environment.clusters.keys();
        Self {
            model,
            clusters: ids
                .map(|id| ReferenceCluster::new(model, id, &usage))
                .collect(),
            usage,
            activities_by_queue: RefCell::default(),
            blocking_jobs: RefCell::default(),
        }
    }

    /// Describes the limit, other than the user limit, that blocks the job on `cluster`.
    pub fn find_blocker(&self, job: &ModelJob, cluster: &str) -> Option<String> {
        let cluster = self.clusters.iter().find(|other| other.id == cluster)?;
        if !cluster.fits_available_capacity(job) && !cluster.is_guaranteed(job, &self.usage) {
            return Some(format!("the capacity of {}", cluster.id));
        }
        if !cluster.passes_queue_limits(job, &self.usage) {
            return Some(format!("a queue limit of {}", cluster.id));
        }

        find_job_limit(self.model, job, &self.usage).or_else(|| {
            let path = find_exceeded_maximum(self.model, job, &self.usage)?;
            Some(format!("the maximum of {path}"))
        })
    }

    /// An inexpensive check that is true for every admissible job.
    pub fn may_have_capacity(&self, job: &ModelJob) -> bool {
        let mut clusters = self.clusters.iter();
        clusters.any(|cluster| cluster.may_have_capacity(job)) || self.model.is_observed(&job.queue)
    }

    /// Whether the job certainly passes every check now, and is not blocked by a starving job.
    pub fn is_admissible(&self, job: &'a ModelJob) -> bool {
        let is_observed = self.model.is_observed(&job.queue);
        let has_cluster = self.clusters.iter().any(|cluster| {
            (is_observed || cluster.may_have_capacity(job))
                && self.is_candidate(job, cluster)
                && (is_observed || self.find_blocker(job, cluster.id).is_none())
        });

        has_cluster
            && (is_observed
                || (!self.list_user_limit_results(job).contains(&false)
                    && self.get_activity(job) == Activity::Active
                    && !self.may_be_blocked_by_starving_job(job)))
    }

    /// Whether the job passes its user limit, for each possible set of active users.
    pub fn list_user_limit_results(&self, job: &'a ModelJob) -> Vec<bool> {
        let mut activities_by_queue = self.activities_by_queue.borrow_mut();
        let activities = *activities_by_queue
            .entry(&job.queue)
            .or_insert_with(|| self.compute_activities(&job.queue));
        self.evaluate_user_limit(job, activities)
    }

    /// Whether the job passes its user limit for any subset of the users who have a pending job.
    pub fn may_be_within_user_limit(&self, job: &ModelJob) -> bool {
        let activities = USERS.map(|user| match self.iter_user_jobs(&job.queue, user).next() {
            Some(_) => Activity::Unknown,
            None => Activity::Inactive,
        });
        self.evaluate_user_limit(job, activities).contains(&true)
    }

    /// Whether `job` must be assigned before `other`. The order of queues with equal usage ratios, and
    /// of different partitions, is not specified.
    pub fn must_precede(&self, job: &ModelJob, other: &ModelJob) -> bool {
        let partition = &job.record.requirements.partition;
        if *partition != other.record.requirements.partition {
            return false;
        }
        if job.queue == other.queue {
            return self.compute_leaf_key(job) < self.compute_leaf_key(other);
        }

        let [paths, other_paths] =
            [job, other].map(|job| iter_ancestors(&job.queue).collect::<Vec<_>>());
        let mut levels = paths.into_iter().rev().zip(other_paths.into_iter().rev());
        let (path, other_path) = levels.find(|(left, right)| left != right).unwrap();
        self.compute_queue_key(path, partition) < self.compute_queue_key(other_path, partition)
    }

    /// Whether the job could certainly be assigned to the cluster `id` if that had capacity.
    pub fn is_candidate_id(&self, job: &ModelJob, id: &str) -> bool {
        let mut clusters = self.clusters.iter();
        clusters.any(|cluster| cluster.id == id && self.is_candidate(job, cluster))
    }

    fn is_candidate(&self, job: &ModelJob, cluster: &ReferenceCluster) -> bool {
        let rejected_by = &job.record.requirements.rejected_by;
        self.model.reachable_clusters.contains(&cluster.id)
            && !job.record.is_gated()
            && cluster.has_partitions(job)
            && is_eligible(self.model, job, cluster.id)
            && !rejected_by.iter().any(|id| id == cluster.id)
    }

    fn iter_user_jobs(&self, queue: &str, user: &str) -> impl Iterator<Item = &'a ModelJob> {
        let jobs = self.model.iter_pending_jobs();
        jobs.filter(move |job| job.record.user == user && job.queue == queue)
    }

    fn compute_activities(&self, queue: &str) -> Activities {
        USERS.map(|user| {
            let mut activity = Activity::Inactive;
            for job in self.iter_user_jobs(queue, user) {
                activity = activity.max(self.get_activity(job));
                if activity == Activity::Active {
                    break;
                }
            }
            activity
        })
    }

    /// A job makes its user active if it would be assigned on an idle fleet, ignoring queue pauses.
    fn get_activity(&self, job: &ModelJob) -> Activity {
        let idle_fleet = ReferenceUsage::default();
        let rejected_by = &job.record.requirements.rejected_by;
        let mut clusters = self.clusters.iter().filter(|cluster| {
            cluster.fits_total_capacity(job)
                && is_allowed(self.model, job, cluster.id)
                && !rejected_by.iter().any(|id| id == cluster.id)
        });

        if job.record.is_gated()
            || clusters.clone().next().is_none()
            || find_exceeded_maximum(self.model, job, &idle_fleet).is_some()
            || !is_within_user_limit(self.model, job, &idle_fleet, &[])
        {
            Activity::Inactive
        } else if clusters.any(|cluster| self.model.reachable_clusters.contains(&cluster.id)) {
            Activity::Active
        } else {
            Activity::Unknown
        }
    }

    fn evaluate_user_limit(&self, job: &ModelJob, activities: Activities) -> Vec<bool> {
        let mut possible_sets: Vec<Vec<&str>> = vec![Vec::new()];
        for (user, activity) in USERS.into_iter().zip(activities) {
            let sets = possible_sets.iter();
            let sets_with_user: Vec<_> = sets.map(|users| [users, &[user][..]].concat()).collect();
            match activity {
                Activity::Inactive => {}
                Activity::Unknown => possible_sets.extend(sets_with_user),
                Activity::Active => possible_sets = sets_with_user,
            }
        }

        let sets = possible_sets.iter();
        sets.map(|users| is_within_user_limit(self.model, job, &self.usage, users))
            .collect()
    }

    /// A starving job that exceeds its user limit blocks that user's later jobs in its partition.
    fn may_be_blocked_by_starving_job(&self, job: &'a ModelJob) -> bool {
        let partition = &job.record.requirements.partition;
        let find_blocking_job = || {
            let mut own_jobs: Vec<_> = self
                .iter_user_jobs(&job.queue, &job.record.user)
                .filter(|other| other.record.requirements.partition == *partition)
                .filter(|other| self.model.may_be_starving(other))
                .collect();
            own_jobs.sort_by_key(|other| get_sort_key(other));

            let mut own_jobs = own_jobs.into_iter();
            own_jobs
                .find(|other| self.list_user_limit_results(other).contains(&false))
                .map(get_sort_key)
        };

        let mut blocking_jobs = self.blocking_jobs.borrow_mut();
        let blocking_job = blocking_jobs
            .entry([&job.queue, &job.record.user, partition])
            .or_insert_with(find_blocking_job);
        blocking_job.is_some_and(|blocking_job| blocking_job < get_sort_key(job))
    }

    fn compute_leaf_key(&self, job: &ModelJob) -> (Reverse<i32>, i64, JobId) {
        let mut user_usage = Resources::ZERO;
        if get_queue(self.model, &job.queue).queue.has_fair_ordering {
            let partition = &job.record.requirements.partition;
            user_usage = self
                .usage
                .get_user_usage(&job.queue, &job.record.user, partition);
        }
        (
            Reverse(job.record.priority),
            user_usage.memory_mb,
            job.record.id(),
        )
    }

    /// Whether the queue has no guarantee, and its usage relative to its guarantee or to the partition.
    fn compute_queue_key(&self, path: &str, partition: &str) -> (bool, f64) {
        let queue = get_queue(self.model, path);
        let capacity = queue.capacities.get_capacity(queue.queue, partition);
        let has_no_guarantee = capacity.min.memory_mb == 0;
        let denominator = if has_no_guarantee {
            queue.capacities.get_total(partition)
        } else {
            &capacity.min
        };

        let used = self.usage.get_allocated(path, partition);
        let calculator = self.model.environment.get_current_config().calculator();
        (
            has_no_guarantee,
            calculator.compute_dominant_share(&used, denominator),
        )
    }
}

fn get_sort_key(job: &ModelJob) -> SortKey {
    (Reverse(job.record.priority), job.record.id())
}
