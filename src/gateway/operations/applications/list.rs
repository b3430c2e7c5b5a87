//! Lists the gateway's jobs together with the applications of all clusters.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use prost::Message;

use super::{
    access::{can_read_job_text, can_read_report_text},
    filter::{ApplicationFilter, is_final_state},
    forwarding::broadcast_read,
    job_report::{
        adapt_cluster_report, add_application_record, build_public_report, describes_job,
        format_diagnostics,
    },
    lookup::list_finished_jobs,
};
use crate::{
    clusters::yarn::FENCING_APPLICATION_TYPE,
    error::Result,
    gateway::{
        Caller, Gateway,
        operations::{CallContext, Operation, Workload},
        snapshot::Snapshot,
    },
    hadoop::{
        ApplicationId,
        pb::{ApplicationReport, GetApplicationsRequest, GetApplicationsResponse},
    },
    job::Job,
    pb::{JobState, size::truncate_to_bytes},
    store::Store,
};

/// Half of the smallest default limit on a response in Hadoop's clients.
const MAX_RESPONSE_BYTES: usize = 32 << 20;
/// The limit on the unfinished jobs whose names one list reads from the store.
const MAX_NAME_READS: usize = 1000;

/// Returns each application once: the unfinished ones first, and the newest first. Of a cluster that does not respond,
/// it returns only the gateway's jobs.
pub async fn list_applications(
    gateway: &Arc<Gateway>,
    context: &CallContext,
    request: GetApplicationsRequest,
) -> Result<Vec<ApplicationReport>> {
    context.require_operation(Operation::ListApplications)?;
    let filter = ApplicationFilter::new(request, &gateway.get_snapshot().state)?;

    let cluster_request = filter.to_cluster_request().encode_to_vec();
    let caller = context.caller();
    let responses = broadcast_read(gateway, caller, "getApplications", &cluster_request)
        .await
        .into_iter()
        .filter_map(|response| Some((response.cluster_id, response.result.ok()?)))
        .collect();

    let listing = Listing {
        gateway: gateway.clone(),
        snapshot: gateway.get_snapshot(),
        caller: caller.clone(),
        filter,
        responses,
        stored_jobs: HashMap::default(),
    };
    let listing = gateway
        .read_store(move |store| listing.add_stored_jobs(store))
        .await?;

    let merge = move || listing.merge_reports();
    context
        .blocking_pool()
        .run_or_reject(Workload::Codecs, context.usage(), merge)
        .await
}

/// The inputs of one list.
struct Listing {
    gateway: Arc<Gateway>,
    snapshot: Arc<Snapshot>,
    caller: Caller,
    filter: ApplicationFilter,
    /// By cluster id.
    responses: BTreeMap<String, Bytes>,
    /// By application id: the recently finished jobs, and the unfinished ones whose names only the store has.
    stored_jobs: HashMap<String, Arc<Job>>,
}

impl Listing {
    fn add_stored_jobs(mut self, store: &mut Store) -> Result<Self> {
        let unfinished_jobs = self.snapshot.state.applications.iter();
        let job_ids: Vec<_> = unfinished_jobs
            .filter(|job| job.application.is_none() && !self.is_listed_by_cluster(job))
            .map(|job| job.id())
            .take(MAX_NAME_READS)
            .collect();
        let mut stored_jobs = store.find_jobs(&job_ids)?;

        if self.filter.selects_finished_applications() {
            let max_id_skew_ms = self.snapshot.counters.max_id_skew_ms;
            stored_jobs.extend(list_finished_jobs(store, None, max_id_skew_ms)?);
        }

        for job in stored_jobs.into_iter().filter_map(add_application_record) {
            let id = job.get_application_id().unwrap_or_default().to_owned();
            self.stored_jobs.insert(id, Arc::new(job));
        }
        Ok(self)
    }

    /// Whether the job's cluster has its application and has responded, so that a missing report did not match.
    fn is_listed_by_cluster(&self, job: &Job) -> bool {
        matches!(job.state(), JobState::Submitted | JobState::Running)
            && self.responses.contains_key(job.cluster())
    }

    fn merge_reports(self) -> Vec<ApplicationReport> {
        let mut reports = self.collect_cluster_reports();
        let reported_ids = reports.iter().map(|report| get_id(report).to_string());
        let job_reports = self.collect_job_reports(&reported_ids.collect());

        reports.retain(|report| self.filter.matches_report(report, &self.caller));
        reports.extend(job_reports);
        reports.sort_by_key(|report| (is_final_state(report.state()), Reverse(report.start_time)));

        // A job that one cluster rejected has a failed application on that cluster, which is the older one.
        let mut listed_ids = HashSet::default();
        reports.retain(|report| listed_ids.insert(get_id(report)));
        reports.truncate(self.filter.get_limit());
        truncate_to_bytes(&mut reports, MAX_RESPONSE_BYTES);
        reports
    }

    fn collect_cluster_reports(&self) -> Vec<ApplicationReport> {
        let mut reports = Vec::new();
        for (cluster_id, response) in &self.responses {
            let response = GetApplicationsResponse::decode(response.clone()).unwrap_or_default();

            for mut report in response.applications {
                match self.find_job(&get_id(&report).to_string()) {
                    Some(job) if job.cluster() == cluster_id && describes_job(&report, job) => {
                        adapt_cluster_report(&self.gateway, &self.caller, job, &mut report);
                    }
                    Some(_) => continue,
                    None if report.application_type() == FENCING_APPLICATION_TYPE => continue,
                    None if can_read_report_text(&self.caller, &report) => {}
                    None => report.diagnostics = None,
                }
                reports.push(report);
            }
        }
        reports
    }

    fn find_job(&self, application_id: &str) -> Option<&Arc<Job>> {
        let unfinished_jobs = &self.snapshot.state.applications;
        self.stored_jobs
            .get(application_id)
            .or_else(|| unfinished_jobs.get(application_id))
    }

    /// Returns the matching reports of the newest jobs that are not in `reported_ids`.
    fn collect_job_reports(&self, reported_ids: &HashSet<String>) -> Vec<ApplicationReport> {
        let (gateway, caller, state) = (&*self.gateway, &self.caller, &self.snapshot.state);
        let mut jobs: Vec<_> = state
            .applications
            .iter()
            .chain(self.stored_jobs.values())
            .filter(|job| !self.is_listed_by_cluster(job))
            .filter(|job| !reported_ids.contains(job.get_application_id().unwrap_or_default()))
            .filter(|job| {
                !self.filter.selects_only_viewable() || can_read_job_text(gateway, caller, job)
            })
            .collect();
        jobs.sort_unstable_by_key(|job| (!job.is_unfinished(), Reverse(job.id())));

        let build_matching_report = |job: &Arc<Job>| {
            let mut report = build_public_report(gateway, job)
                .filter(|report| self.filter.matches_report(report, caller))?;
            report.diagnostics = Some(format_diagnostics(gateway, state, caller, job));
            Some(report)
        };
        jobs.into_iter()
            .filter_map(build_matching_report)
            .take(self.filter.get_limit())
            .collect()
    }
}

fn get_id(report: &ApplicationReport) -> ApplicationId {
    report.application_id.unwrap_or_default().into()
}
