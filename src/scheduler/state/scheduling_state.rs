//! All data that a scheduling decision reads, with lookups that span its parts.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    applications::ApplicationIndex,
    cluster::Cluster,
    cluster_record::ClusterRecord,
    cluster_set::ClusterSet,
    job_counts::JobCounts,
    queue_set::{QueueRef, QueueSet},
    reservations::Reservations,
    starting_jobs::StartingJobs,
    usage::UsageTracker,
};
use crate::{
    error::{Error, Result},
    federation::PolicySet,
    queue_path::iter_ancestors,
    queues::{
        EffectiveCapacities, EnforcementMode, QueueConfig, QueueId, UserLimit, UserLimitInputs,
        UserLimitRule,
    },
    resources::Calculator,
    scheduler::{config::SchedulerConfig, queue_history::QueueHistory},
};

/// The writer changes its own copy, and readers receive a clone after each commit. Cheap to clone.
#[derive(Clone)]
pub struct SchedulingState {
    pub config: Arc<SchedulerConfig>,
    /// Change it with [`Self::set_queues`], which keeps `usage` consistent with it.
    pub queues: Arc<QueueSet>,
    /// Its latest revision is that of `queues`, except in a what-if state.
    pub queue_history: Arc<QueueHistory>,
    pub clusters: ClusterSet,
    pub policies: PolicySet,
    pub usage: UsageTracker,
    /// The reason for each pause, by full queue path. A pause covers the queue's descendants.
    pub pauses: Arc<BTreeMap<String, String>>,
    pub job_counts: JobCounts,
    pub starting_jobs: StartingJobs,
    pub applications: ApplicationIndex,
    pub reservations: Reservations,
    /// In a what-if state, the usage as Hadoop would sum it, by queue and partition.
    pub user_limit_overrides: Option<Arc<BTreeMap<(String, String), UserLimitInputs>>>,
    /// In a what-if state, queues may have usage that no cluster has.
    pub has_unplaced_usage: bool,
}

impl SchedulingState {
    /// A state with only the configured clusters and the built-in queue.
    pub fn new(config: Arc<SchedulerConfig>) -> Self {
        let mut clusters = ClusterSet::default();
        for configured in &config.clusters {
            let record = ClusterRecord::new(&configured.id, configured.kind);
            clusters.insert(Cluster::new(record, Some(configured), &config));
        }
        let queues = QueueSet::from_config(Arc::new(QueueConfig::builtin()), Vec::new(), &clusters);

        Self {
            config,
            queues: Arc::new(queues),
            queue_history: Arc::new(QueueHistory::from_active_files(0, Vec::new())),
            clusters,
            policies: PolicySet::default(),
            usage: UsageTracker::default(),
            pauses: Arc::default(),
            job_counts: JobCounts::default(),
            starting_jobs: StartingJobs::default(),
            applications: ApplicationIndex::default(),
            reservations: Reservations::default(),
            user_limit_overrides: None,
            has_unplaced_usage: false,
        }
    }

    /// Takes constant time if only the fleet's capacity differs.
    pub fn set_queues(&mut self, queues: QueueSet) {
        if !Arc::ptr_eq(self.queues.config(), queues.config()) {
            self.usage.update_all_leaves(&self.queues, &queues);
        }
        self.queues = Arc::new(queues);
    }

