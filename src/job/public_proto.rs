//! Converts a job's record to its public API message.

use super::{
    end_reason::get_end_reason,
    record::{Assignment, Job},
};
use crate::pb;

/// The job as every user may read it: without private text, and without the definition and the
/// request id, which only the store has. It also omits the usage, which depends on the time.
pub fn to_public_proto(job: &Job) -> pb::Job {
    let empty_assignment = Assignment::default();
    let assignment = job.assignment.as_deref().unwrap_or(&empty_assignment);
    let stopping = job.uses_quota() && assignment.stop_request.is_some();
    let message = match (&assignment.stop_request, &job.outcome) {
        (Some(request), _) if stopping => &request.reason,
        (_, Some(outcome)) => &outcome.message,
        (_, None) => &assignment.message,
    };

    pb::Job {
        id: job.id().to_string(),
        definition: None,
        state: job.state,
        queue: job.queue.clone(),
        cluster: assignment.cluster.clone(),
        charge: Some((&job.get_quota_usage()).into()),
        submit_time: pb::to_timestamp(job.submit_time_ms),
        release_time: pb::to_timestamp(assignment.assign_time_ms),
        start_time: pb::to_timestamp(assignment.start_time_ms),
        end_time: job
            .outcome
            .as_ref()
            .and_then(|outcome| pb::to_timestamp(outcome.end_time_ms)),
        external_id: assignment.external_id.clone(),
        link: assignment.tracking_url.clone(),
        message: message.clone(),
        exit_code: job.outcome.as_ref().and_then(|outcome| outcome.exit_code),
        user: job.user.clone(),
        partition: job.requirements.partition.clone(),
        priority: job.priority,
        stopping,
        reappeared: assignment.reappeared,
        request_id: String::new(),
        awaits_confirmation: job.awaits_confirmation(),
        diagnostics: String::new(),
        submitted_by: job.submitted_by.clone(),
        attempt: job.get_attempt_number(),
        end_reason: get_end_reason(job).into(),
        log_url: String::new(),
        pinned_cluster: job.requirements.pinned_cluster.clone(),
        usage: None,
    }
}

/// Returns the job's `message` without a leading repetition of its state, as in `cancelled: REASON`.
pub fn strip_state_prefix(job: &pb::Job) -> &str {
    let state = job.state().as_str_name().trim_start_matches("JOB_STATE_");
    let (prefix, detail) = job.message.split_once(": ").unwrap_or((&job.message, ""));
    if prefix.eq_ignore_ascii_case(state) {
        detail
    } else {
        &job.message
    }
}
