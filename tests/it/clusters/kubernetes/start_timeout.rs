//! A job that cannot start shows the reason, and is rerouted only if it certainly never ran.

use http::Method;
use schedgate::pb::{self, ClusterState, EndReason, JobState};
use serde_json::{Value, json};

use super::fixture::{
    TOKEN, build_cluster_settings, build_job, start_gateway, start_server,
    start_server_and_gateway, wait_for_pod, wait_for_terminating_pod,
};
use crate::{
    fakes::api_server::{FakeApiServer, Fault, FaultRule, Resource, bind_pod, set_pod_running},
    harness::{GatewayDirectory, TestGateway, calls},
};

fn set_pod_unschedulable(pod: &mut Value) {
    pod["status"]["conditions"] = json!([{
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": "0/1 nodes are available",
    }]);
}

fn set_image_pull_failed(pod: &mut Value) {
    bind_pod(pod);
    let waiting = json!({"reason": "ImagePullBackOff", "message": "cannot pull private-image"});
    pod["status"]["containerStatuses"] = json!([{"name": "main", "state": {"waiting": waiting}}]);
}

/// Two clusters. A job is assigned to `first` before `second` accepts jobs.
struct Fleet {
    first: FakeApiServer,
    second: FakeApiServer,
    gateway: TestGateway,
}

impl Fleet {
    async fn start() -> Self {
        let (first, second) = (start_server().await, start_server().await);
        let settings = build_cluster_settings("k8s", "start_timeout = '50ms'")
            + &build_cluster_settings("second", "");
        let directory = GatewayDirectory::new(&settings)
            .with_file("k8s.kubeconfig", first.build_kubeconfig(TOKEN))
            .with_file("second.kubeconfig", second.build_kubeconfig(TOKEN));

        let gateway = start_gateway(directory).await;
        calls::wait_for_cluster_state(&gateway, "second", ClusterState::Active).await;
        Self {
            first,
            second,
            gateway,
        }
    }

    async fn submit_to_first_cluster(&self) -> String {
        calls::cordon_cluster(&self.gateway, "second", "").await;
        let job_id = self.gateway.submit_job(build_job()).await.id;
        self.first
            .wait_until(|state| state.count_requests(&Method::POST, "/jobs") > 0)
            .await;
        calls::uncordon_cluster(&self.gateway, "second").await;
        job_id
    }

    async fn assert_rerouted(&self, job_id: &str) -> pb::JobEvent {
        self.second
            .update_pod(&wait_for_pod(&self.second).await, set_pod_running);
        let job = self.gateway.wait_for_state(job_id, JobState::Running).await;
        assert_eq!((job.cluster.as_str(), job.attempt), ("second", 1));

        let mut events = calls::get_job_events(&self.gateway, job_id)
            .await
            .into_iter();
        events
            .find(|event| event.message.starts_with("k8s rejected the job"))
            .unwrap()
    }
}

#[tokio::test]
async fn job_shows_its_pending_reason_until_it_starts() {
    let (server, gateway) = start_server_and_gateway("").await;
    server.with_state(|state| state.job_controller.pod_create_failure = Some("exceeded quota"));
    let job_id = gateway.submit_job(build_job()).await.id;
    let wait_for_reason = async |expected_message: &str, cluster_text: &str| {
        let job = calls::wait_for_job(&gateway, &job_id, |job| {
            job.diagnostics.contains(cluster_text)
        })
        .await;
        assert_eq!(
            (job.state(), job.message.as_str()),
            (JobState::Submitted, expected_message)
        );
    };
    wait_for_reason("the cluster rejects its pod", "exceeded quota").await;

    server.with_state(|state| state.job_controller.pod_create_failure = None);
    let pod = wait_for_pod(&server).await;
    server.update_pod(&pod, set_pod_unschedulable);
    wait_for_reason("its pod cannot be scheduled", "0/1 nodes").await;

    server.update_pod(&pod, |pod| {
        pod["status"]["conditions"] = json!([]);
        set_image_pull_failed(pod);
    });
    wait_for_reason("its image cannot be pulled", "private-image").await;

    server.update_pod(&pod, set_pod_running);
    let job = gateway.wait_for_state(&job_id, JobState::Running).await;
    assert_eq!(job.diagnostics, "");
}

