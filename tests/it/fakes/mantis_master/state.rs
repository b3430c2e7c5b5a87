//! The state of the fake Mantis master: its jobs, its injected faults and the requests that it received.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use axum::http::StatusCode;
use serde_json::Value;

use super::job_view::build_job_view;

/// How the master handles a submit request.
#[derive(Clone, Copy, Debug, Default)]
pub enum SubmitBehavior {
    #[default]
    Accept,
    /// Starts the job, and then responds with this status and body.
    StartThenRespond(u16, &'static str),
    /// Responds with this status and body. The job starts only if the test calls [`MantisState::start_job`].
    Respond(u16, &'static str),
    /// Starts the job, and never responds.
    StartThenHang,
    /// Starts the job, and responds that the job cluster's actor timed out.
    StartThenTimeOut,
    /// Responds with 429, and starts no job.
    Throttle { retry_after_seconds: u32 },
}

#[derive(Default)]
pub struct MantisState {
    /// The `jars` of each job cluster, by name.
    pub job_clusters: HashMap<String, Value>,
    pub disabled_job_clusters: HashSet<String>,
    /// Job views, in start order.
    pub jobs: Vec<Value>,

    pub submit_behavior: SubmitBehavior,
    /// If set, this master is a standby and redirects every request to this URL.
    pub leader_url: Option<String>,
    /// Every request fails with 503, as while a new leader loads its state.
    pub is_loading: bool,
    /// Every list of job views is empty, as when the job clusters time out.
    pub returns_empty_lists: bool,
    /// Every list of job ids is empty.
    pub returns_empty_id_lists: bool,
    /// The response time of the list of ids. A real master needs 500 ms or more to omit a job cluster.
    pub id_list_delay: Duration,
    pub master_info_delay: Duration,
    /// Kill requests are accepted, but have no effect.
    pub ignores_kills: bool,
    /// The status and body with which each kill request is rejected.
    pub kill_error: Option<(StatusCode, &'static str)>,

    /// `METHOD path?query` of every request.
    pub requests: Vec<String>,
    /// The body of every submit request that reached its handler.
    pub submissions: Vec<Value>,
    /// The query parameters of every kill request for an active job.
    pub kill_requests: Vec<HashMap<String, String>>,
}

impl MantisState {
    /// Starts a job and returns its view. As in Mantis, an active job with the same tag is returned instead.
    pub fn start_job(&mut self, submission: &Value) -> Value {
        let tag = submission["jobSla"]["userProvidedType"]
            .as_str()
            .unwrap_or("");
        if let Some(job) = self.find_active_job_by_tag(tag) {
            return job.clone();
        }

        let view = build_job_view(submission, self.jobs.len() + 1);
        self.jobs.push(view.clone());
        view
    }

    fn find_active_job_by_tag(&self, tag: &str) -> Option<&Value> {
        if tag.is_empty() {
            return None;
        }
        self.jobs
            .iter()
            .find(|job| is_active(job) && job["jobMetadata"]["sla"]["userProvidedType"] == tag)
    }

    /// Starts the job of the first submit request, as if that request had been delayed.
    pub fn start_first_submission(&mut self) {
        let submission = self.submissions[0].clone();
        self.start_job(&submission);
    }

    pub fn set_job_state(&mut self, job_index: usize, state: &str) {
        self.jobs[job_index]["jobMetadata"]["state"] = state.into();
    }

    /// Ends a job as a kill does: it is `Completed`, and only its workers show the difference.
    pub fn kill_job(&mut self, job_index: usize) {
        self.set_job_state(job_index, "Completed");
        for worker in self.jobs[job_index]["workerMetadataList"]
            .as_array_mut()
            .unwrap()
        {
            worker["state"] = "Completed".into();
            worker["reason"] = "Killed".into();
        }
    }

    /// Finishes a job as `Completed`, with `workers` as its list of workers.
    pub fn complete_job(&mut self, job_index: usize, workers: Value) {
        self.jobs[job_index]["jobMetadata"]["state"] = "Completed".into();
        self.jobs[job_index]["workerMetadataList"] = workers;
    }

    /// Counts the requests for the ids of the active jobs.
    pub fn count_polls(&self) -> usize {
        self.requests
            .iter()
            .filter(|request| request.starts_with("GET /api/jobs/list?"))
            .count()
    }
}

pub fn is_active(job: &Value) -> bool {
    let state = &job["jobMetadata"]["state"];
    state == "Accepted" || state == "Launched"
}