    /// Sets `queues`, which differ from the current ones only in the auto-created queues at `changed_paths`.
    pub fn set_auto_created_queues<'a>(
        &mut self,
        queues: Arc<QueueSet>,
        changed_paths: impl IntoIterator<Item = &'a str>,
    ) {
        for path in changed_paths {
            self.usage.update_leaf(path, &self.queues, &queues);
        }
        self.queues = queues;
    }

    pub fn get_calculator(&self) -> &Calculator {
        self.queues.config().calculator()
    }

    pub fn get_cluster(&self, id: &str) -> Result<&Cluster> {
        self.clusters
            .get(id)
            .ok_or_else(|| Error::not_found("cluster", id))
    }

    /// Resolves a full path or a short name. A draining queue resolves only by its full path.
    pub fn resolve_queue(&self, name: &str) -> Result<QueueRef<'_>> {
        match self.queues.config().find_queue(name) {
            Ok(queue) => Ok(QueueRef {
                queue,
                capacities: self.queues.capacities(),
            }),
            Err(error) if self.has_unfinished_jobs(name) => {
                self.queues.find_queue(name).ok_or(error)
            }
            Err(error) => Err(error),
        }
    }

    /// Like [`Self::resolve_queue`], but a parent queue is a violation of `field`.
    pub fn resolve_leaf(&self, field: &str, name: &str) -> Result<QueueRef<'_>> {
        let resolved = self.resolve_queue(name)?;
        if !resolved.queue.is_leaf {
            let message = format!("{} is a parent queue: name a leaf", resolved.queue.path);
            return Err(Error::invalid(field, "QUEUE_NOT_LEAF", message));
        }
        Ok(resolved)
    }

    /// The current queues, parents first, followed by the draining queues. With a `start_path`, the
    /// sequence begins at that queue, and is `None` if there is no such queue.
    pub fn iter_queues_from<'a>(
        &'a self,
        start_path: Option<&'a str>,
    ) -> Option<impl Iterator<Item = QueueRef<'a>>> {
        let config = self.queues.config();
        let start_id = match start_path {
            Some(path) => config
                .get_queue(path)
                .map_or(QueueId::MAX, |queue| queue.id),
            None => 0,
        };

        let current = iter_revision(self.queues.capacities(), start_id);
        let draining = self
            .queues
            .draining_revisions()
            .iter()
            .flat_map(|capacities| iter_revision(capacities, 0))
            .filter(|candidate| self.is_draining(*candidate));

        let mut remaining = current
            .chain(draining)
            .skip_while(move |candidate| {
                start_path.is_some_and(|path| path != &*candidate.queue.path)
            })
            .peekable();
        remaining.peek()?;
        Some(remaining)
    }

    /// Whether the limits of `queue` are only observed, and not enforced. The nearest queue at or above it that has a
    /// mode decides, and its property overrides its entry in `[queue_modes]`.
    pub fn is_observed(&self, queue: &str) -> bool {
        let queue_modes = &self.config.queue_modes;
        let queues = self.queues.config();
        if queue_modes.is_empty() && !queues.has_observed_queues() {
            return false;
        }

        let find_mode = |path| queues.get_own_mode(path).or(queue_modes.get(path).copied());
        iter_ancestors(queue).find_map(find_mode) == Some(EnforcementMode::Observe)
    }

    /// Whether [`Self::is_observed`] is true of any path.
    pub fn has_observed_queues(&self) -> bool {
        let is_effective = |(path, mode): (&String, &EnforcementMode)| {
            *mode == EnforcementMode::Observe && self.queues.config().get_own_mode(path).is_none()
        };
        self.queues.config().has_observed_queues()
            || self.config.queue_modes.iter().any(is_effective)
    }

    pub fn get_user_limit_rule(&self, queue: &str) -> UserLimitRule {
        let leaf = self.queues.find_leaf(queue);
        leaf.map_or_default(|leaf| leaf.queue.gateway.user_limit_rule)
    }

    /// The path and the reason of the nearest pause at or above `queue`.
    pub fn find_pause(&self, queue: &str) -> Option<(&String, &String)> {
        iter_ancestors(queue).find_map(|path| self.pauses.get_key_value(path))
    }

    pub fn get_user_limit_inputs(&self, queue: &str, partition: &str) -> UserLimitInputs {
        if let Some(overrides) = &self.user_limit_overrides
            && let Some(inputs) = overrides.get(&(queue.to_owned(), partition.to_owned()))
        {
            return inputs.clone();
        }
        self.usage
            .get_queue(queue)
            .get_user_limit_inputs(partition, &self.queues)
    }

    pub fn compute_user_limit(&self, leaf: QueueRef, partition: &str, user: &str) -> UserLimit {
        let inputs = self.get_user_limit_inputs(&leaf.queue.path, partition);
        leaf.capacities.compute_user_limit(
            leaf.queue,
            partition,
            leaf.queue.get_user_weight(user),
            &inputs,
        )
    }

    fn has_unfinished_jobs(&self, queue: &str) -> bool {
        self.usage.get_queue(queue).count_unfinished_jobs() > 0
    }

    /// Whether a queue of an earlier revision still has jobs, and no newer revision has its path.
    fn is_draining(&self, candidate: QueueRef) -> bool {
        let path = &candidate.queue.path;
        let is_newest = |newest: QueueRef| std::ptr::eq(newest.queue, candidate.queue);
        self.has_unfinished_jobs(path) && self.queues.find_queue(path).is_some_and(is_newest)
    }
}

fn iter_revision(
    capacities: &EffectiveCapacities,
    start_id: QueueId,
) -> impl Iterator<Item = QueueRef<'_>> {
    let queues = capacities.config().iter_queues_from(start_id);
    queues.map(move |queue| QueueRef { queue, capacities })
}
