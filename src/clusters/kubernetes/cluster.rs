//! The state that the polls and tasks of one run of the driver share.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{
    backlog::Backlog,
    client::ApiClient,
    driver_state::DriverState,
    inventory::{Inventory, InventorySettings, JobPod},
    job_cache::JobCache,
    job_view::JobView,
    kueue::KueueDetector,
    manifest::ManifestBuilder,
    observation::Observation,
    pod_failures::PodCreateFailures,
    pod_log::LogReader,
    settings::KubernetesSettings,
    timers::JobTimers,
};
use crate::{
    clock::get_unix_time_ms,
    clusters::{
        runtime::{AssignedJob, RuntimeHandle},
        settings::ClusterSettings,
    },
    job::JobId,
};

pub struct KubernetesCluster {
    pub runtime: Arc<RuntimeHandle>,
    pub settings: KubernetesSettings,
    pub client: Arc<ApiClient>,
    pub inventory: Inventory,
    pub job_cache: JobCache,
    pub manifest_builder: Arc<ManifestBuilder>,
    pub kueue_detector: KueueDetector,
    pub backlog: Backlog,
    pub create_failures: PodCreateFailures,
    pub log_reader: LogReader,
    /// By job id and assignment id.
    timers: Mutex<HashMap<(JobId, i64), JobTimers>>,
}

impl KubernetesCluster {
    pub fn new(
        runtime: Arc<RuntimeHandle>,
        settings: &ClusterSettings,
        manifest_builder: Arc<ManifestBuilder>,
    ) -> Self {
        let client = Arc::new(ApiClient::new(settings));
        let inventory_settings = build_inventory_settings(settings, &manifest_builder);

        Self {
            runtime,
            settings: settings.kubernetes.clone(),
            inventory: Inventory::new(client.clone(), inventory_settings),
            job_cache: JobCache::new(&client, settings),
            client,
            manifest_builder,
            kueue_detector: KueueDetector::new(&settings.kubernetes),
            backlog: Backlog::new(settings.kubernetes.get_max_jobs_without_pods()),
            create_failures: PodCreateFailures::default(),
            log_reader: LogReader::new(),
            timers: Mutex::default(),
        }
    }

    /// Returns the watch's view of the Job. That of a removed Job is usable only if it is final.
    pub fn find_usable_view(&self, state: &DriverState) -> Option<Arc<JobView>> {
        let cached = self.job_cache.find_job(&state.namespace, &state.uid)?;
        (!cached.is_removed || cached.view.is_finished()).then_some(cached.view)
    }

    /// Combines `view` with the cached pods and `FailedCreate` event of its Job.
    pub fn observe_job<'a>(
        &self,
        assigned: AssignedJob<'a>,
        state: &'a DriverState,
        view: Option<&'a JobView>,
    ) -> Observation<'a> {
        Observation {
            assigned,
            state,
            view,
            pods: self.list_pods(assigned.job.id(), state),
            create_failure: self
                .create_failures
                .find_message(&state.namespace, &state.uid),
            are_events_forbidden: self.create_failures.is_forbidden(&state.namespace),
            start_timeout: self.settings.get_start_timeout(),
        }
    }

    pub fn list_pods(&self, job_id: JobId, state: &DriverState) -> Vec<Arc<JobPod>> {
        let mut pods = self.inventory.list_job_pods(job_id);
        pods.retain(|pod| state.owns_pod(pod));
        pods
    }

    /// Whether less than `start_timeout` has passed since the job was assigned.
    pub fn is_within_start_timeout(&self, assigned: AssignedJob) -> bool {
        let elapsed_ms = get_unix_time_ms().saturating_sub(assigned.assignment.assign_time_ms);
        u128::try_from(elapsed_ms).unwrap_or(0) < self.settings.get_start_timeout().as_millis()
    }

    /// Runs `operation` under the lock of all timers.
    pub fn with_timers<T>(
        &self,
        assigned: AssignedJob,
        operation: impl FnOnce(&mut JobTimers) -> T,
    ) -> T {
        let key = (assigned.job.id(), assigned.assignment.id);
        operation(self.timers.lock().entry(key).or_default())
    }

    pub fn reset_timers(&self) {
        self.timers.lock().clear();
    }

    /// Drops the state of the jobs that no longer use quota on this cluster.
    pub fn prune_inactive_jobs(&self) {
        let is_active = |job_id| self.runtime.context.find_active_job(job_id).is_some();

        self.inventory.prune_deleted_pods(is_active);
        self.job_cache.prune_removed_jobs(is_active);
        self.backlog.retain_jobs(is_active);
        self.timers
            .lock()
            .retain(|(job_id, _), _| is_active(*job_id));
    }
}

pub fn build_inventory_settings(
    settings: &ClusterSettings,
    manifest_builder: &ManifestBuilder,
) -> InventorySettings {
    let kubernetes = &settings.kubernetes;
    let partitions = kubernetes.partition_labels.iter().map(|(name, label)| {
        let node_labels = BTreeMap::from([(label.key.clone(), label.value.clone())]);
        (name.clone(), node_labels)
    });
    let mut largest_nodes = kubernetes.largest_nodes.clone();
    if let Some(largest_node) = &kubernetes.largest_node {
        largest_nodes.insert(String::new(), largest_node.clone());
    }

    InventorySettings {
        namespaces: kubernetes.namespaces.clone(),
        placements: manifest_builder.list_placements(),
        partitions: partitions.collect(),
        largest_nodes,
        request_timeout: settings.request_timeout,
    }
}
