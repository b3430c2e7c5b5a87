//! Validates a YARN launch. It rejects what YARN would silently discard, corrupt or kill.

use std::{collections::BTreeMap, fmt};

use super::{environment::validate_yarn_environment, local_resources::validate_local_resources};
use crate::{
    job::violations::Violations,
    pb::{self, yarn_launch::Program},
};

/// The command and its environment are quoted, encoded in base64, and passed as one process argument.
const MAX_SCRIPT_BYTES: usize = 64 << 10;
/// YARN allows 10 tags, of which the gateway reserves 2.
const MAX_TAGS: usize = 8;
const MAX_TAG_BYTES: usize = 100;

pub(super) fn validate_yarn_launch(
    definition: &pb::JobDefinition,
    yarn: &pb::YarnLaunch,
    violations: &mut Violations,
) {
    let (command_field, command) = match &yarn.program {
        Some(Program::MasterCommand(command)) => ("job.yarn.master_command", command.as_str()),
        Some(Program::Command(command)) => ("job.yarn.command", command.as_str()),
        None => ("job.yarn.command", ""),
    };
    if command.trim().is_empty() {
        let message = "a YARN job requires a command or a master_command";
        violations.add(command_field, "COMMAND_MISSING", message);
    }
    // `validate_script_size` checks the length.
    violations.check_multiline_text(command_field, command, usize::MAX);

    if matches!(yarn.program, Some(Program::Command(_))) {
        validate_single_instance(definition, violations);
    }
    validate_first_stage_number(definition, violations);
    validate_yarn_environment(&yarn.environment, violations);
    validate_script_size(command, &yarn.environment, violations);

    validate_tags("job.yarn.tags", &yarn.tags, MAX_TAGS, violations);
    validate_local_resources(&yarn.local_resources, violations);
}

/// YARN runs a shell command in exactly one container, so further instances would use quota and never run.
fn validate_single_instance(definition: &pb::JobDefinition, violations: &mut Violations) {
    let Some(stage) = definition.stages.first() else {
        return;
    };
    let (field, instance_count) = match stage.scaling {
        Some(scaling) if stage.instances <= 1 => ("job.stages[0].scaling.max", scaling.max),
        _ => ("job.stages[0].instances", stage.instances),
    };

    if instance_count > 1 {
        let message = format_args!(
            "a YARN command runs in 1 container, but its first stage has {instance_count} instances: \
             submit one job for each instance, or use master_command"
        );
        violations.add_with_limit(field, "INSTANCES_ABOVE_LIMIT", message, instance_count, 1);
    }
}

fn validate_first_stage_number(definition: &pb::JobDefinition, violations: &mut Violations) {
    if let Some(first_stage) = definition.stages.first()
        && let Some(number) = first_stage.number
        && number > 1
    {
        let message = "list stage 1 first: the first stage of a YARN job is the container that runs its command";
        violations.add_with_value(
            "job.stages[0].number",
            "STAGE_NUMBER_INVALID",
            message,
            number,
        );
    }
}

fn validate_script_size(
    command: &str,
    environment: &BTreeMap<String, String>,
    violations: &mut Violations,
) {
    let mut script_bytes = count_quoted_bytes(command);
    for (name, value) in environment {
        script_bytes += "export =''\n".len() + name.len() + count_quoted_bytes(value);
    }

    if script_bytes > MAX_SCRIPT_BYTES {
        let message = format_args!(
            "the command and its environment are {script_bytes} bytes after shell quoting, but at most \
             {MAX_SCRIPT_BYTES} are allowed: supply a script as a local resource"
        );
        violations.add_with_limit(
            "job.yarn",
            "TOO_LONG",
            message,
            script_bytes,
            MAX_SCRIPT_BYTES,
        );
    }
}

/// Returns the length of `text` between single quotes, where each `'` is written as `'\''`.
fn count_quoted_bytes(text: &str) -> usize {
    text.len() + 3 * text.matches('\'').count()
}

pub(super) fn validate_tags(
    field: &str,
    tags: &[String],
    max_tags: usize,
    violations: &mut Violations,
) {
    if violations.check_count(field, tags.len(), max_tags) {
        for (index, tag) in tags.iter().enumerate() {
            validate_tag(format_args!("{field}[{index}]"), tag, violations);
        }
    }
}

fn validate_tag(field: fmt::Arguments, tag: &str, violations: &mut Violations) {
    if !violations.check_single_line(field, tag, MAX_TAG_BYTES) {
        return;
    }

    let prefix = tag.split_once('-').map_or(tag, |(prefix, _)| prefix);
    if tag.is_empty() || tag.trim() != tag || !tag.is_ascii() || tag.contains(',') {
        let message = "a YARN tag must be non-empty ASCII text, without commas and without leading or \
                       trailing whitespace";
        violations.add_with_value(field, "TAG_INVALID", message, tag);
    } else if prefix.eq_ignore_ascii_case("schedgate") {
        let message = "the tag schedgate and the prefix schedgate- are reserved for the gateway";
        violations.add_with_value(field, "TAG_INVALID", message, tag);
    }
}
