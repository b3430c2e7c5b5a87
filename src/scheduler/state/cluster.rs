//! One cluster: its attributes, its partitions, and the filters that decide which jobs it accepts.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    cluster_queue_usage::ClusterQueueUsage,
    cluster_record::ClusterRecord,
    filter_reason::FilterReason,
    partition::{Partition, PartitionAmounts},
};
use crate::{
    job::{Job, JobRequirements, LaunchKind},
    pb::{ClusterKind, ClusterState},
    queue_path::iter_ancestors,
    resources::{Calculator, Resources, get_by_partition, is_same_partition},
    scheduler::{
        capabilities::{ClusterCapabilities, DispatchMode},
        cluster_report::{
            ClusterQueueLimits, EMR_MASTER_PARTITION, ExternalUsage, PartitionLimits,
        },
        config::{ConfiguredCluster, SchedulerConfig},
        max_pod_sizes::MaxPodSizes,
    },
};

/// The attributes that depend only on the record and the settings. They are shared, so that a
/// change in usage does not copy them.
#[derive(Debug)]
struct ClusterInfo {
    record: ClusterRecord,
    configured: Option<ConfiguredCluster>,
    kind: ClusterKind,
    capabilities: ClusterCapabilities,
    state: ClusterState,
    health: ClusterState,
    labels: BTreeMap<String, String>,
    queues: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub struct Cluster {
    info: Arc<ClusterInfo>,
    partitions: BTreeMap<String, Partition>,
    /// The sum of the unlabelled and the non-exclusive partitions, if there are any of the latter.
    unlabelled_pool: Option<Box<Partition>>,
    /// The number of the gateway's jobs that use quota on this cluster.
    job_count: i64,
    /// Empty unless the cluster has queue limits.
    queue_usage: ClusterQueueUsage,
}

impl Cluster {
    /// `configured` is the cluster's entry in the settings, if it has one.
    pub fn new(
        record: ClusterRecord,
        configured: Option<&ConfiguredCluster>,
        config: &SchedulerConfig,
    ) -> Self {
        let kind = configured.map_or(record.kind(), |configured| configured.kind);
        let capabilities = config.get_capabilities(kind);
        let partitions = build_partitions(&record, configured);

        // A lease cluster with a configured capacity needs no agent: submitters can use it.
        let is_pulled = capabilities.dispatch_mode == DispatchMode::Pull;
        let is_known = record.report.is_some() || (is_pulled && !partitions.is_empty());
        // A cluster that was removed from the settings has no driver.
        let is_deconfigured = configured.is_none() && !is_pulled && record.report_time_ms != 0;
        let health = if !is_known {
            ClusterState::Pending
        } else if record.unreachable_reason.is_some() || is_deconfigured {
            ClusterState::Unreachable
        } else {
            ClusterState::Active
        };
        let state = match record.cordon_reason {
            Some(_) => ClusterState::Cordoned,
            None => health,
        };

        let mut labels = BTreeMap::new();
        let mut queues = BTreeSet::new();
        if let Some(report) = &record.report {
            labels.clone_from(&report.labels);
            queues = report.queues.iter().cloned().collect();
        }
        if let Some(configured) = configured {
            labels.extend(configured.labels.clone());
        }

        let mut queue_usage = ClusterQueueUsage::default();
        if let Some(report) = &record.report
            && capabilities.has_queue_limits
        {
            queue_usage.add_external(&report.external_usage, 1);
        }

        let info = ClusterInfo {
            record,
            configured: configured.cloned(),
            kind,
            capabilities,
            state,
            health,
            labels,
            queues,
        };
        Self {
            info: Arc::new(info),
            unlabelled_pool: build_unlabelled_pool(&partitions),
            partitions,
            job_count: 0,
            queue_usage,
        }
    }

    pub fn id(&self) -> &str {
        &self.info.record.id
    }

