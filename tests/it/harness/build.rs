//! Builders for the messages and configuration files that tests need.

use schedgate::pb::{self, submit_job_request::Source};

pub fn build_submit_request(job: pb::JobDefinition, request_id: &str) -> pb::SubmitJobRequest {
    pb::SubmitJobRequest {
        source: Some(Source::Job(job)),
        request_id: request_id.into(),
        ..Default::default()
    }
}

/// Builds the settings of a lease cluster with a configured capacity, which is schedulable without an agent's report.
pub fn build_lease_cluster_settings(id: &str, capacity: &str) -> String {
    format!("[[clusters]]\nid = {id:?}\ncapacity = {capacity:?}\n")
}

/// Builds a Hadoop configuration file. A name that does not start with `yarn.` or `schedgate.` is prefixed with
/// `yarn.scheduler.capacity.`.
pub fn build_queue_xml(properties: &[(&str, &str)]) -> String {
    let mut xml = String::from("<configuration>\n");
    for (name, value) in properties {
        let prefix = if name.starts_with("yarn.") || name.starts_with("schedgate.") {
            ""
        } else {
            "yarn.scheduler.capacity."
        };
        xml += &format!("<property><name>{prefix}{name}</name><value>{value}</value></property>\n");
    }
    xml + "</configuration>\n"
}

/// Returns `job` with up to `max_attempts` attempts, and no delay between them.
pub fn with_max_attempts(job: pb::JobDefinition, max_attempts: i32) -> pb::JobDefinition {
    let retry = pb::RetryPolicy {
        max_attempts,
        ..Default::default()
    };
    pb::JobDefinition {
        retry: Some(retry),
        ..job
    }
}

/// Builds a report of `state` by the holder of `lease`.
pub fn build_report(lease: &pb::Lease, state: pb::JobState) -> pb::JobReport {
    pb::JobReport {
        job_id: lease.job.as_ref().unwrap().id.clone(),
        token: lease.token.clone(),
        state: state.into(),
        ..Default::default()
    }
}
