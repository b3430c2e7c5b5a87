//! Validates the structure of a job's stages: their numbers, instance counts and scaling ranges.
//!
//! It also formats the field paths of a stage, which depend on its [`StageSource`]. The messages
//! "Number of instance for stage …" and "No definition for stage …" are Mantis's, and its callers
//! match on them.

use std::fmt::{self, Display};

use super::violations::Violations;
use crate::pb::{self, job_definition::Launch, stage::Size};

pub(super) const MAX_STAGES: usize = 256;
pub(super) const JSON_STAGES_PATH: &str = "mantis_json.schedulingInfo.stages";

/// The part of the request that specifies a job's stages.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StageSource {
    Definition,
    MantisJson,
}

impl StageSource {
    fn get_stages_path(self) -> &'static str {
        match self {
            Self::Definition => "job.stages",
            Self::MantisJson => JSON_STAGES_PATH,
        }
    }
}

/// A stage with its index in the request.
#[derive(Clone, Copy)]
pub(super) struct IndexedStage<'a> {
    pub stage: &'a pb::Stage,
    /// The explicit stage number, or `index + 1` by default.
    pub number: i32,
    pub index: usize,
    pub source: StageSource,
}

impl IndexedStage<'_> {
    /// Lazily formats the path of a stage field, given its names in a definition and in Mantis JSON.
    pub fn format_field_path(self, definition_name: &str, json_name: &str) -> impl Display {
        let stages_path = self.source.get_stages_path();
        fmt::from_fn(move |formatter| match self.source {
            StageSource::Definition => {
                write!(formatter, "{stages_path}[{}].{definition_name}", self.index)
            }
            StageSource::MantisJson => {
                write!(formatter, "{stages_path}[\"{}\"].{json_name}", self.number)
            }
        })
    }

    /// Like [`Self::format_field_path`], for one resource of the stage's instances.
    pub fn format_resource_path(self, definition_name: &str, json_name: &str) -> impl Display {
        fmt::from_fn(move |formatter| {
            let resources_path = self.format_field_path("resources", "machineDefinition");
            match (self.source, &self.stage.size) {
                (StageSource::MantisJson, _) => write!(formatter, "{resources_path}.{json_name}"),
                (_, Some(Size::ResourcesText(_))) => {
                    self.format_field_path("resources_text", "").fmt(formatter)
                }
                _ => write!(formatter, "{resources_path}.{definition_name}"),
            }
        })
    }
}

/// Iterates over the first [`MAX_STAGES`] of `stages`, in order.
pub(super) fn iter_indexed_stages(
    stages: &[pb::Stage],
    source: StageSource,
) -> impl Iterator<Item = IndexedStage<'_>> + Clone {
    stages
        .iter()
        .take(MAX_STAGES)
        .enumerate()
        .map(move |(index, stage)| IndexedStage {
            stage,
            number: stage.number.unwrap_or(index as i32 + 1),
            index,
            source,
        })
}

pub(super) fn validate_stages(
    definition: &pb::JobDefinition,
    source: StageSource,
    violations: &mut Violations,
) {
    let stages_path = source.get_stages_path();
    let is_mantis_job = matches!(definition.launch, Some(Launch::Mantis(_)));

    if definition.stages.is_empty() {
        // A Mantis job without stages inherits those of its job cluster.
        if !is_mantis_job {
            let message =
                "a job requires at least one stage, with its instance count and resources";
            violations.add(stages_path, "STAGES_MISSING", message);
        }
        return;
    }
    if !violations.check_count(stages_path, definition.stages.len(), MAX_STAGES) {
        return;
    }

    let min_number = if is_mantis_job { 0 } else { 1 };
    validate_stage_numbers(&definition.stages, source, min_number, violations);
    for indexed_stage in iter_indexed_stages(&definition.stages, source) {
        validate_stage(indexed_stage, violations);
    }
}