    pub fn record(&self) -> &ClusterRecord {
        &self.info.record
    }

    pub fn configured(&self) -> Option<&ConfiguredCluster> {
        self.info.configured.as_ref()
    }

    pub fn kind(&self) -> ClusterKind {
        self.info.kind
    }

    pub fn capabilities(&self) -> &ClusterCapabilities {
        &self.info.capabilities
    }

    pub fn state(&self) -> ClusterState {
        self.info.state
    }

    /// The state apart from a cordon.
    pub fn health(&self) -> ClusterState {
        self.info.health
    }

    pub fn labels(&self) -> &BTreeMap<String, String> {
        &self.info.labels
    }

    /// The queues that the cluster reports. If there are none, it accepts every queue.
    pub fn queues(&self) -> &BTreeSet<String> {
        &self.info.queues
    }

    pub fn partitions(&self) -> &BTreeMap<String, Partition> {
        &self.partitions
    }

    pub fn job_count(&self) -> i64 {
        self.job_count
    }

    /// The nodes that work of the partition `name` may use.
    pub fn get_partition(&self, name: &str) -> Option<&Partition> {
        match &self.unlabelled_pool {
            Some(pool) if name.is_empty() => Some(pool),
            _ => get_by_partition(&self.partitions, name),
        }
    }

    /// Each name for which [`Self::get_partition`] has a result, with that result.
    pub fn iter_usable_partitions(&self) -> impl Iterator<Item = (&str, &Partition)> {
        let unlabelled = self.get_partition("").map(|partition| ("", partition));
        let labelled = self.partitions.iter().filter(|(name, _)| !name.is_empty());
        unlabelled
            .into_iter()
            .chain(labelled.map(|(name, partition)| (name.as_str(), partition)))
    }

    pub fn has_non_exclusive_partitions(&self) -> bool {
        self.unlabelled_pool.is_some()
    }

    pub fn is_non_exclusive(&self, name: &str) -> bool {
        self.has_non_exclusive_partitions()
            && get_by_partition(&self.partitions, name)
                .is_some_and(|partition| partition.is_non_exclusive)
    }

    /// Whether work in `partition` uses the nodes that [`Self::get_partition`] returns for `name`.
    pub fn uses_nodes_of(&self, partition: &str, name: &str) -> bool {
        is_same_partition(partition, name) || (name.is_empty() && self.is_non_exclusive(partition))
    }

    /// The part of `requests` that uses the nodes of [`Self::get_partition`].
    pub fn sum_amounts<'a>(
        &self,
        name: &str,
        requests: impl Iterator<Item = PartitionAmounts<'a>>,
    ) -> Resources {
        requests
            .filter(|request| self.uses_nodes_of(request.partition, name))
            .map(|request| request.amounts)
            .sum()
    }

    /// Whether the cluster's own calculator counts vcores; `None` if it reports none.
    pub fn get_reported_vcore_counting(&self) -> Option<bool> {
        self.info.record.report.as_ref()?.counts_vcores
    }

    /// Whether the vcores of the partition `name` limit its jobs. `calculator` is that of the queues.
    pub fn counts_vcores(&self, name: &str, calculator: &Calculator) -> bool {
        let has_vcores = |partition: &Partition| partition.peak_capacity.millicores > 0;
        self.get_reported_vcore_counting().unwrap_or_else(|| {
            calculator.counts_vcores()
                || (self.capabilities().enforces_vcores
                    && self.get_partition(name).is_some_and(has_vcores))
        })
    }

    /// Whether it has had no nodes for 24 hours, so that its maximum capacity is unknown.
    pub fn has_unknown_capacity(&self) -> bool {
        let mut partitions = self.partitions.values();
        partitions.all(|partition| partition.peak_capacity.is_zero())
    }

    pub fn get_pending_applications(&self) -> i64 {
        let report = self.info.record.report.as_ref();
        report.map_or(0, |report| report.pending_applications)
    }

