//! Converts jobs, their explanations and their leases to API messages.

use super::{
    decision::{build_explanation_response, format_pending_reason},
    size_limit::limit_decision,
};
use crate::{
    error::{Result, truncate_for_message},
    gateway::operations::{JobExplanation, JobLease, JobView, ReportOutcome},
    job::strip_state_prefix,
    pb::{self, submit_result::Outcome},
};

/// If the job has a pending reason, that is its `message`.
pub fn build_job(view: JobView) -> pb::Job {
    let pending_message = view.pending_reason().map(format_pending_reason);

    let mut job = view.into_proto();
    if let Some(message) = pending_message {
        job.message = message;
    }
    job
}

pub fn build_submit_result(result: Result<JobView>) -> pb::SubmitResult {
    let outcome = match result {
        Ok(view) => Outcome::Job(build_job(view)),
        Err(error) => Outcome::Refusal(error.into()),
    };
    pb::SubmitResult {
        outcome: Some(outcome),
    }
}

pub fn build_lease(lease: JobLease) -> pb::Lease {
    pb::Lease {
        job: Some(build_job(lease.job)),
        ..lease.terms
    }
}

pub fn build_report_result(job_id: String, result: Result<ReportOutcome>) -> pb::ReportResult {
    match result {
        Ok(outcome) => {
            let job = outcome.job.proto();
            pb::ReportResult {
                job_id,
                state: job.state,
                stop: outcome.must_stop,
                message: truncate_for_message(&job.message).into(),
                refusal: None,
            }
        }
        Err(error) => pb::ReportResult {
            job_id,
            refusal: Some(error.into()),
            ..Default::default()
        },
    }
}

pub fn convert_explanation(explanation: JobExplanation) -> pb::ExplainJobResponse {
    let (job, mut decision, has_outcome) = match explanation {
        JobExplanation::Pending(explanation) => return build_explanation_response(explanation),
        JobExplanation::NotPending {
            job,
            decision,
            has_outcome,
        } => (build_job(*job), decision, has_outcome),
    };

    let mut sentences = Vec::new();
    if let Some(decision) = &mut decision {
        limit_decision(decision);
        decision.summary = format_assignment(decision);
        sentences.push(decision.summary.clone());
    }
    if has_outcome || !job.message.is_empty() {
        sentences.push(format_state(&job));
    }

    pb::ExplainJobResponse {
        state: job.state,
        decision,
        summary: sentences.join(" "),
        diagnostics: job.diagnostics,
        ..Default::default()
    }
}

fn format_assignment(decision: &pb::Decision) -> String {
    let choice = decision.clusters.first();
    let cluster = choice.map_or("", |choice| &choice.cluster);
    let percent = choice.map_or(0.0, |choice| choice.share * 100.0);
    let policy = match decision.policy_revision {
        0 => "uniform routing".to_owned(),
        revision => format!(
            "revision {revision} of the policy of {}",
            decision.policy_queue
        ),
    };
    format!("It was assigned to {cluster}, which had a share of {percent:.0}% under {policy}.")
}

fn format_state(job: &pb::Job) -> String {
    let state = job
        .state()
        .as_str_name()
        .trim_start_matches("JOB_STATE_")
        .to_lowercase();
    match strip_state_prefix(job).trim_end_matches('.') {
        "" => format!("Its state is {state}."),
        message if job.stopping => format!("It is being stopped ({message})."),
        message => format!("Its state is {state}: {message}."),
    }
}
