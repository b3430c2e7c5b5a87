//! A job's result, output and usage are derived from its pods.

use schedgate::pb::{EndReason, JobState};
use serde_json::json;

use super::fixture::{
    CLUSTER_ID, TOKEN, build_cluster_settings, build_job, run_job, start_gateway, start_server,
    start_server_and_gateway, wait_for_pod, wait_for_terminating_pod, wait_for_usage,
};
use crate::{
    fakes::api_server::{Resource, get_name, set_pod_exited, set_pod_running},
    harness::{GatewayDirectory, calls, wait_until, with_max_attempts},
};

#[tokio::test]
async fn success_stores_the_end_of_the_log_and_then_sets_the_ttl() {
    let (server, gateway) = start_server_and_gateway("finished_job_ttl = '90s'").await;
    let (job_id, pod) = run_job(&server, &gateway, build_job()).await;
    wait_for_usage(&gateway, 1024, 0).await;
    assert!(server.list_objects(Resource::Jobs)[0]["spec"]["ttlSecondsAfterFinished"].is_null());

    let log = [vec![b'a'; 300_000], b"\xffend".to_vec()].concat();
    server.with_state(|state| state.logs.insert(get_name(&pod).into(), log.clone()));
    server.update_pod(&pod, |pod| set_pod_exited(pod, 0));

    let job = gateway.wait_for_state(&job_id, JobState::Succeeded).await;
    assert_eq!(
        (job.exit_code, job.end_reason()),
        (Some(0), EndReason::Exited)
    );
    let output = calls::get_job_output(&gateway, &job_id, 0).await.unwrap();
    assert!(output.truncated && output.output == log[log.len() - (64 << 10)..]);
    wait_for_usage(&gateway, 0, 0).await;
    server
        .wait_until(|state| {
            state.store.list_objects(Resource::Jobs)[0]["spec"]["ttlSecondsAfterFinished"] == 90
        })
        .await;
}

#[tokio::test]
async fn finished_job_is_reported_without_a_poll() {
    let server = start_server().await;
    let settings = build_cluster_settings(CLUSTER_ID, "").replace("'20ms'", "'1h'");
    let directory = GatewayDirectory::new(&settings)
        .with_file("k8s.kubeconfig", server.build_kubeconfig(TOKEN));
    let gateway = start_gateway(directory).await;
    let job_id = gateway.submit_job(build_job()).await.id;
    let pod = wait_for_pod(&server).await;
    gateway.wait_for_state(&job_id, JobState::Submitted).await;

    server.update_pod(&pod, |pod| set_pod_exited(pod, 0));

    // The Job's first event can arrive before the pod's, so each iteration triggers another Job event.
    let mut deadline_seconds = 1000..;
    wait_until("the job to succeed", async || {
        server.set_job_field("activeDeadlineSeconds", json!(deadline_seconds.next()));
        let job = gateway.get_job(&job_id).await;
        (job.state() == JobState::Succeeded).then_some(())
    })
    .await;
}

#[tokio::test]
async fn end_reason_is_derived_from_the_status_of_the_pod() {
    let (server, gateway) = start_server_and_gateway("").await;
    let cases = [
        ("Error", "", EndReason::Exited),
        ("OOMKilled", "", EndReason::OutOfMemory),
        ("StartError", "", EndReason::StartFailed),
        ("Error", "PreemptionByScheduler", EndReason::Preempted),
        ("Error", "TerminationByKubelet", EndReason::NodeFailure),
        ("Error", "EvictionByEvictionAPI", EndReason::KilledOnCluster),
    ];

    for (index, (container_reason, disruption, expected)) in cases.into_iter().enumerate() {
        let job_id = gateway.submit_job(build_job()).await.id;
        let pod = server
            .wait_for_objects(Resource::Pods, index + 1)
            .await
            .remove(index);
        server.update_pod(&pod, |pod| {
            set_pod_exited(pod, 3);
            let termination = &mut pod["status"]["containerStatuses"][0]["state"]["terminated"];
            termination["reason"] = json!(container_reason);
            termination["message"] = json!("PASSWORD=hunter2");
            if !disruption.is_empty() {
                pod["status"]["conditions"] =
                    json!([{"type": "DisruptionTarget", "status": "True", "reason": disruption}]);
            }
        });

        let job = gateway.wait_for_state(&job_id, JobState::Failed).await;
        assert_eq!(
            (job.end_reason(), job.exit_code),
            (expected, Some(3)),
            "{job:?}"
        );
        assert!(
            job.diagnostics.contains("hunter2") && !job.message.contains("hunter2"),
            "{job:?}"
        );
    }
}

#[tokio::test]
async fn first_failed_instance_determines_the_result_once_the_others_have_ended() {
    let (server, gateway) = start_server_and_gateway("").await;
    let mut definition = build_job();
    definition.stages[0].instances = 3;
    let job_id = gateway.submit_job(definition).await.id;
    let pods = server.wait_for_objects(Resource::Pods, 3).await;
    server.update_pod(&pods[0], set_pod_running);
    server.update_pod(&pods[1], |pod| set_pod_exited(pod, 0));
    gateway.wait_for_state(&job_id, JobState::Running).await;

    server.update_pod(&pods[2], |pod| set_pod_exited(pod, 7));
    wait_for_terminating_pod(&server).await;
    server.wait_for_polls(3).await;
    assert_eq!(gateway.get_job(&job_id).await.state(), JobState::Running);

    server.update_pod(&pods[0], |pod| set_pod_exited(pod, 143));
    let job = gateway.wait_for_state(&job_id, JobState::Failed).await;
    assert_eq!(
        (job.end_reason(), job.exit_code),
        (EndReason::Exited, Some(7))
    );
}

#[tokio::test]
async fn each_attempt_has_its_own_job_and_output() {
    let (server, gateway) = start_server_and_gateway("").await;
    let (job_id, first_pod) = run_job(&server, &gateway, with_max_attempts(build_job(), 2)).await;
    server.with_state(|state| {
        state
            .logs
            .insert(get_name(&first_pod).into(), "first".into())
    });

    server.update_pod(&first_pod, |pod| set_pod_exited(pod, 1));
    let pods = server.wait_for_objects(Resource::Pods, 2).await;
    let second_pod = pods
        .iter()
        .find(|pod| get_name(pod) != get_name(&first_pod))
        .unwrap();
    server.update_pod(second_pod, |pod| set_pod_exited(pod, 0));

    let job = gateway.wait_for_state(&job_id, JobState::Succeeded).await;
    assert_eq!(
        job.external_id,
        format!("batch/schedgate-{job_id}-attempt-2")
    );
    for (attempt, expected) in [(1, "first"), (2, "")] {
        let response = calls::get_job_output(&gateway, &job_id, attempt)
            .await
            .unwrap();
        assert_eq!(response.output, expected);
    }
}

#[tokio::test]
async fn quota_usage_includes_pod_overhead() {
    let (server, gateway) = start_server_and_gateway("").await;
    gateway.submit_job(build_job()).await;

    server.update_pod(&wait_for_pod(&server).await, |pod| {
        set_pod_running(pod);
        pod["spec"]["overhead"] = json!({"memory": "256Mi"});
    });

    wait_for_usage(&gateway, 1280, 0).await;
}