    pub fn get_external_usage(&self) -> &[ExternalUsage] {
        let report = self.info.record.report.as_ref();
        report.map_or(&[], |report| &report.external_usage)
    }

    pub fn uses_short_queue_names(&self) -> bool {
        let report = self.info.record.report.as_ref();
        report.is_some_and(|report| report.uses_short_queue_names)
    }

    /// By queue; `None` unless the cluster runs pods.
    fn find_max_pod_sizes(&self) -> Option<&BTreeMap<String, MaxPodSizes>> {
        let sizes_by_queue = &self.info.record.report.as_ref()?.max_pod_sizes;
        (!sizes_by_queue.is_empty()).then_some(sizes_by_queue)
    }

    /// Whether [`Self::is_allowed`] depends on the job's queue.
    pub fn has_queue_filters(&self) -> bool {
        !self.queues().is_empty() || self.find_max_pod_sizes().is_some()
    }

    fn forbids_dispatch(&self) -> bool {
        let report = self.info.record.report.as_ref();
        report.is_some_and(|report| report.forbids_dispatch)
    }

    /// Whether all of the unlabelled capacity is on non-exclusive labels, where YARN starts no
    /// unlabelled ApplicationMaster.
    fn has_only_labelled_master_nodes(&self) -> bool {
        let has_nodes = |partition: &Partition| !partition.capacity.is_zero();

        self.has_queue_limits()
            && self.unlabelled_pool.as_deref().is_some_and(has_nodes)
            && !self.partitions.get("").is_some_and(has_nodes)
            && !self.is_non_exclusive(EMR_MASTER_PARTITION)
    }

    pub fn has_queue_limits(&self) -> bool {
        self.info.capabilities.has_queue_limits
    }

    pub fn queue_usage(&self) -> &ClusterQueueUsage {
        &self.queue_usage
    }

    /// The limits of the cluster's own queues, with their global paths.
    pub fn iter_queue_limits(&self) -> impl Iterator<Item = (&str, &ClusterQueueLimits)> {
        let reports = self.info.record.report.iter();
        reports
            .flat_map(|report| &report.queue_limits)
            .map(|(path, limits)| (path.as_str(), limits))
    }

    pub fn find_queue_limits(&self, path: &str) -> Option<&ClusterQueueLimits> {
        self.info.record.report.as_ref()?.queue_limits.get(path)
    }

    pub fn find_partition_limits(&self, leaf: &str, partition: &str) -> Option<&PartitionLimits> {
        get_by_partition(&self.find_queue_limits(leaf)?.partitions, partition)
    }

    /// Adds the usage of an active job. A `sign` of -1 subtracts it.
    pub(super) fn add_job(&mut self, job: &Job, sign: i64) {
        self.job_count += sign;
        for (name, usage) in job.iter_quota_usage() {
            let partition = self.partitions.entry(name.to_owned()).or_default();
            partition.allocated += &usage.multiply_by(sign);
        }

        if self.has_non_exclusive_partitions() {
            self.unlabelled_pool = build_unlabelled_pool(&self.partitions);
        }
        if self.has_queue_limits() {
            self.queue_usage.add_job(job, sign);
        }
    }

    /// Copies the job count and the allocations of the instance that this one replaces.
    pub(super) fn inherit_jobs(&mut self, previous: &Self) {
        self.job_count = previous.job_count;
        for (name, partition) in &previous.partitions {
            if !partition.allocated.is_zero() {
                self.partitions.entry(name.clone()).or_default().allocated =
                    partition.allocated.clone();
            }
        }
        self.unlabelled_pool = build_unlabelled_pool(&self.partitions);
    }