fn validate_stage(indexed_stage: IndexedStage, violations: &mut Violations) {
    let IndexedStage { stage, number, .. } = indexed_stage;

    let instance_count = stage.instances;
    if instance_count < 1 {
        let field = indexed_stage.format_field_path("instances", "numberOfInstances");
        let message =
            format_args!("Number of instance for stage {number} must be >0, not {instance_count}");
        violations.add_with_limit(field, "INSTANCES_TOO_FEW", message, instance_count, 1);
    }

    if stage.size.is_none() {
        let field = indexed_stage.format_field_path("resources", "machineDefinition");
        let message = format_args!("stage {number} must specify the resources of one instance");
        violations.add(field, "SIZE_MISSING", message);
    }

    // The JSON parser validates its own scaling policies, because `stage` omits a disabled one.
    if let Some(scaling) = stage.scaling
        && indexed_stage.source == StageSource::Definition
    {
        validate_scaling(indexed_stage, scaling, violations);
    }
}

/// Checks that the numbers are unique, at least `min_number`, and consecutive from 1.
fn validate_stage_numbers(
    stages: &[pb::Stage],
    source: StageSource,
    min_number: i32,
    violations: &mut Violations,
) {
    let stages_path = source.get_stages_path();
    let mut is_defined = [false; MAX_STAGES + 1];
    let mut has_invalid_number = false;

    for indexed_stage in iter_indexed_stages(stages, source) {
        let number = indexed_stage.number;
        if number < min_number {
            let cause = "is not allowed: numbers start at 1, and only a Mantis job has a stage 0";
            report_invalid_number(indexed_stage, cause, violations);
            has_invalid_number = true;
        } else if let Some(is_number_defined) = is_defined.get_mut(number as usize) {
            if *is_number_defined {
                report_invalid_number(indexed_stage, "is specified twice", violations);
                has_invalid_number = true;
            }
            *is_number_defined = true;
        }
    }
    // An invalid number also causes a gap in the numbering, which needs no second violation.
    if has_invalid_number {
        return;
    }

    let stage_count = iter_indexed_stages(stages, source)
        .filter(|stage| stage.number != 0)
        .count();
    if stage_count == 0 {
        let message = "stage 0 only scales the other stages: the job requires a stage 1";
        violations.add(stages_path, "STAGES_MISSING", message);
    }
    for number in (1..=stage_count).filter(|number| !is_defined[*number]) {
        let message = format_args!(
            "No definition for stage {number} in scheduling info for {stage_count} stage job"
        );
        violations.add_with_value(stages_path, "STAGE_MISSING", message, number);
    }
}

fn report_invalid_number(indexed_stage: IndexedStage, cause: &str, violations: &mut Violations) {
    let number = indexed_stage.number;
    let field: &dyn Display = match indexed_stage.source {
        StageSource::Definition => &indexed_stage.format_field_path("number", ""),
        StageSource::MantisJson => &JSON_STAGES_PATH,
    };

    let message = format_args!("stage {number} {cause}");
    violations.add_with_value(field, "STAGE_NUMBER_INVALID", message, number);
}

/// Checks that `scaling` is a valid range that contains the stage's initial instance count.
pub(super) fn validate_scaling(
    indexed_stage: IndexedStage,
    scaling: pb::Scaling,
    violations: &mut Violations,
) {
    let pb::Scaling { min, max } = scaling;
    if min < 0 {
        let field = indexed_stage.format_field_path("scaling.min", "scalingPolicy.min");
        let message = format_args!("the scaling minimum must be 0 or more, not {min}");
        violations.add_with_limit(field, "SCALING_INVALID", message, min, 0);
    }
    if max < min {
        let field = indexed_stage.format_field_path("scaling.max", "scalingPolicy.max");
        let message = format_args!("the scaling maximum {max} is below the minimum {min}");
        violations.add_with_limit(field, "SCALING_INVALID", message, max, min);
        return;
    }

    let instance_count = indexed_stage.stage.instances;
    if instance_count >= 1 && !(min..=max).contains(&instance_count) {
        let number = indexed_stage.number;
        let field = indexed_stage.format_field_path("instances", "numberOfInstances");
        let message = format_args!(
            "stage {number} starts with {instance_count} instances, but scales from {min} to {max}"
        );
        let nearest_bound = instance_count.clamp(min, max);
        violations.add_with_limit(
            field,
            "INSTANCES_OUTSIDE_SCALING",
            message,
            instance_count,
            nearest_bound,
        );
    }
}
