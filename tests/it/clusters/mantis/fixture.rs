//! A gateway with a fake Mantis master, and builders for its jobs. Entry point: [`start_master_and_gateway`].

use schedgate::pb::{self, JobState, submit_job_request::Source};
use serde_json::{Value, json};

use crate::{
    fakes::mantis_master::FakeMantisMaster,
    harness::{TestGateway, calls, wait_until},
};

/// Builds a `schedulingInfo` with one stage. `memory_mb` is for each instance.
pub fn build_scheduling_info(instance_count: i32, memory_mb: i32) -> Value {
    let machine = json!({"cpuCores": 0.5, "memoryMB": memory_mb, "networkMbps": 10});
    json!({"stages": {"1": {"numberOfInstances": instance_count, "machineDefinition": machine}}})
}

/// Builds a job of 200 MiB in the job cluster `Clicks`.
pub fn build_job() -> Value {
    json!({
        "name": "Clicks",
        "user": "alice",
        "jobSla": {"durationType": "Perpetual"},
        "schedulingInfo": build_scheduling_info(2, 100),
    })
}

pub fn build_job_with(field: &str, value: Value) -> Value {
    let mut job = build_job();
    job[field] = value;
    job
}

/// Starts a master that has the job cluster `Clicks`.
pub async fn start_master() -> FakeMantisMaster {
    let jars = json!([
        {"version": "2", "uploadedAt": 20, "schedulingInfo": build_scheduling_info(3, 200)},
        {"version": "1", "uploadedAt": 10, "schedulingInfo": build_scheduling_info(1, 50)},
        {"version": "huge", "uploadedAt": 5, "schedulingInfo": build_scheduling_info(1, 30_000)},
    ]);

    let master = FakeMantisMaster::start().await;
    master.with_state(|state| state.job_clusters.insert("Clicks".into(), jars));
    master
}

pub fn build_cluster_settings(cluster_id: &str, masters: &[&FakeMantisMaster]) -> String {
    let urls: Vec<_> = masters.iter().map(|master| &master.url).collect();
    format!(
        "[[clusters]]\nid = {cluster_id:?}\nkind = 'mantis'\nurls = {urls:?}\n\
         capacity = 'memory=100g, vcores=500'\npoll_interval = '20ms'\nrequest_timeout = '60s'\n"
    )
}

/// The gateway has one cluster, `streams`.
pub async fn start_master_and_gateway() -> (FakeMantisMaster, TestGateway) {
    let master = start_master().await;
    let gateway = TestGateway::start(&build_cluster_settings("streams", &[&master])).await;
    (master, gateway)
}

/// Submits `job` as Mantis JSON, and returns its id.
pub async fn submit_job(gateway: &TestGateway, job: Value) -> String {
    let request = pb::SubmitJobRequest {
        source: Some(Source::MantisJson(job.to_string())),
        ..Default::default()
    };
    calls::try_submit_job(gateway, request).await.unwrap().id
}

pub async fn submit_and_wait(
    gateway: &TestGateway,
    job: Value,
    expected_state: JobState,
) -> pb::Job {
    let job_id = submit_job(gateway, job).await;
    gateway.wait_for_state(&job_id, expected_state).await
}

/// Waits until, on `streams`, the gateway's jobs use `quota_usage_mb` and other jobs use `external_usage_mb`.
pub async fn wait_for_usage(gateway: &TestGateway, quota_usage_mb: i64, external_usage_mb: i64) {
    let get_memory_mb = |resources: Option<pb::Resources>| resources.unwrap_or_default().memory_mb;
    let poll = async || {
        let mut cluster = calls::get_cluster(gateway, "streams").await;
        let partition = cluster.partitions.pop()?;
        let is_expected = get_memory_mb(partition.charged) == quota_usage_mb
            && get_memory_mb(partition.outside_use) == external_usage_mb;
        is_expected.then_some(())
    };

    let description = format!(
        "{quota_usage_mb} MiB of quota usage and {external_usage_mb} MiB of external usage"
    );
    wait_until(&description, poll).await;
}
