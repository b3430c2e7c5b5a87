//! Builds a job's application report, from the gateway's record or from its cluster's report.

use super::access::{can_read_job_text, can_read_stored_text};
use crate::{
    clusters::yarn::JOB_APPLICATION_TYPE,
    gateway::{Caller, Gateway, operations::JobView},
    hadoop::{
        ApplicationId,
        pb::{
            ApplicationAttemptId, ApplicationReport, ApplicationState, ApplicationUsage,
            FinalStatus, Priority, Resource,
        },
    },
    job::{ApplicationRecord, Job},
    pb::JobState,
    resources::{DEFAULT_PARTITION_LABEL, Resources},
    scheduler::SchedulingState,
    store::StoredJob,
};

/// Clients treat this host as an ApplicationMaster that is not reachable yet.
const UNKNOWN_HOST: &str = "N/A";
/// Flink's client connects to the master's host as soon as the state is RUNNING, and fails if it is unknown.
const FLINK_APPLICATION_TYPE: &str = "Apache Flink";

/// Returns a job that has an [`ApplicationRecord`], or `None` if it has no YARN application. Only the job of a Hadoop
/// client is stored with one.
pub(super) fn add_application_record(stored: StoredJob) -> Option<Job> {
    let mut job = stored.job;
    if job.application.is_none() {
        job.application = Some(Box::new(ApplicationRecord {
            id: job.get_application_id()?.to_owned(),
            name: stored.submission.definition.name,
            application_type: JOB_APPLICATION_TYPE.to_owned(),
            ..ApplicationRecord::default()
        }));
    }
    Some(job)
}

/// The report from the gateway's record, without diagnostics. `None` if `job` has no [`ApplicationRecord`].
pub(super) fn build_public_report(gateway: &Gateway, job: &Job) -> Option<ApplicationReport> {
    let application = job.application.as_ref()?;
    let application_id = application.id.parse::<ApplicationId>().ok()?.into();
    let (state, final_status) = convert_state(job, application);
    let page_url = format!("{}/#/job?id={}", gateway.config.console_url, job.id());
    let outcome = job.outcome.as_ref().filter(|_| !job.is_unfinished());

    let mut tags = application.tags.clone();
    tags.push(job.id().to_tag());

    Some(ApplicationReport {
        application_id: Some(application_id),
        current_attempt_id: Some(ApplicationAttemptId {
            application_id: Some(application_id),
            attempt_id: Some(1),
        }),
        user: Some(job.user.clone()),
        queue: Some(job.queue.clone()),
        name: Some(application.name.clone()),
        application_type: Some(application.application_type.clone()),
        tags,
        priority: Some(Priority {
            priority: Some(job.priority),
        }),
        host: Some(UNKNOWN_HOST.to_owned()),
        rpc_port: Some(-1),
        state: Some(state.into()),
        final_status: Some(final_status.into()),
        progress: Some(if outcome.is_some() { 1.0 } else { 0.0 }),
        tracking_url: Some(page_url.clone()),
        original_tracking_url: Some(page_url),
        submit_time: Some(job.submit_time_ms),
        start_time: Some(job.submit_time_ms),
        launch_time: job.assignment.as_ref().map(|current| current.start_time_ms),
        finish_time: Some(outcome.map_or(0, |outcome| outcome.end_time_ms)),
        usage: Some(build_usage(job)),
        node_label_expression: Some(format_partition(&job.requirements.partition)),
        master_node_label_expression: Some(format_partition(
            job.requirements.get_first_stage_partition(),
        )),
        ..ApplicationReport::default()
    })
}

fn format_partition(partition: &str) -> String {
    match partition {
        "" => DEFAULT_PARTITION_LABEL.to_owned(),
        label => label.to_owned(),
    }
}