    /// Copies the sums of the instance that this one replaces, with this one's external usage.
    pub(super) fn inherit_queue_usage(&mut self, previous: &Self) {
        if !self.has_queue_limits() || !previous.has_queue_limits() {
            return;
        }
        let mut queue_usage = previous.queue_usage.clone();
        queue_usage.add_external(previous.get_external_usage(), -1);
        queue_usage.add_external(self.get_external_usage(), 1);
        self.queue_usage = queue_usage;
    }

    /// Checks that the job could run here at some time. Health and capacity are ignored.
    pub fn check_compatible(&self, job: &JobRequirements) -> Result<(), FilterReason> {
        if !job.pinned_cluster.is_empty() && job.pinned_cluster != self.id() {
            return Err(FilterReason::PinnedToOtherCluster);
        }
        if !self.info.capabilities.supports_launch(job.launch()) {
            return Err(FilterReason::UnsupportedLaunch(job.launch()));
        }
        self.check_rpc_access(job)?;
        if job
            .selector
            .iter()
            .any(|(name, value)| self.info.labels.get(name) != Some(value))
        {
            return Err(FilterReason::SelectorMismatch);
        }
        if job.shell_command_runtime_ms > 0
            && let Some(configured) = self.configured()
            && let Some(limit) = configured.max_command_runtime
            && job.shell_command_runtime_ms as u128 >= limit.as_millis()
        {
            return Err(FilterReason::CommandRuntimeTooLong);
        }
        if job.rejected_by.iter().any(|id| id == self.id()) {
            return Err(FilterReason::RejectedJob);
        }
        if !self.has_partitions(job) && !self.has_unknown_capacity() {
            return Err(FilterReason::PartitionMissing);
        }
        Ok(())
    }

    /// Checks that the cluster's settings allow dispatching the job to it, if that requires Hadoop RPC.
    pub fn check_rpc_access(&self, job: &JobRequirements) -> Result<(), FilterReason> {
        let needs_rpc = match job.launch() {
            LaunchKind::HadoopRpc => true,
            LaunchKind::Yarn => !job.master_container.custom.is_empty(),
            _ => false,
        };
        if !needs_rpc {
            return Ok(());
        }
        match self
            .configured()
            .filter(|settings| settings.uses_hadoop_rpc)
        {
            None => Err(FilterReason::RpcAddressesMissing),
            Some(settings) if settings.is_secure && job.has_unverified_user => {
                Err(FilterReason::UnverifiedUser)
            }
            Some(_) => Ok(()),
        }
    }

    /// Checks that the job can be assigned here now. Capacity is ignored.
    pub fn check_schedulable(
        &self,
        queue: &str,
        job: &JobRequirements,
    ) -> Result<(), FilterReason> {
        self.check_compatible(job)?;
        self.check_active()?;
        self.check_accepted(queue, job)
    }

    /// Whether [`Self::check_schedulable`] passes whenever the cluster is active.
    pub fn is_allowed(&self, queue: &str, job: &JobRequirements) -> bool {
        self.check_compatible(job).is_ok() && self.check_accepted(queue, job).is_ok()
    }

    fn has_partitions(&self, job: &JobRequirements) -> bool {
        let mut requests = job.iter_partition_requests();
        requests.all(|request| self.get_partition(request.partition).is_some())
    }

    fn check_accepted(&self, queue: &str, job: &JobRequirements) -> Result<(), FilterReason> {
        if !self.has_partitions(job) {
            return Err(FilterReason::PartitionMissing);
        }
        if self.forbids_dispatch() && !job.launch().is_submitter() {
            return Err(FilterReason::DispatchForbidden);
        }
        if job.get_first_stage_partition().is_empty() && self.has_only_labelled_master_nodes() {
            return Err(FilterReason::UnlabelledNodesMissing);
        }
        self.check_pod_sizes(queue, job)?;

        let queues = &self.info.queues;
        let creates_leaves = |parent: &str| queues.contains(&format!("{parent}.*"));
        if queues.is_empty()
            || queues.contains(queue)
            || iter_ancestors(queue).skip(1).any(creates_leaves)
        {
            Ok(())
        } else {
            Err(FilterReason::QueueMissing)
        }
    }

