//! Validates a container launch. It rejects what Kubernetes would reject, or could never start.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    environment::validate_container_environment, image::validate_image, task::validate_arguments,
};
use crate::{job::violations::Violations, pb, resources::KUBERNETES_GPU};

const COMMAND_FIELD: &str = "job.container.command";
/// Escaping can double the text, and etcd stores an object of at most 1.5 MiB.
const MAX_TEXT_BYTES: usize = 256 << 10;

/// A DNS subdomain, a slash, and a name of at most 63 characters.
static EXTENDED_RESOURCE_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let label = "[a-z0-9](?:[a-z0-9-]*[a-z0-9])?";
    let name = "[a-zA-Z0-9](?:[a-zA-Z0-9._-]{0,61}[a-zA-Z0-9])?";
    Regex::new(&format!(r"^{label}(?:\.{label})*/{name}$")).expect("the pattern is valid")
});

pub(super) fn validate_container_launch(
    definition: &pb::JobDefinition,
    container: &pb::ContainerLaunch,
    violations: &mut Violations,
) {
    validate_image(&container.image, violations);

    if let Some(program) = container.command.first()
        && program.trim().is_empty()
    {
        let message = "the first element of command, the program, must not be blank: omit command \
                       to run the image's entry point";
        violations.add(COMMAND_FIELD, "COMMAND_MISSING", message);
    }
    validate_arguments(COMMAND_FIELD, &container.command, violations);
    validate_container_environment(&container.environment, violations);
    validate_text_size(container, violations);
    validate_single_stage(&definition.stages, violations);
}

/// Returns why a pod cannot request the custom resource `name`, or `None` if it can.
pub(in crate::job) fn find_resource_name_error(name: &str) -> Option<&'static str> {
    if name == KUBERNETES_GPU {
        return Some("the gateway counts that resource under the name gpu: request gpu instead");
    }

    let is_reserved = name.contains("kubernetes.io/") || name.starts_with("requests.");
    (is_reserved || !EXTENDED_RESOURCE_PATTERN.is_match(name)).then_some(
        "Kubernetes accepts only an extended resource with a lower-case domain, such as \
         example.com/license",
    )
}

fn validate_text_size(container: &pb::ContainerLaunch, violations: &mut Violations) {
    let variables = container.environment.iter();
    let texts = variables.flat_map(|(name, value)| [name, value]);
    let byte_count: usize = texts.chain(&container.command).map(String::len).sum();

    if byte_count > MAX_TEXT_BYTES {
        let message = format_args!(
            "the command and its environment are {byte_count} bytes, but at most {MAX_TEXT_BYTES} \
             are allowed: store larger data in the image"
        );
        violations.add_with_limit(
            "job.container",
            "TOO_LONG",
            message,
            byte_count,
            MAX_TEXT_BYTES,
        );
    }
}

/// A Kubernetes Job has one pod template and a fixed number of pods.
fn validate_single_stage(stages: &[pb::Stage], violations: &mut Violations) {
    let stage_count = stages.len();
    if stage_count > 1 {
        let message = format_args!(
            "a container job has 1 stage, not {stage_count}: submit one job for each stage"
        );
        violations.add_with_limit("job.stages", "TOO_MANY", message, stage_count, 1);
    }

    if stages.first().is_some_and(|stage| stage.scaling.is_some()) {
        let message = "a container job has a fixed number of instances: remove scaling";
        violations.add("job.stages[0].scaling", "SCALING_INVALID", message);
    }
}
