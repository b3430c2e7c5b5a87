//! The fields of a `batch/v1` Job that the driver uses.

use serde::{Deserialize, de::IgnoredAny};

use crate::{clusters::runtime::AssignedJob, job::JobId};

/// The generation after one change of the spec. The API server sets 1 at creation.
const GENERATION_AFTER_ONE_PATCH: i64 = 2;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "JobObject")]
pub struct JobView {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub job_id: Option<JobId>,
    pub assignment_id: Option<i64>,
    pub cluster_id: String,
    pub has_kueue_label: bool,
    pub is_suspended: bool,
    /// It was suspended after its start, so resuming it would run its command again.
    pub was_suspended_after_start: bool,
    /// Its deadline is zero, so it creates no more pods.
    pub is_stopped: bool,
    pub is_terminating: bool,
    pub has_ttl: bool,
    pub succeeded_count: usize,
    pub failed_count: usize,
    /// Set once all its pods have terminated.
    pub final_condition: Option<Condition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
}

impl JobView {
    /// Starting a Job and suspending it again requires two changes of its spec.
    pub fn has_never_started(&self) -> bool {
        self.is_suspended && self.generation <= GENERATION_AFTER_ONE_PATCH
    }

    pub fn is_finished(&self) -> bool {
        self.final_condition.is_some()
    }

    pub fn has_succeeded(&self) -> bool {
        let condition = self.final_condition.as_ref();
        condition.is_some_and(|condition| condition.kind == "Complete")
    }

    /// Whether a create request for `assigned` produced it. A repeated request can produce another.
    pub fn is_created_for(&self, assigned: AssignedJob) -> bool {
        self.job_id == Some(assigned.job.id())
            && self.assignment_id == Some(assigned.assignment.id)
            && self.cluster_id == assigned.assignment.cluster
    }
}

impl From<JobObject> for JobView {
    fn from(object: JobObject) -> Self {
        let JobObject {
            metadata,
            spec,
            status,
        } = object;
        let final_condition = status.conditions.into_iter().find(|condition| {
            condition.status == "True" && matches!(condition.kind.as_str(), "Complete" | "Failed")
        });

        Self {
            namespace: metadata.namespace,
            name: metadata.name,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            generation: metadata.generation,
            job_id: metadata.labels.job_id.parse().ok(),
            assignment_id: metadata.labels.assignment_id.parse().ok(),
            cluster_id: metadata.annotations.cluster_id,
            has_kueue_label: metadata.labels.kueue_queue_name.is_some(),
            is_suspended: spec.suspend,
            was_suspended_after_start: spec.suspend
                && metadata.generation > GENERATION_AFTER_ONE_PATCH,
            is_stopped: spec.active_deadline_seconds == Some(0),
            is_terminating: metadata.deletion_timestamp.is_some(),
            has_ttl: spec.ttl_seconds_after_finished.is_some(),
            succeeded_count: status.succeeded,
            failed_count: status.failed,
            final_condition,
        }
    }
}

#[derive(Deserialize)]
struct JobObject {
    metadata: Metadata,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: String,
    name: String,
    uid: String,
    resource_version: String,
    generation: i64,
    deletion_timestamp: Option<IgnoredAny>,
    labels: Labels,
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Labels {
    #[serde(rename = "schedgate.io/job-id")]
    job_id: String,
    #[serde(rename = "schedgate.io/assignment-id")]
    assignment_id: String,
    #[serde(rename = "kueue.x-k8s.io/queue-name")]
    kueue_queue_name: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotations {
    #[serde(rename = "schedgate.io/cluster")]
    cluster_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    suspend: bool,
    active_deadline_seconds: Option<i64>,
    ttl_seconds_after_finished: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    succeeded: usize,
    failed: usize,
    conditions: Vec<Condition>,
}
