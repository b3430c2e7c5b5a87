//! Selects the checks for a job's kind of launch.

use super::{
    container::validate_container_launch, hadoop_rpc::validate_hadoop_rpc_launch,
    task::validate_task_launch, yarn::validate_yarn_launch,
};
use crate::{
    job::violations::Violations,
    pb::{self, job_definition::Launch},
};

const MAX_COMMAND_DIGEST_BYTES: usize = 256;

pub(in crate::job) fn validate_launch(definition: &pb::JobDefinition, violations: &mut Violations) {
    match &definition.launch {
        Some(Launch::Yarn(yarn)) => validate_yarn_launch(definition, yarn, violations),
        Some(Launch::Task(task)) => validate_task_launch(task, violations),
        Some(Launch::Container(container)) => {
            validate_container_launch(definition, container, violations);
        }
        Some(Launch::Submitter(submitter)) => validate_submitter_launch(submitter, violations),
        Some(Launch::HadoopRpc(launch)) => validate_hadoop_rpc_launch(launch, violations),
        // Mantis JSON is validated while it is parsed.
        Some(Launch::Mantis(_)) | None => {}
    }
}

fn validate_submitter_launch(submitter: &pb::SubmitterLaunch, violations: &mut Violations) {
    let field = "job.submitter.command_digest";
    violations.check_single_line(field, &submitter.command_digest, MAX_COMMAND_DIGEST_BYTES);

    if submitter.needs_yarn && submitter.needs_kubernetes {
        let message = "needs_yarn and needs_kubernetes are both set, but a job runs on one cluster";
        violations.add("job.submitter.needs_kubernetes", "LAUNCH_INVALID", message);
    }
    if submitter.starts_driver_pod && !submitter.needs_kubernetes {
        let message = "starts_driver_pod requires needs_kubernetes";
        violations.add("job.submitter.needs_kubernetes", "LAUNCH_INVALID", message);
    }
}
