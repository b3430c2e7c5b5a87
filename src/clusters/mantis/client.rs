//! The requests to a Mantis master.

use std::collections::HashSet;

use http::{Method, StatusCode};
use serde::Deserialize;
use url::Url;

use super::{
    errors::{build_error, build_read_error, classify_submit_error},
    job_cluster::JobCluster,
    job_view::MantisJobView,
};
use crate::{
    clusters::{
        http::{FailoverClient, Request, Response, join_url},
        runtime::{DriverResult, ErrorKind},
        settings::ClusterSettings,
    },
    error::truncate_for_message,
    job::{JobId, MANTIS_LABEL},
};

/// The limit for each job cluster. The master's default is 5,000.
const MAX_LISTED_IDS: usize = 100_000;

pub struct AcceptedJob {
    pub view: MantisJobView,
    pub master_url: Url,
}

/// A list may omit any job that matches the request.
pub struct JobList {
    pub views: Vec<MantisJobView>,
    pub master_url: Url,
}

pub struct JobIdList {
    pub ids: HashSet<String>,
    pub master_url: Url,
}

#[derive(Deserialize)]
struct ListResponse {
    list: Vec<MantisJobView>,
}

pub struct MantisClient {
    http: FailoverClient,
}

impl MantisClient {
    pub fn new(settings: &ClusterSettings) -> anyhow::Result<Self> {
        Ok(Self {
            http: FailoverClient::new(settings)?,
        })
    }

    /// Succeeds if a leader responds and has finished loading its state.
    pub async fn check_ready(&self) -> DriverResult<()> {
        self.send_read_request(&build_request(Method::GET, &["masterInfo"]))
            .await?;
        Ok(())
    }

    /// Sends one submission. The kind of an error states whether the job can have started.
    pub async fn submit_job(
        &self,
        body: String,
        user: &str,
        traceparent: &str,
    ) -> DriverResult<AcceptedJob> {
        let mut request = build_request(Method::POST, &["jobs"]).with_json_body(body);
        if !traceparent.is_empty()
            && let Ok(value) = traceparent.parse()
        {
            request = request.with_header("traceparent", value);
        }

        let response = self.http.send_request(&request).await?;
        if !response.status.is_success() {
            return Err(build_error(
                classify_submit_error(&response, user),
                &response,
            ));
        }
        Ok(AcceptedJob {
            view: response.parse_json()?,
            master_url: response.base_url,
        })
    }

    pub async fn list_unfinished_jobs(&self) -> DriverResult<JobList> {
        self.list_jobs(&build_request(Method::GET, &["jobs"])).await
    }

    /// Returns `None` if the master's URL does not serve this route, which is outside `/api/v1`.
    pub async fn list_unfinished_job_ids(&self) -> DriverResult<Option<JobIdList>> {
        let request = Request::new(Method::GET, &["api", "jobs", "list"])
            .with_query("jobIdsOnly", "true")
            .with_query("limit", MAX_LISTED_IDS.to_string());

        let response = self.http.send_request(&request).await?;
        if response.status.is_server_error() || response.status == StatusCode::TOO_MANY_REQUESTS {
            return Err(build_read_error(ErrorKind::Rejected, &response));
        }
        let ids = response
            .parse_json()
            .ok()
            .filter(|_| response.status.is_success());
        Ok(ids.map(|ids| JobIdList {
            ids,
            master_url: response.base_url,
        }))
    }

    /// Lists the jobs, including finished ones, that may have the tag of one of `job_ids`.
    pub async fn search_jobs(&self, job_ids: &[JobId]) -> DriverResult<JobList> {
        let labels: Vec<_> = job_ids
            .iter()
            .map(|job_id| format!("{MANTIS_LABEL}={}", job_id.to_tag()))
            .collect();
        let request = build_request(Method::GET, &["jobs"])
            .with_query("activeOnly", "false")
            .with_query("labels", labels.join(","));
        self.list_jobs(&request).await
    }

    /// Reads one job, even an archived one. Returns `None` if the master has no record of it.
    pub async fn find_job(&self, mantis_id: &str) -> DriverResult<Option<MantisJobView>> {
        let request = build_request(Method::GET, &["jobs", mantis_id]);
        let response = self.http.send_request(&request).await?;
        if response.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        if !response.status.is_success() {
            // The cause remains private, because it may quote the stored job.
            return Err(build_error(ErrorKind::Rejected, &response));
        }
        response.parse_json().map(Some)
    }

    /// Also succeeds if the master has no such unfinished job, as when it has just finished.
    pub async fn kill_job(&self, mantis_id: &str, user: &str, reason: &str) -> DriverResult<()> {
        let reason = if reason.is_empty() {
            "cancelled"
        } else {
            truncate_for_message(reason)
        };
        let request = build_request(Method::DELETE, &["jobs", mantis_id])
            .with_query("user", user)
            .with_query("reason", reason);

        let response = self.http.send_request(&request).await?;
        if response.status.is_success() || response.status == StatusCode::NOT_FOUND {
            return Ok(());
        }
        Err(build_error(ErrorKind::Rejected, &response))
    }

    /// Fails with `ErrorKind::Rejected` if the master has no valid job cluster named `name`. Any
    /// other error may be transient.
    pub async fn get_job_cluster(&self, name: &str) -> DriverResult<JobCluster> {
        let request = build_request(Method::GET, &["jobClusters", name]);
        let response = self.http.send_request(&request).await?;

        match response.status {
            StatusCode::OK => response
                .parse_json()
                .map_err(|error| error.with_kind(ErrorKind::Rejected)),
            StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST => {
                Err(build_error(ErrorKind::Rejected, &response))
            }
            _ => Err(build_read_error(ErrorKind::Indeterminate, &response)),
        }
    }

    async fn list_jobs(&self, request: &Request) -> DriverResult<JobList> {
        let response = self.send_read_request(request).await?;
        let views = response.parse_json::<ListResponse>()?.list;
        Ok(JobList {
            views,
            master_url: response.base_url,
        })
    }

    async fn send_read_request(&self, request: &Request) -> DriverResult<Response> {
        let response = self.http.send_request(request).await?;
        if !response.status.is_success() {
            return Err(build_read_error(ErrorKind::Rejected, &response));
        }
        Ok(response)
    }
}

/// Returns the URL of a job at the master.
pub fn build_tracking_url(master_url: &Url, mantis_id: &str) -> String {
    join_url(master_url, &["api", "v1", "jobs", mantis_id]).into()
}

fn build_request(method: Method, path_segments: &[&str]) -> Request {
    Request::new(method, &[&["api", "v1"], path_segments].concat())
}
