//! Converts a submission to a job definition, and performs the checks that do not depend on a queue.
//!
//! Entry point: [`parse_submission`].

use prost::Message;

use super::{
    application::find_hadoop_rpc_launch,
    launch::validate_launch,
    limits::MAX_DEFINITION_BYTES,
    mantis::{self, MantisRequest},
    max_runtime::validate_max_runtime,
    metadata::validate_metadata,
    partitions::validate_stage_partitions,
    retry::validate_retry_policy,
    stages::{StageSource, validate_stages},
    violations::{MALFORMED_PREFIX, Violations},
};
use crate::pb::{self, job_definition::Launch};

/// A submitted job, in the format of the request.
#[derive(Clone, Debug)]
#[allow(
    clippy::large_enum_variant,
    reason = "it is only passed as an argument, and boxing would add an allocation to each call"
)]
pub enum JobSource {
    Missing,
    Definition(pb::JobDefinition),
    MantisJson(String),
    /// The only source that may have a `hadoop_rpc` launch.
    HadoopRpc(pb::JobDefinition),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ParsedSubmission {
    /// `None` if the job is missing, malformed or too large.
    pub definition: Option<pb::JobDefinition>,
    pub violations: Vec<pb::Violation>,
    /// The value for [`super::Job::unique_tag`]. Empty unless Mantis JSON has a `userProvidedType`.
    pub unique_tag: String,
}

impl ParsedSubmission {
    fn without_definition(violations: Violations) -> Self {
        Self {
            violations: violations.into_vec(),
            ..Self::default()
        }
    }
}

/// Parses and validates a job. `job_cluster`, unless it is empty, is the name that the job must have.
pub fn parse_submission(source: JobSource, job_cluster: &str) -> ParsedSubmission {
    let mut violations = Violations::default();

    match source {
        JobSource::Missing => {
            violations.add("job", "MALFORMED_DEFINITION", MALFORMED_PREFIX);
            ParsedSubmission::without_definition(violations)
        }
        JobSource::HadoopRpc(definition) => {
            merge_and_validate(definition, None, "job", job_cluster, violations)
        }
        JobSource::Definition(definition) if find_hadoop_rpc_launch(&definition).is_some() => {
            let message =
                "hadoop_rpc is output only: submit the application with its Hadoop client";
            violations.add("job.hadoop_rpc", "LAUNCH_INVALID", message);
            ParsedSubmission::without_definition(violations)
        }
        JobSource::Definition(definition) => {
            if !violations.check_size("job", definition.encoded_len(), MAX_DEFINITION_BYTES) {
                return ParsedSubmission::without_definition(violations);
            }

            let mantis_request = mantis::get_launch_json(&definition)
                .and_then(|json| MantisRequest::parse_json(json, &mut violations));
            merge_and_validate(definition, mantis_request, "job", job_cluster, violations)
        }
        JobSource::MantisJson(json) => {
            let Some(mantis_request) = MantisRequest::parse_json(&json, &mut violations) else {
                return ParsedSubmission::without_definition(violations);
            };

            let definition = pb::JobDefinition {
                launch: Some(Launch::Mantis(pb::MantisLaunch { json })),
                ..Default::default()
            };
            merge_and_validate(
                definition,
                Some(mantis_request),
                "mantis_json",
                job_cluster,
                violations,
            )
        }
    }
}

/// Merges `mantis_request` into `definition`, and validates the result. `root_field` is the request
/// field that contains the job.
fn merge_and_validate(
    mut definition: pb::JobDefinition,
    mantis_request: Option<MantisRequest>,
    root_field: &str,
    job_cluster: &str,
    mut violations: Violations,
) -> ParsedSubmission {
    // The merge can replace the stages with those of the JSON, which have no partitions.
    validate_stage_partitions(&definition, &mut violations);

    let mut stage_source = StageSource::Definition;
    let mut unique_tag = String::new();
    if let Some(request) = mantis_request {
        if !request.stages.is_empty() {
            stage_source = StageSource::MantisJson;
        }
        unique_tag = request.merge_into(&mut definition, &mut violations);
    }

    validate_metadata(&definition, root_field, job_cluster, &mut violations);
    validate_max_runtime(&definition, &mut violations);
    validate_retry_policy(&definition, &mut violations);
    validate_stages(&definition, stage_source, &mut violations);
    validate_launch(&definition, &mut violations);

    ParsedSubmission {
        definition: Some(definition),
        violations: violations.into_vec(),
        unique_tag,
    }
}

/// Parses a Mantis job that has no stages as if it had been submitted with `scheduling_info_json`, the
/// `schedulingInfo` of its job cluster.
pub fn apply_scheduling_info(
    definition: &pb::JobDefinition,
    scheduling_info_json: &str,
) -> ParsedSubmission {
    let json = match mantis::replace_scheduling_info(definition, scheduling_info_json) {
        Ok(json) => json,
        Err(error) => {
            let message = format!("cannot parse the job cluster's schedulingInfo: {error}");
            return reject_scheduling_info("MALFORMED_DEFINITION", &message);
        }
    };

    let merged_definition = pb::JobDefinition {
        launch: Some(Launch::Mantis(pb::MantisLaunch { json })),
        ..definition.clone()
    };
    let parsed = parse_submission(JobSource::Definition(merged_definition), "");

    if let Some(definition) = &parsed.definition
        && definition.stages.is_empty()
        && parsed.violations.is_empty()
    {
        let message = "neither the job nor its job cluster has stages";
        return reject_scheduling_info("STAGES_MISSING", message);
    }
    parsed
}

fn reject_scheduling_info(reason: &str, message: &str) -> ParsedSubmission {
    let violation = pb::Violation::new("mantis_json.schedulingInfo", reason, message);
    ParsedSubmission {
        violations: vec![violation],
        ..ParsedSubmission::default()
    }
}
