//! Finds one application, among the gateway's jobs or on any cluster.

use std::sync::Arc;

use futures_util::{StreamExt, stream::FuturesUnordered};
use prost::Message;

use super::{
    access::{can_read_job_text, can_read_report_text},
    error::is_application_not_found,
    forwarding::{ClusterClient, decode_response},
    job_report::{
        adapt_cluster_report, add_application_record, build_public_report, describes_job,
        format_diagnostics,
    },
};
use crate::{
    clusters::{ForwardError, yarn::FENCING_APPLICATION_TYPE},
    error::{Error, Result},
    gateway::{
        Caller, Gateway,
        operations::{CallContext, Operation},
    },
    hadoop::{
        ApplicationId,
        pb::{ApplicationReport, GetApplicationReportRequest, GetApplicationReportResponse},
    },
    job::{Job, JobId},
    pb::JobState,
    store::{JobQuery, Store, StoredJob},
};

/// The number of finished jobs that one search reads. A ResourceManager retains as many applications by default.
const MAX_FINISHED_JOBS: usize = 1000;

/// One caller's view of an application. It has a job, a cluster, or both.
pub struct Application {
    pub(super) id: ApplicationId,
    report: ApplicationReport,
    pub(super) job: Option<Arc<Job>>,
    /// Set if the report is this cluster's.
    pub(super) cluster_id: Option<String>,
    pub(super) has_readable_text: bool,
}

impl Application {
    /// `None` unless it is the current application of one of the gateway's jobs.
    pub fn job_id(&self) -> Option<JobId> {
        self.job.as_ref().map(|job| job.id())
    }

    /// Whether the report is from a cluster.
    pub fn is_on_cluster(&self) -> bool {
        self.cluster_id.is_some()
    }

    pub fn into_report(self) -> ApplicationReport {
        self.report
    }
}

/// Reads only the snapshot for a pending job, and never fails because of a stored job's cluster.
pub async fn get_application(
    gateway: &Gateway,
    context: &CallContext,
    id: ApplicationId,
) -> Result<Application> {
    context.require_operation(Operation::GetApplication)?;
    let caller = context.caller();

    if let Some(job) = gateway.find_application_job(&id.to_string()).await? {
        gateway.record_client_poll(&job, caller);
        if job.may_have_started()
            && let Some(application) = Box::pin(fetch_job_report(gateway, caller, id, &job)).await
        {
            return Ok(application);
        }
        return describe_job(gateway, caller, id, job).await;
    }
    Box::pin(search_application(gateway, caller, id)).await
}

/// Returns `None` unless the job's cluster has a report that describes it.
async fn fetch_job_report(
    gateway: &Gateway,
    caller: &Caller,
    id: ApplicationId,
    job: &Arc<Job>,
) -> Option<Application> {
    let client = ClusterClient::find_cluster(gateway, caller, job.cluster())?;
    let mut report = fetch_report(&client, id).await.ok()??;
    if !describes_job(&report, job) {
        return None;
    }

    adapt_cluster_report(gateway, caller, job, &mut report);
    Some(Application {
        id,
        report,
        job: Some(job.clone()),
        cluster_id: Some(job.cluster().to_owned()),
        has_readable_text: can_read_job_text(gateway, caller, job),
    })
}

/// Returns `None` if the cluster has no such application, or only a fencing application.
async fn fetch_report(
    client: &ClusterClient<'_>,
    id: ApplicationId,
) -> Result<Option<ApplicationReport>, ForwardError> {
    let request = GetApplicationReportRequest {
        application_id: Some(id.into()),
    };
    let request = request.encode_to_vec();
    let response = match client.send_read("getApplicationReport", &request).await {
        Err(error) if is_application_not_found(&error) => return Ok(None),
        result => result?,
    };

    let response: GetApplicationReportResponse = decode_response(client.cluster_id(), response)?;
    Ok(response
        .report
        .filter(|report| report.application_type() != FENCING_APPLICATION_TYPE))
}