/// A pending job is ACCEPTED, because an earlier state would block its client inside `submitApplication`.
fn convert_state(job: &Job, application: &ApplicationRecord) -> (ApplicationState, FinalStatus) {
    match job.state() {
        JobState::Succeeded => (ApplicationState::Finished, FinalStatus::Succeeded),
        JobState::Cancelled => (ApplicationState::Killed, FinalStatus::Killed),
        _ if !job.is_unfinished() => (ApplicationState::Failed, FinalStatus::Failed),
        JobState::Running | JobState::Lost
            if application.application_type != FLINK_APPLICATION_TYPE =>
        {
            (ApplicationState::Running, FinalStatus::Undefined)
        }
        _ => (ApplicationState::Accepted, FinalStatus::Undefined),
    }
}

/// `mapred job -list` requires every field.
fn build_usage(job: &Job) -> ApplicationUsage {
    let convert = |resources: &Resources| Resource {
        values: Vec::new(),
        ..Resource::from_resources(resources)
    };
    let assignment = job.assignment.as_ref().filter(|_| job.uses_quota());
    let zero = Resources::ZERO;
    let used = assignment.map_or(&zero, |assignment| &assignment.reported_usage);

    ApplicationUsage {
        used_container_count: Some(0),
        reserved_container_count: Some(0),
        used_resources: Some(convert(used)),
        reserved_resources: Some(convert(&zero)),
        needed_resources: Some(convert(&job.get_quota_usage())),
        ..ApplicationUsage::default()
    }
}

/// Returns the gateway's description of `job`, followed by the private text that `caller` may read.
pub(super) fn format_diagnostics(
    gateway: &Gateway,
    state: &SchedulingState,
    caller: &Caller,
    job: &Job,
) -> String {
    let view = if can_read_stored_text(gateway, caller, job) {
        JobView::from_job(job, caller, state)
    } else {
        JobView::from_job(job, &Caller::unauthenticated(), state)
    };
    let proto = view.proto();
    let job_id = &proto.id;

    let mut text = if let Some(reason) = view.pending_reason() {
        format!("schedgate job {job_id} is pending because {reason}.")
    } else {
        let status = match job.state() {
            JobState::Succeeded => "has succeeded",
            JobState::Failed => "has failed",
            JobState::Cancelled => "has ended",
            _ if !job.is_unfinished() => "was lost",
            _ if proto.stopping => "is stopping",
            JobState::Running | JobState::Lost => "is running",
            _ => "is starting",
        };
        let mut text = format!("schedgate job {job_id} {status}");
        if !proto.cluster.is_empty() {
            text += &format!(" on cluster {}", proto.cluster);
        }
        if !proto.message.is_empty() {
            text += &format!(": {}", proto.message);
        }
        text
    };

    if !proto.diagnostics.is_empty() {
        text += &format!("\n{}", proto.diagnostics);
    }
    text
}

/// Whether the `report` of the job's cluster describes `job`. If not, the gateway's record does.
pub(super) fn describes_job(report: &ApplicationReport, job: &Job) -> bool {
    // A fencing application has the job's application id, but not its tag.
    if !report.tags.contains(&job.id().to_tag()) {
        return false;
    }

    match report.state() {
        ApplicationState::New | ApplicationState::NewSaving | ApplicationState::Submitted => false,
        ApplicationState::Accepted | ApplicationState::Running | ApplicationState::Finished => true,
        // A job that one cluster has rejected can still run on another.
        ApplicationState::Failed | ApplicationState::Killed => {
            !job.is_unfinished() || job.state() == JobState::Running
        }
    }
}

/// Sets the gateway's queue name in a cluster's report on `job`, and removes the text that `caller` may not read.
pub(super) fn adapt_cluster_report(
    gateway: &Gateway,
    caller: &Caller,
    job: &Job,
    report: &mut ApplicationReport,
) {
    report.queue = Some(job.queue.clone());
    if !can_read_job_text(gateway, caller, job) {
        let state = &gateway.get_snapshot().state;
        report.diagnostics = Some(format_diagnostics(gateway, state, caller, job));
    }
}
