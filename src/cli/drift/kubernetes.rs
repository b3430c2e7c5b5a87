//! Reports the errors that prevent the gateway from using a Kubernetes cluster. Entry point: [`list_diagnostics`].

use super::{build_error, build_warning};
use crate::{
    clusters::{
        ClusterSettings,
        kubernetes::{ClusterDescription, DeniedAction, NamespaceDescription, NamespaceState},
    },
    pb,
    queues::QueueConfig,
};

pub fn list_diagnostics(
    settings: &ClusterSettings,
    description: &ClusterDescription,
    config: &QueueConfig,
) -> Vec<pb::Finding> {
    let cluster_id = &settings.id;
    let report_action = |denied| report_denied_action(cluster_id, denied);

    let mut diagnostics = Vec::from_iter(description.denied_actions.iter().map(report_action));
    for namespace in &description.namespaces {
        diagnostics.extend(check_namespace(cluster_id, namespace));
        diagnostics.extend(namespace.denied_actions.iter().map(report_action));
    }

    for (path, namespace) in &settings.kubernetes.namespaces {
        if config.get_queue(path).is_none() {
            let message = format!(
                "{path}: the queue has the namespace {namespace}, but is missing from the files"
            );
            diagnostics.push(build_warning(cluster_id, "QUEUE_ONLY_ON_CLUSTER", message));
        }
    }
    diagnostics
}

fn report_denied_action(cluster_id: &str, denied: &DeniedAction) -> pb::Finding {
    let message = format!(
        "missing permission to {}: the gateway needs it {}",
        denied.action, denied.permission.purpose
    );

    if denied.permission.is_required {
        build_error(cluster_id, "PERMISSION_MISSING", message)
    } else {
        build_warning(cluster_id, "PERMISSION_MISSING", message)
    }
}

fn check_namespace(cluster_id: &str, namespace: &NamespaceDescription) -> Option<pb::Finding> {
    let (reason, problem) = match &namespace.state {
        NamespaceState::Usable => return None,
        NamespaceState::Missing => ("NAMESPACE_MISSING", "does not exist"),
        NamespaceState::Inaccessible => (
            "NAMESPACE_INACCESSIBLE",
            "does not exist, or has no role binding for the gateway",
        ),
        NamespaceState::ManagedByKueue => (
            "NAMESPACE_MANAGED_BY_KUEUE",
            "is managed by Kueue, which can run a Job twice, so the gateway starts no job there",
        ),
        // A quota can change, and an admission rule may accept the gateway's real Jobs.
        NamespaceState::RejectsJobs(cause) => {
            let message = format!(
                "the namespace {} rejects a dry run that creates a Job: {cause}",
                namespace.name
            );
            return Some(build_warning(cluster_id, "NAMESPACE_REJECTS_JOBS", message));
        }
    };

    let message = format!("the namespace {} {problem}", namespace.name);
    Some(build_error(cluster_id, reason, message))
}