    fn check_pod_sizes(&self, queue: &str, job: &JobRequirements) -> Result<(), FilterReason> {
        let Some(sizes_by_queue) = self.find_max_pod_sizes() else {
            return Ok(());
        };
        let max_sizes = iter_ancestors(queue)
            .find_map(|path| sizes_by_queue.get(path))
            .ok_or(FilterReason::NamespaceMissing)?;

        if job.pod_sizes.iter().all(|pod| max_sizes.admits_pod(pod)) {
            Ok(())
        } else {
            Err(FilterReason::PodTooLarge)
        }
    }

    /// Checks that the cluster accepts any job now.
    pub fn check_active(&self) -> Result<(), FilterReason> {
        match self.state() {
            ClusterState::Active => Ok(()),
            ClusterState::Cordoned => Err(FilterReason::Cordoned),
            ClusterState::Unreachable => Err(FilterReason::Unreachable),
            ClusterState::Pending | ClusterState::Unspecified => Err(FilterReason::NotReported),
        }
    }

    /// Whether [`Self::is_allowed`] produces the same result on both clusters for every job.
    pub fn has_same_filters(&self, other: &Self) -> bool {
        self.kind() == other.kind()
            && self.has_unknown_capacity() == other.has_unknown_capacity()
            && self.has_non_exclusive_partitions() == other.has_non_exclusive_partitions()
            && self.has_only_labelled_master_nodes() == other.has_only_labelled_master_nodes()
            && self.labels() == other.labels()
            && self.queues() == other.queues()
            && self.find_max_pod_sizes() == other.find_max_pod_sizes()
            && self.forbids_dispatch() == other.forbids_dispatch()
            && self.partitions.keys().eq(other.partitions.keys())
    }
}

fn build_unlabelled_pool(partitions: &BTreeMap<String, Partition>) -> Option<Box<Partition>> {
    let mut pool = None;
    for partition in partitions
        .values()
        .filter(|partition| partition.is_non_exclusive)
    {
        pool.get_or_insert_with(|| Box::new(partitions.get("").cloned().unwrap_or_default()))
            .add_partition(partition);
    }
    pool
}

fn build_partitions(
    record: &ClusterRecord,
    configured: Option<&ConfiguredCluster>,
) -> BTreeMap<String, Partition> {
    let mut partitions = BTreeMap::<String, Partition>::new();

    for (name, capacity) in record
        .capacity_history
        .values()
        .flat_map(|peak| &peak.capacity)
    {
        let partition = partitions.entry(name.clone()).or_default();
        partition.peak_capacity = partition.peak_capacity.componentwise_max(capacity);
    }
    for (name, capacity) in record.report.iter().flat_map(|report| &report.capacity) {
        let partition = partitions.entry(name.clone()).or_default();
        partition.peak_capacity = partition.peak_capacity.componentwise_max(capacity);
        partition.capacity = capacity.clone();
    }
    for (name, capacity) in configured
        .iter()
        .flat_map(|configured| &configured.capacity)
    {
        let partition = partitions.entry(name.clone()).or_default();
        partition.peak_capacity = capacity.clone();
        partition.capacity = capacity.clone();
    }
    for usage in record
        .report
        .iter()
        .flat_map(|report| &report.external_usage)
    {
        partitions
            .entry(usage.partition.clone())
            .or_default()
            .external_usage += &usage.used;
    }

    let reported_names = record
        .report
        .iter()
        .flat_map(|report| &report.non_exclusive_partitions);
    let configured_names = configured
        .iter()
        .flat_map(|configured| &configured.non_exclusive_partitions);
    for name in reported_names.chain(configured_names) {
        if let Some(partition) = partitions.get_mut(name) {
            partition.is_non_exclusive = !name.is_empty();
        }
    }

    partitions
}
