//! Applies the reports of lease holders, including the output that they upload.

use std::sync::Arc;

use super::{
    admission::CallContext,
    arguments::{MAX_BATCH_ITEMS, validate_max_count, validate_single_line},
    audit_details::Denials,
    authorization::authorize_lease,
    operation::Operation,
    redaction::JobView,
};
use crate::{
    error::{Error, Result},
    gateway::{Batch, Caller, Gateway},
    job::{Job, JobUpdate, Outcome, OutputTail, StatusChange, describe_cause, has_scheme},
    pb::{self, EndReason, JobState},
    scheduler::{LeaseReport, SchedulingState, parse_amounts},
    store::estimate_job_cost,
};

const MAX_EXTERNAL_ID_BYTES: usize = 256;
const MAX_LOG_URL_BYTES: usize = 2048;

/// A job after a report on it was applied.
pub struct ReportOutcome {
    pub job: JobView,
    /// Whether the lease holder must stop the job's command.
    pub must_stop: bool,
}

struct AppliedReport {
    job: Arc<Job>,
    /// The report was on an attempt before the job's current one.
    is_on_earlier_attempt: bool,
}

/// Applies the reports in order, and returns a result for each.
pub async fn report_jobs(
    gateway: &Gateway,
    context: &CallContext,
    reports: Vec<pb::JobReport>,
) -> Result<impl Iterator<Item = Result<ReportOutcome>> + use<>> {
    context.require_operation(Operation::ReportJobs)?;
    validate_max_count("reports", reports.len(), MAX_BATCH_ITEMS)?;

    let snapshot = gateway.get_snapshot();
    let parsed_reports: Vec<_> = reports
        .into_iter()
        .enumerate()
        .map(|(index, report)| parse_report(index, report, &snapshot.state))
        .collect();

    let caller = context.caller().clone();
    let apply_slice = move |batch: &mut Batch, reports: Vec<Result<LeaseReport>>| {
        let results = reports
            .into_iter()
            .map(|report| apply_report(batch, &caller, report?));
        Ok(results.collect::<Vec<_>>())
    };
    let results = gateway
        .run_sliced_command(parsed_reports, estimate_report_cost, apply_slice)
        .await?;

    context.record_denials(Denials::from_results(&results));
    Ok(results
        .into_iter()
        .map(|result| result.map(|applied| build_report_outcome(&applied))))
}

fn estimate_report_cost(report: &Result<LeaseReport>) -> usize {
    let output = report
        .as_ref()
        .ok()
        .and_then(|report| report.output.as_ref());
    estimate_job_cost(0, output.map_or(0, |output| output.bytes().len()))
}

fn apply_report(batch: &mut Batch, caller: &Caller, report: LeaseReport) -> Result<AppliedReport> {
    let job = batch.get_job(report.update.job_id)?;
    // Such a report changes nothing, and the job may since have been reassigned to another cluster.
    let is_on_earlier_attempt = job.is_ended_lease(&report.token);
    if !is_on_earlier_attempt {
        authorize_lease(caller, &job)?;
    }

    let job = batch
        .scheduler
        .apply_lease_report(job, report, caller.actor())?;
    Ok(AppliedReport {
        job,
        is_on_earlier_attempt,
    })
}

fn build_report_outcome(applied: &AppliedReport) -> ReportOutcome {
    let job = &applied.job;
    let view = JobView::from_summary(job, String::new());
    ReportOutcome {
        must_stop: applied.is_on_earlier_attempt || view.proto().stopping || !job.uses_quota(),
        job: view,
    }
}

fn parse_report(
    index: usize,
    report: pb::JobReport,
    state: &SchedulingState,
) -> Result<LeaseReport> {
    let format_field = |name: &str| format!("reports[{index}].{name}");
    validate_single_line(
        &format_field("external_id"),
        &report.external_id,
        MAX_EXTERNAL_ID_BYTES,
    )?;
    if !report.log_url.is_empty() {
        validate_log_url(&format_field("log_url"), &report.log_url)?;
    }

    let used = match &report.used {
        Some(used) => {
            let resource_types = state.queues.resource_types();
            Some(parse_amounts(
                &format_field("used"),
                Some(used),
                Some(resource_types),
            )?)
        }
        None => None,
    };

    let update = JobUpdate {
        status: parse_status(index, &report)?,
        job_id: report.job_id.parse()?,
        external_id: report.external_id,
        log_url: report.log_url,
        diagnostics: report.message,
        used,
        ..JobUpdate::default()
    };
    let mut output = OutputTail::new(report.output);
    if report.output_truncated {
        output.mark_truncated();
    }

    Ok(LeaseReport {
        token: report.token,
        update,
        output: (!output.bytes().is_empty()).then_some(output),
    })
}

/// The URL may be signed, so no error quotes it.
fn validate_log_url(field: &str, url: &str) -> Result<()> {
    if url.len() <= MAX_LOG_URL_BYTES && has_scheme(url) && !url.contains(char::is_control) {
        return Ok(());
    }

    let message = format!(
        "log_url must be an absolute URL of at most {MAX_LOG_URL_BYTES} bytes, without control characters"
    );
    Err(Error::invalid(field, "URL_INVALID", message))
}

fn parse_status(index: usize, report: &pb::JobReport) -> Result<StatusChange> {
    let state = match JobState::try_from(report.state) {
        Ok(JobState::Unspecified) => return Ok(StatusChange::Unchanged),
        Ok(JobState::Running) => return Ok(StatusChange::Running),
        Ok(state @ (JobState::Succeeded | JobState::Failed | JobState::Cancelled)) => state,
        _ => {
            let message = format!(
                "state must be unset, RUNNING, SUCCEEDED, FAILED or CANCELLED, not the value {}",
                report.state
            );
            let field = format!("reports[{index}].state");
            return Err(Error::invalid(field, "UNKNOWN_STATE", message));
        }
    };

    let mut outcome = Outcome::new(state, "");
    outcome.exit_code = report.exit_code;
    if state == JobState::Failed {
        outcome.set_end_reason(parse_end_reason(index, report.end_reason)?);
    }
    outcome.message = describe_outcome(&outcome);
    Ok(StatusChange::Finished(outcome))
}

fn parse_end_reason(index: usize, number: i32) -> Result<EndReason> {
    match EndReason::try_from(number) {
        Ok(EndReason::Unspecified) => Ok(EndReason::Exited),
        Ok(EndReason::Cancelled | EndReason::MaxWait | EndReason::Lost) | Err(_) => {
            let message = format!(
                "end_reason must be a reason other than CANCELLED, MAX_WAIT and LOST, not the value {number}"
            );
            let field = format!("reports[{index}].end_reason");
            Err(Error::invalid(field, "UNKNOWN_END_REASON", message))
        }
        Ok(end_reason) => Ok(end_reason),
    }
}

fn describe_outcome(outcome: &Outcome) -> String {
    match (describe_cause(outcome.end_reason()), outcome.exit_code) {
        (Some(cause), Some(exit_code)) => format!("{cause}, exit code {exit_code}"),
        (Some(cause), None) => cause.to_owned(),
        (None, Some(exit_code)) => format!("exit code {exit_code}"),
        (None, None) => {
            let state_name = outcome.state().as_str_name();
            let state_name = state_name.trim_start_matches("JOB_STATE_");
            format!("lease holder reported state {state_name}")
        }
    }
}
