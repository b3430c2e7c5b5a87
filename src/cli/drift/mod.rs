//! Reports drift between the queue files and the clusters, for `check --live`. Entry point: [`find_drift`].

mod cluster_settings;
mod kubernetes;
mod queue_settings;

use std::collections::{BTreeSet, HashMap};

use cluster_settings::list_setting_warnings;
use queue_settings::{list_acl_differences, list_differences};

use super::discovery::{DiscoveredFleet, is_running_leaf};
use crate::{
    clusters::{QueueMapping, yarn::ClusterDescription},
    pb::{self, Severity},
    queue_path,
    queues::QueueConfig,
};

/// Compares each cluster with `config`, whose queues are `configured_queues`. A diagnostic's `file` is the cluster's id.
pub fn find_drift(
    fleet: &DiscoveredFleet,
    config: &QueueConfig,
    configured_queues: &[pb::Queue],
) -> Vec<pb::Finding> {
    let mut diagnostics = Vec::new();
    // The leaves that no cluster accepts jobs for. A cluster whose queues are unknown may have any of them.
    let mut unserved_paths: BTreeSet<&str> = configured_queues
        .iter()
        .filter(|queue| is_running_leaf(queue))
        .map(|queue| queue.path.as_str())
        .collect();

    for cluster in fleet.yarn_clusters() {
        let cluster_id = &cluster.settings.id;
        let queue_names = QueueMapping::new(&cluster.settings.queue_names);
        let checker = match (&cluster.description, &queue_names) {
            (Ok(description), Ok(queue_names)) => {
                ClusterChecker::new(cluster_id, description, queue_names)
            }
            (Err(error), _) | (_, Err(error)) => {
                diagnostics.push(build_query_error(cluster_id, error));
                unserved_paths.clear();
                continue;
            }
        };

        if let Some(failure) = &checker.description.rpc_failure {
            diagnostics.push(build_error(cluster_id, "RPC_UNREACHABLE", failure.clone()));
        }
        for warning in list_setting_warnings(&cluster.settings, checker.description, config) {
            diagnostics.push(checker.build_warning(warning.reason, warning.message));
        }
        if let Some(warning) = checker.check_scheduler_type() {
            diagnostics.push(warning);
            unserved_paths.clear();
            continue;
        }

        diagnostics.extend(checker.find_unconfigured_queues(config));
        for queue in configured_queues {
            diagnostics.extend(checker.check_queue(queue, config));
            if checker.accepts_jobs(&queue.path) {
                unserved_paths.remove(queue.path.as_str());
            }
        }
    }

    for cluster in fleet.kubernetes_clusters() {
        let settings = &cluster.settings;
        match &cluster.description {
            Ok(description) => {
                diagnostics.extend(kubernetes::list_diagnostics(settings, description, config));
            }
            Err(error) => diagnostics.push(build_query_error(&settings.id, error)),
        }
        unserved_paths.retain(|path| settings.kubernetes.find_namespace(path).is_none());
    }

    for path in unserved_paths {
        let message = format!("{path}: no YARN or Kubernetes cluster accepts jobs for this queue");
        diagnostics.push(build_error("", "QUEUE_ON_NO_CLUSTER", message));
    }
    diagnostics
}

fn build_error(cluster_id: &str, reason: &str, message: String) -> pb::Finding {
    pb::Finding {
        severity: Severity::Error.into(),
        file: cluster_id.into(),
        reason: reason.into(),
        message,
        ..Default::default()
    }
}

fn build_warning(cluster_id: &str, reason: &str, message: String) -> pb::Finding {
    pb::Finding {
        severity: Severity::Warning.into(),
        ..build_error(cluster_id, reason, message)
    }
}

fn build_query_error(cluster_id: &str, error: &anyhow::Error) -> pb::Finding {
    let message = format!("cannot query the cluster: {error:#}");
    build_error(cluster_id, "CLUSTER_NOT_READ", message)
}

/// Compares one YARN cluster with the files.
struct ClusterChecker<'a> {
    cluster_id: &'a str,
    description: &'a ClusterDescription,
    queue_names: &'a QueueMapping,
    /// The cluster's queues, keyed by the gateway's paths that map to them.
    queue_by_global_path: HashMap<String, &'a pb::Queue>,
}

impl<'a> ClusterChecker<'a> {
    fn new(
        cluster_id: &'a str,
        description: &'a ClusterDescription,
        queue_names: &'a QueueMapping,
    ) -> Self {
        let mut queue_by_global_path = HashMap::new();
        for queue in &description.queues {
            for global_path in queue_names.to_global_queues(&queue.path) {
                queue_by_global_path.insert(global_path, queue);
            }
        }

        Self {
            cluster_id,
            description,
            queue_names,
            queue_by_global_path,
        }
    }

    fn check_scheduler_type(&self) -> Option<pb::Finding> {
        if !self.description.queues.is_empty() {
            return None;
        }

        let message = "the cluster does not run the Capacity Scheduler, so its queues are unknown";
        Some(self.build_warning("OTHER_SCHEDULER", message.into()))
    }

    /// Returns a warning for each statically configured leaf of the cluster that no queue in `config` maps to.
    fn find_unconfigured_queues(&self, config: &QueueConfig) -> Vec<pb::Finding> {
        let mut warnings = Vec::new();
        for queue in &self.description.queues {
            let global_paths = self.queue_names.to_global_queues(&queue.path);
            let is_configured = global_paths
                .iter()
                .any(|path| config.get_queue(path).is_some());

            if queue.leaf && !queue.created && !is_configured {
                let message = format!(
                    "{}: the queue is missing from the files, so the gateway assigns no job to it",
                    queue.path
                );
                warnings.push(self.build_warning("QUEUE_ONLY_ON_CLUSTER", message));
            }
        }
        warnings
    }

    /// Returns a warning if `configured_queue` is missing from the cluster, or has other settings there.
    fn check_queue(
        &self,
        configured_queue: &pb::Queue,
        config: &QueueConfig,
    ) -> Option<pb::Finding> {
        let path = &configured_queue.path;

        let Some(cluster_queue) = self.queue_by_global_path.get(path) else {
            if !configured_queue.leaf || self.can_auto_create(path) {
                return None;
            }
            let message = format!(
                "{path}: the queue is missing from the cluster, so its jobs are routed to other clusters"
            );
            return Some(self.build_warning("QUEUE_NOT_ON_CLUSTER", message));
        };

        let details = &self.description.queue_details[&cluster_queue.path];
        let mut differences = list_differences(configured_queue, cluster_queue, details);
        if let Some(queue) = config.get_queue(path) {
            differences.extend(list_acl_differences(queue, details));
        }
        if differences.is_empty() {
            return None;
        }
        let message = format!("{path}: {}", differences.join("; "));
        Some(self.build_warning("QUEUE_DIFFERS", message))
    }

    fn accepts_jobs(&self, global_path: &str) -> bool {
        match self.queue_by_global_path.get(global_path) {
            Some(cluster_queue) => is_running_leaf(cluster_queue),
            None => self.can_auto_create(global_path),
        }
    }

    fn can_auto_create(&self, global_path: &str) -> bool {
        let cluster_path = self.queue_names.to_cluster_queue(global_path);
        let Some(parent_path) = queue_path::get_parent(&cluster_path) else {
            return false;
        };

        let auto_create_parents = &self.description.auto_creating_parents;
        auto_create_parents.iter().any(|path| path == parent_path)
    }

    fn build_warning(&self, reason: &str, message: String) -> pb::Finding {
        build_warning(self.cluster_id, reason, message)
    }
}
