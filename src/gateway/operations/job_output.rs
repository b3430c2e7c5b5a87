//! Returns the output of one attempt of a job.

use super::{admission::CallContext, operation::Operation, redaction::authorize_private_text};
use crate::{
    error::{Error, Result},
    gateway::Gateway,
    job::{Job, JobId, LaunchKind, OutputTail},
    pb,
    store::Store,
};

pub async fn get_job_output(
    gateway: &Gateway,
    context: &CallContext,
    request: pb::GetJobOutputRequest,
) -> Result<pb::GetJobOutputResponse> {
    context.require_operation(Operation::GetJobOutput)?;
    let job_id: JobId = request.id.parse()?;

    let job = gateway.get_stored_job(job_id).await?.job;
    authorize_private_text(context.caller(), &job)?;
    let attempt_number = parse_attempt_number(request.attempt, &job)?;

    gateway
        .read_store(move |store| read_output(store, &job, attempt_number))
        .await
}

fn parse_attempt_number(attempt: i32, job: &Job) -> Result<i32> {
    match attempt {
        ..0 => {
            let message = format!("attempt must not be negative, but is {attempt}");
            Err(Error::invalid("attempt", "NEGATIVE", message))
        }
        0 => Ok(job.get_attempt_number()),
        _ if attempt <= job.get_attempt_number() => Ok(attempt),
        _ => Err(Error::not_found("attempt", attempt)),
    }
}

fn read_output(
    store: &mut Store,
    job: &Job,
    attempt_number: i32,
) -> Result<pb::GetJobOutputResponse> {
    let (diagnostics, log_url) = if attempt_number == job.get_attempt_number() {
        (job.get_diagnostics().into(), job.get_log_url().into())
    } else {
        let event = store.find_attempt_end(job.id(), attempt_number)?;
        event.map_or_default(|event| (event.diagnostics, event.log_url))
    };

    let output = match store.find_output(job.id(), attempt_number)? {
        Some(output) => output,
        // An agent's diagnostics are not the command's output, which may be empty.
        None if job.requirements.launch() == LaunchKind::Task => OutputTail::default(),
        None => OutputTail::new(diagnostics.into()),
    };
    Ok(pb::GetJobOutputResponse {
        output: output.bytes().clone(),
        truncated: output.is_truncated(),
        log_url,
        attempt: attempt_number,
    })
}
