//! Computes the resources that a pod uses on its node, as the scheduler and ResourceQuota do.

use super::{
    pod_object::{Container, PodSpec, PodStatus, find_condition},
    resource_list::{Amounts, CPU, MEMORY, Rounding},
};
use crate::resources::Resources;

/// Returns the resource usage of a pod that would be created from `spec`.
pub fn compute_pod_usage(spec: &PodSpec) -> Resources {
    compute_current_usage(spec, &PodStatus::default())
}

/// Returns, for each resource, the peak of the pod's containers over time, plus its overhead.
pub(super) fn compute_current_usage(spec: &PodSpec, status: &PodStatus) -> Resources {
    let mut running_total = Amounts::default();
    let mut usage = Amounts::default();

    // An init container runs concurrently with the preceding sidecars, and the containers with all sidecars.
    for container in &spec.init_containers {
        let mut requests = get_container_requests(container, status);
        if container.restart_policy == "Always" {
            running_total.add_amounts(&requests);
        } else {
            requests.add_amounts(&running_total);
            usage.merge_max(&requests);
        }
    }
    for container in &spec.containers {
        running_total.add_amounts(&get_container_requests(container, status));
    }
    usage.merge_max(&running_total);

    let pod_requests = Amounts::from_list(&spec.resources.requests);
    let pod_limits = Amounts::from_list(&spec.resources.limits);
    for name in [CPU, MEMORY] {
        let by_precedence = [&pod_requests, &usage, &pod_limits];
        if let Some(amount) = by_precedence
            .iter()
            .find_map(|amounts| amounts.get_amount(name))
        {
            usage.set_amount(name, amount);
        }
    }

    usage.add_amounts(&Amounts::from_list(&spec.overhead));
    usage.to_resources(Rounding::Up)
}

/// During an in-place resize, a container uses the larger of its old and its new size.
fn get_container_requests<'a>(container: &'a Container, status: &'a PodStatus) -> Amounts<'a> {
    let mut requests = Amounts::from_list(&container.resources.requests);
    requests.apply_defaults(&Amounts::from_list(&container.resources.limits));

    let mut statuses = status
        .container_statuses
        .iter()
        .chain(&status.init_container_statuses);
    let Some(container_status) = statuses.find(|entry| entry.name == container.name) else {
        return requests;
    };
    let mut allocated = Amounts::from_list(&container_status.allocated_resources);
    allocated.merge_max(&Amounts::from_list(&container_status.resources.requests));

    let pending_resize = find_condition(&status.conditions, "PodResizePending", "True");
    if pending_resize.is_some_and(|condition| condition.reason == "Infeasible") {
        allocated.apply_defaults(&requests);
    } else {
        allocated.merge_max(&requests);
    }
    allocated
}