async fn describe_job(
    gateway: &Gateway,
    caller: &Caller,
    id: ApplicationId,
    mut job: Arc<Job>,
) -> Result<Application> {
    if job.application.is_none() {
        // The stored record may already be that of a later attempt.
        let stored = StoredJob {
            job: Job::clone(&job),
            ..gateway.get_stored_job(job.id()).await?
        };
        job = add_application_record(stored).map_or(job, Arc::new);
    }

    let mut report = build_public_report(gateway, &job)
        .ok_or_else(|| Error::Internal(format!("job {} has no valid application id", job.id())))?;
    let state = &gateway.get_snapshot().state;
    report.diagnostics = Some(format_diagnostics(gateway, state, caller, &job));
    Ok(Application {
        id,
        report,
        has_readable_text: can_read_job_text(gateway, caller, &job),
        job: Some(job),
        cluster_id: None,
    })
}

/// Searches every cluster for an id that no index has, and then the finished jobs.
async fn search_application(
    gateway: &Gateway,
    caller: &Caller,
    id: ApplicationId,
) -> Result<Application> {
    let mut fetches = FuturesUnordered::new();
    for client in ClusterClient::iter_clusters(gateway, caller) {
        fetches.push(async move { (client.cluster_id(), fetch_report(&client, id).await) });
    }

    let mut failed_clusters = Vec::new();
    while let Some((cluster_id, result)) = fetches.next().await {
        match result {
            Ok(Some(mut report)) => {
                let has_readable_text = can_read_report_text(caller, &report);
                if !has_readable_text {
                    report.diagnostics = None;
                }
                return Ok(Application {
                    id,
                    report,
                    job: None,
                    cluster_id: Some(cluster_id.to_owned()),
                    has_readable_text,
                });
            }
            Ok(None) => {}
            Err(_) => failed_clusters.push(cluster_id),
        }
    }

    if let Some(job) = find_finished_job(gateway, id).await? {
        return describe_job(gateway, caller, id, Arc::new(job)).await;
    }
    if failed_clusters.is_empty() {
        return Err(Error::not_found("application", id));
    }
    failed_clusters.sort_unstable();
    let message = format!(
        "{id} was not found, but these clusters could not be queried: {}",
        failed_clusters.join(", ")
    );
    Err(Error::precondition("CLUSTER_UNREACHABLE", message))
}

/// The store does not index the applications of jobs that were submitted over gRPC. An id that a driver generated has
/// the time of the job's dispatch, so the jobs that were submitted just before that time are searched first, and then
/// the newest.
async fn find_finished_job(gateway: &Gateway, id: ApplicationId) -> Result<Option<Job>> {
    let max_id_skew_ms = gateway.get_snapshot().counters.max_id_skew_ms;
    let id_text = id.to_string();

    let search = move |store: &mut Store| {
        for end_time_ms in [Some(id.cluster_timestamp.saturating_add(1)), None] {
            let found = list_finished_jobs(store, end_time_ms, max_id_skew_ms)?
                .into_iter()
                .find(|stored| stored.job.get_application_id() == Some(id_text.as_str()));
            if let Some(stored) = found {
                return Ok(add_application_record(stored));
            }
        }
        Ok(None)
    };
    gateway.read_store(search).await
}

/// Returns the finished jobs that were submitted last before `end_time_ms`.
pub(super) fn list_finished_jobs(
    store: &mut Store,
    end_time_ms: Option<i64>,
    max_id_skew_ms: i64,
) -> Result<Vec<StoredJob>> {
    let query = JobQuery {
        states: vec![
            JobState::Succeeded,
            JobState::Failed,
            JobState::Cancelled,
            JobState::Lost,
        ],
        end_time_ms,
        ..JobQuery::default()
    };
    let page = store.list_jobs(&query, max_id_skew_ms, MAX_FINISHED_JOBS)?;
    Ok(page.jobs)
}