#[tokio::test]
async fn job_without_a_pod_is_rerouted() {
    let fleet = Fleet::start().await;
    fleet.first.with_state(|state| {
        state.job_controller.is_paused = true;
        state.job_controller.pod_create_failure = Some("violates PodSecurity");
    });
    let job_id = fleet.submit_to_first_cluster().await;

    fleet
        .first
        .with_state(|state| state.job_controller.is_paused = false);

    let rejection = fleet.assert_rerouted(&job_id).await;
    assert!(
        rejection.message.contains("did not start within 50ms"),
        "{rejection:?}"
    );
    assert_eq!(rejection.diagnostics, "violates PodSecurity");
    fleet
        .first
        .with_state(|state| state.job_controller.pod_create_failure = None);
    assert_eq!(fleet.first.count_created_pods(), 0);
}

#[tokio::test]
async fn job_whose_pod_has_no_node_is_rerouted() {
    let fleet = Fleet::start().await;
    fleet
        .first
        .with_state(|state| state.job_controller.is_paused = true);
    let job_id = fleet.submit_to_first_cluster().await;

    fleet
        .first
        .with_state(|state| state.job_controller.is_paused = false);

    fleet.assert_rerouted(&job_id).await;
    assert!(fleet.first.list_objects(Resource::Pods).is_empty());
}

#[tokio::test]
async fn job_whose_pod_had_a_node_fails_and_is_not_rerouted() {
    let fleet = Fleet::start().await;
    fleet
        .first
        .with_state(|state| state.job_controller.is_paused = true);
    let job_id = fleet.submit_to_first_cluster().await;
    fleet
        .gateway
        .wait_for_state(&job_id, JobState::Submitted)
        .await;

    let pod = fleet.first.with_state(|state| {
        state.job_controller.is_paused = false;
        state.run_job_controller();
        let mut pod = state.store.list_objects(Resource::Pods).remove(0);
        set_image_pull_failed(&mut pod);
        state.store.put_object(Resource::Pods, pod)
    });
    wait_for_terminating_pod(&fleet.first).await;
    fleet
        .first
        .update_pod(&pod, |pod| pod["status"]["phase"] = json!("Failed"));

    let job = fleet
        .gateway
        .wait_for_state(&job_id, JobState::Failed)
        .await;
    assert_eq!(job.end_reason(), EndReason::StartFailed, "{job:?}");
    assert!(job.message.contains("did not start within 50ms"), "{job:?}");
    assert!(fleet.second.list_objects(Resource::Jobs).is_empty());
}

#[tokio::test]
async fn job_is_rejected_if_create_is_forbidden_until_the_start_timeout() {
    let (server, gateway) = start_server_and_gateway("start_timeout = '50ms'").await;
    let fault = Fault::Reject(403, "the namespace is being terminated");
    server.add_fault(FaultRule::for_each_request(Method::POST, "/jobs", fault));

    let job_id = gateway.submit_job(build_job()).await.id;

    let job = gateway.wait_for_state(&job_id, JobState::Failed).await;
    assert_eq!(job.end_reason(), EndReason::RejectedByCluster);
    assert_eq!(job.diagnostics, "the namespace is being terminated");
}

#[tokio::test]
async fn unresponsive_server_delays_no_other_cluster() {
    let fleet = Fleet::start().await;
    fleet.first.add_fault(FaultRule::for_each_request(
        Method::POST,
        "/jobs",
        Fault::DelayRequest,
    ));
    fleet.submit_to_first_cluster().await;
    fleet.first.add_fault(FaultRule::for_each_request(
        Method::GET,
        "",
        Fault::DelayRequest,
    ));

    let cluster = "second".to_owned();
    let job_id = fleet
        .gateway
        .submit_job(pb::JobDefinition {
            cluster,
            ..build_job()
        })
        .await
        .id;

    fleet
        .gateway
        .wait_for_state(&job_id, JobState::Submitted)
        .await;
    assert!(fleet.first.list_objects(Resource::Jobs).is_empty());
}

#[tokio::test]
async fn start_timeout_applies_without_the_permission_to_list_events() {
    let (server, gateway) = start_server_and_gateway("start_timeout = '50ms'").await;
    let fault = Fault::Reject(403, "events is forbidden");
    server.add_fault(FaultRule::for_each_request(Method::GET, "/events", fault));
    server.with_state(|state| state.job_controller.pod_create_failure = Some("exceeded quota"));

    let job_id = gateway.submit_job(build_job()).await.id;

    let job = gateway.wait_for_state(&job_id, JobState::Failed).await;
    assert_eq!(job.end_reason(), EndReason::RejectedByCluster, "{job:?}");
    assert!(job.message.contains("may not list the events"), "{job:?}");
}
