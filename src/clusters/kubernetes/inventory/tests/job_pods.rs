//! The retention of the pods that have a job's label.

use std::sync::Arc;

use serde_json::{Value, json};

use super::fixture::{ACTIVE_JOB, Indexes, build_pod, build_settings, with_job_label};
use crate::clusters::kubernetes::inventory::{JobPod, PodPhase, job_pods::MAX_DELETED_PODS};

fn build_job_pod(name: &str) -> Value {
    with_job_label(build_pod(name, "etl", "a", 1), ACTIVE_JOB)
}

fn list_pods(indexes: &Indexes) -> Vec<Arc<JobPod>> {
    indexes
        .pods
        .job_pods()
        .list_pods(ACTIVE_JOB.parse().unwrap())
}

#[test]
fn deleted_pod_retains_its_final_state_until_its_job_is_inactive() {
    let mut indexes = Indexes::new(build_settings());
    let mut pod = build_job_pod("p");
    indexes.apply_pod(pod.clone());

    let terminated = json!({"exitCode": 137, "reason": "OOMKilled", "finishedAt": null});
    pod["status"] =
        json!({"phase": "Failed", "containerStatuses": [{"state": {"terminated": terminated}}]});
    indexes.delete_pod(pod);
    indexes.pods.prune_deleted_pods(|_| true);

    let pods = list_pods(&indexes);
    assert_eq!(pods.len(), 1);
    assert!(pods[0].is_deleted && pods[0].has_started, "{pods:?}");
    assert_eq!(pods[0].phase, PodPhase::Failed);
    assert_eq!(
        pods[0].containers[0].terminated.as_ref().unwrap().exit_code,
        137
    );

    indexes.pods.prune_deleted_pods(|_| false);
    assert_eq!(list_pods(&indexes), []);
}

#[test]
fn pod_that_a_relist_omits_is_deleted_and_remains_started() {
    let mut indexes = Indexes::new(build_settings());
    let mut running_pod = build_job_pod("p");
    running_pod["status"]["containerStatuses"] = json!([{"state": {"running": {}}}]);
    indexes.apply_pod(running_pod);
    indexes.apply_pod(build_job_pod("p"));

    indexes.pods.begin_list();
    indexes.pods.finish_list();

    let pods = list_pods(&indexes);
    assert!(pods[0].has_started && !pods[0].is_live(), "{pods:?}");
}

#[test]
fn label_in_a_namespace_of_no_queue_is_ignored() {
    let mut indexes = Indexes::new(build_settings());
    indexes.apply_pod(with_job_label(build_pod("p", "web", "a", 1), ACTIVE_JOB));
    assert_eq!(list_pods(&indexes), []);
}

#[test]
fn first_and_latest_deleted_pods_are_retained_at_the_limit() {
    let mut indexes = Indexes::new(build_settings());
    for index in 0..=MAX_DELETED_PODS {
        indexes.delete_pod(build_job_pod(&index.to_string()));
    }

    let pods = list_pods(&indexes);
    assert_eq!(pods.len(), MAX_DELETED_PODS);
    assert_eq!(pods[0].name, "0");
    assert_eq!(
        pods[MAX_DELETED_PODS - 1].name,
        MAX_DELETED_PODS.to_string()
    );
}
