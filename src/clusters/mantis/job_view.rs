//! The master's description of a job.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    job::{JobId, MANTIS_ATTEMPT_LABEL, MANTIS_LABEL},
    resources::{Resources, to_millicores},
};

/// The stage of the autoscaler, which the master terminates regardless of the job's outcome.
const AUTOSCALER_STAGE: i64 = 0;
const MAX_MACHINE_AMOUNT: f64 = 1e8;
const MAX_WORKER_COUNT: i64 = 1_000_000;

/// Parsing is lenient, because one malformed external job must not invalidate a whole list.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MantisJobView {
    job_metadata: JobMetadata,
    stage_metadata_list: Option<Vec<StageMetadata>>,
    worker_metadata_list: Option<Vec<WorkerMetadata>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JobMetadata {
    job_id: String,
    user: Option<String>,
    state: MantisJobState,
    submitted_at: Option<i64>,
    labels: Option<Vec<Value>>,
    #[serde(default)]
    sla: Value,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum MantisJobState {
    Accepted,
    Launched,
    /// The job finished its work, or was killed.
    Completed,
    Failed,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkerMetadata {
    stage_num: Option<i64>,
    reason: Option<String>,
    /// Unix time in milliseconds.
    pub completed_at: Option<i64>,
}

impl WorkerMetadata {
    pub fn has_completed_normally(&self) -> bool {
        self.reason.as_deref() == Some("Normal")
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StageMetadata {
    num_workers: i64,
    machine_definition: Value,
}

impl StageMetadata {
    fn compute_usage(&self) -> Resources {
        let worker_usage = Resources {
            memory_mb: self.get_machine_amount("memoryMB").ceil() as i64,
            millicores: to_millicores(self.get_machine_amount("cpuCores")),
            disk_mb: self.get_machine_amount("diskMB").ceil() as i64,
            network_mbps: self.get_machine_amount("networkMbps").ceil() as i64,
            ..Resources::ZERO
        };
        worker_usage.multiply_by(self.num_workers.clamp(0, MAX_WORKER_COUNT))
    }

    /// Mantis accepts NaN and negative amounts. They count as zero.
    fn get_machine_amount(&self, name: &str) -> f64 {
        let amount = self.machine_definition[name].as_f64().unwrap_or(0.0);
        amount.clamp(0.0, MAX_MACHINE_AMOUNT)
    }
}

impl MantisJobView {
    pub fn mantis_id(&self) -> &str {
        &self.job_metadata.job_id
    }

    pub fn user(&self) -> &str {
        self.job_metadata.user.as_deref().unwrap_or_default()
    }

    pub fn state(&self) -> MantisJobState {
        self.job_metadata.state
    }

    /// Unix time in milliseconds.
    pub fn submitted_at(&self) -> Option<i64> {
        self.job_metadata.submitted_at
    }

    pub fn is_finished(&self) -> bool {
        matches!(
            self.state(),
            MantisJobState::Completed | MantisJobState::Failed
        )
    }

    /// Returns zero if the job has no limit.
    pub fn get_runtime_limit_seconds(&self) -> i64 {
        self.job_metadata.sla["runtimeLimitSecs"]
            .as_i64()
            .unwrap_or(0)
    }

    /// Returns the gateway's job id in the last `MANTIS_LABEL` label.
    pub fn find_tagged_job_id(&self) -> Option<JobId> {
        JobId::from_tag(self.find_label(MANTIS_LABEL)?)
    }

    /// Returns the attempt number in the `MANTIS_ATTEMPT_LABEL` label, or 1.
    pub fn get_attempt_number(&self) -> i32 {
        let label = self.find_label(MANTIS_ATTEMPT_LABEL);
        label.and_then(|value| value.parse().ok()).unwrap_or(1)
    }

    fn find_label(&self, name: &str) -> Option<&str> {
        let labels = self.job_metadata.labels.as_ref()?;
        labels.iter().rfind(|label| label["name"] == name)?["value"].as_str()
    }

    /// Returns the workers of all stages but the autoscaler's.
    pub fn list_workers(&self) -> Vec<&WorkerMetadata> {
        let workers = self.worker_metadata_list.iter().flatten();
        workers
            .filter(|worker| worker.stage_num != Some(AUTOSCALER_STAGE))
            .collect()
    }

    /// Sums the resources of the workers of all stages.
    pub fn compute_usage(&self) -> Resources {
        let mut total = Resources::ZERO;
        for stage in self.stage_metadata_list.iter().flatten() {
            total += &stage.compute_usage();
        }
        total
    }
}
