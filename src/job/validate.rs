//! Validates a job's user and its stages against its queue's limits, and derives its scheduling
//! requirements. Entry point: [`validate_job`].
//!
//! The message "Must provide user in request" is Mantis's, and its callers match on it.

use super::{
    application::find_hadoop_rpc_launch,
    context::ValidationContext,
    limits::MAX_NAME_BYTES,
    max_runtime::get_max_runtime_ms,
    record::{JobRequirements, LaunchKind},
    total_request::compute_total_request,
    violations::Violations,
};
use crate::{
    error::truncate_for_message,
    pb::{self, job_definition::Launch, yarn_launch::Program},
};

/// The result of validation. The other fields are reliable only if `violations` is empty.
#[derive(Clone, Debug, PartialEq)]
pub struct ValidatedJob {
    pub requirements: JobRequirements,
    /// 0 for no limit.
    pub max_runtime_ms: i64,
    pub violations: Vec<pb::Violation>,
}

/// Validates a definition from [`super::parse_submission`], without repeating that function's checks.
pub fn validate_job(definition: &pb::JobDefinition, context: &ValidationContext) -> ValidatedJob {
    let mut violations = Violations::default();
    let launch_kind = get_launch_kind(definition);

    validate_user(&definition.user, launch_kind, &mut violations);
    let request = compute_total_request(definition, context, launch_kind, &mut violations);

    let max_runtime_ms = get_max_runtime_ms(definition);
    let shell_command_runtime_ms = match &definition.launch {
        Some(Launch::Yarn(yarn)) if matches!(yarn.program, Some(Program::Command(_))) => {
            match definition.max_runtime {
                Some(_) => max_runtime_ms,
                None => JobRequirements::UNLIMITED_RUNTIME_MS,
            }
        }
        _ => 0,
    };
    let submitted_queue = match definition.queue.as_str() {
        "" => "default",
        queue => queue,
    };

    let requirements = JobRequirements {
        total_request: request.resources,
        last_container: request.last_container,
        master_container: request.master_container,
        pod_sizes: request.pod_sizes,
        launch: launch_kind.into(),
        partition: request.partition,
        partition_requests: request.partition_requests,
        selector: definition.cluster_selector.clone(),
        preferred_cluster: definition.preferred_cluster.clone(),
        pinned_cluster: definition.cluster.clone(),
        submitted_queue: submitted_queue.into(),
        rejected_by: Vec::new(),
        has_unverified_user: find_hadoop_rpc_launch(definition)
            .is_some_and(|launch| !launch.kerberos_authenticated),
        shell_command_runtime_ms,
    };
    ValidatedJob {
        requirements,
        max_runtime_ms,
        violations: violations.into_vec(),
    }
}

/// Returns a violation if YARN would run a job of `user` as another user. Hadoop parses a name with
/// `@` or `/` as a Kerberos principal, and by default uses only its first component.
pub fn validate_hadoop_user(user: &str) -> Option<pb::Violation> {
    if !user.contains(['@', '/']) {
        return None;
    }

    let message = "a job that can run on YARN needs a user without @ or /, because Hadoop would run it \
                   under a shorter name that can be another user's: list the user's domain in \
                   auth.strip_domains, or use a credential with a plain user name";
    Some(pb::Violation {
        value: truncate_for_message(user).into(),
        ..pb::Violation::new("job.user", "USER_INVALID_FOR_YARN", message)
    })
}

fn get_launch_kind(definition: &pb::JobDefinition) -> LaunchKind {
    match &definition.launch {
        None => LaunchKind::Unspecified,
        Some(Launch::Yarn(_)) => LaunchKind::Yarn,
        Some(Launch::Mantis(_)) => LaunchKind::Mantis,
        Some(Launch::Task(_)) => LaunchKind::Task,
        Some(Launch::Container(_)) => LaunchKind::Container,
        Some(Launch::HadoopRpc(_)) => LaunchKind::HadoopRpc,
        Some(Launch::Submitter(submitter)) if submitter.needs_yarn => LaunchKind::YarnSubmitter,
        Some(Launch::Submitter(submitter)) if submitter.needs_kubernetes => {
            LaunchKind::KubernetesSubmitter
        }
        Some(Launch::Submitter(_)) => LaunchKind::Submitter,
    }
}

fn validate_user(user: &str, launch_kind: LaunchKind, violations: &mut Violations) {
    if user.trim().is_empty() {
        violations.add("job.user", "USER_MISSING", "Must provide user in request");
        return;
    }

    let is_single_line = violations.check_single_line("job.user", user, MAX_NAME_BYTES);
    if is_single_line && user.trim() != user {
        // Such a name is displayed like another user's, but would have a separate user limit.
        let message = "a user name must not have leading or trailing whitespace";
        violations.add_with_value("job.user", "NAME_INVALID", message, user);
    }

    if matches!(
        launch_kind,
        LaunchKind::Yarn | LaunchKind::YarnSubmitter | LaunchKind::HadoopRpc
    ) && let Some(violation) = validate_hadoop_user(user)
    {
        violations.push(violation);
    }
}
