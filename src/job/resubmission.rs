//! Decides whether a job's definition can be submitted again, as a new job.

use crate::pb::{self, EndReason, job_definition::Launch};

/// Fails with a message unless `job` has finished, and its `definition` is sufficient to run it again.
pub fn validate_resubmission(job: &pb::Job, definition: &pb::JobDefinition) -> Result<(), String> {
    let id = &job.id;
    if job.end_reason() == EndReason::Unspecified {
        return Err(format!(
            "job {id} has not finished: wait for it or cancel it, and then resubmit it"
        ));
    }

    match definition.launch {
        Some(Launch::Submitter(_)) => Err(format!(
            "job {id} was started by its submitter, and the gateway does not have its command: run that command again"
        )),
        Some(Launch::HadoopRpc(_)) => Err(format!(
            "job {id} was submitted by a Hadoop client, and its application id runs only once: run that client again"
        )),
        Some(Launch::Yarn(_) | Launch::Mantis(_) | Launch::Task(_) | Launch::Container(_))
        | None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn job_that_its_client_started_cannot_be_resubmitted() {
        let job = pb::Job {
            end_reason: EndReason::Exited.into(),
            ..Default::default()
        };

        for (launch, expected) in [
            (Launch::Yarn(Default::default()), true),
            (Launch::Submitter(Default::default()), false),
            (Launch::HadoopRpc(Default::default()), false),
        ] {
            let definition = pb::JobDefinition {
                launch: Some(launch),
                ..Default::default()
            };
            let result = validate_resubmission(&job, &definition);
            assert_eq!(result.is_ok(), expected, "{definition:?}");
        }
    }
}
