//! Parses the resources of one instance of a stage, and rounds them to what a cluster allocates.

use std::collections::BTreeMap;

use super::{
    mantis,
    record::LaunchKind,
    stages::{IndexedStage, StageSource},
    violations::Violations,
};
use crate::{
    pb::{self, stage::Size},
    resources::{FieldError, ParseOutput, ResourceTypes, Resources, round_up},
};

const MILLICORES_PER_VCORE: i64 = 1000;

/// Returns `None` if the stage specifies no resources. An invalid amount is reported and replaced
/// with zero, so that the other amounts can still be checked.
pub(super) fn parse_instance_resources(
    indexed_stage: IndexedStage,
    resource_types: &ResourceTypes,
    violations: &mut Violations,
) -> Option<Resources> {
    let resources = match indexed_stage.stage.size.as_ref()? {
        // The parser of Mantis JSON has validated these amounts.
        Size::Resources(proto) if indexed_stage.source == StageSource::MantisJson => proto.into(),
        Size::Resources(proto) => parse_proto(indexed_stage, proto, resource_types, violations),
        Size::ResourcesText(text) => parse_text(indexed_stage, text, resource_types, violations),
    };
    Some(resources)
}

/// Returns the resources that a cluster allocates for an instance that requests `requested`.
pub(super) fn normalize_resources(
    requested: Resources,
    launch_kind: LaunchKind,
    minimum_allocation: &Resources,
) -> Resources {
    match launch_kind {
        LaunchKind::Yarn | LaunchKind::YarnSubmitter | LaunchKind::HadoopRpc => {
            let with_whole_vcores = Resources {
                millicores: round_up(requested.millicores, MILLICORES_PER_VCORE),
                ..requested
            };
            with_whole_vcores
                .componentwise_max(minimum_allocation)
                .zip_with(minimum_allocation, round_up)
        }
        LaunchKind::Mantis => mantis::normalize_resources(requested),
        LaunchKind::Unspecified
        | LaunchKind::Task
        | LaunchKind::Container
        | LaunchKind::Submitter
        | LaunchKind::KubernetesSubmitter => requested,
    }
}

fn parse_text(
    indexed_stage: IndexedStage,
    text: &str,
    resource_types: &ResourceTypes,
    violations: &mut Violations,
) -> Resources {
    let output = ParseOutput::from_text(text, Some(resource_types));
    for error in &output.errors {
        let field = indexed_stage.format_field_path("resources_text", "");
        violations.add_with_value(field, "RESOURCES_INVALID", error, text);
    }

    if output.is_missing("vcores") {
        report_missing_amount(indexed_stage, "vcores", violations);
    }
    if output.is_missing("memory") {
        report_missing_amount(indexed_stage, "memory_mb", violations);
    }
    output.resources
}

fn parse_proto(
    indexed_stage: IndexedStage,
    proto: &pb::Resources,
    resource_types: &ResourceTypes,
    violations: &mut Violations,
) -> Resources {
    let resources = match Resources::try_from_proto(proto, Some(resource_types)) {
        Ok(resources) => resources,
        Err(errors) => {
            for FieldError { field, message } in errors {
                let field_path = indexed_stage.format_resource_path(&field, "");
                let value = format_amount(proto, &field);
                violations.add_with_value(field_path, "RESOURCES_INVALID", message, value);
            }
            extract_valid_amounts(proto)
        }
    };

    if proto.vcores == 0.0 {
        report_missing_amount(indexed_stage, "vcores", violations);
    }
    if proto.memory_mb == 0 {
        report_missing_amount(indexed_stage, "memory_mb", violations);
    }
    resources
}

/// Returns the value of the standard resource `field`, or an empty string for a custom resource.
fn format_amount(proto: &pb::Resources, field: &str) -> String {
    match field {
        "vcores" => proto.vcores.to_string(),
        "memory_mb" => proto.memory_mb.to_string(),
        "disk_mb" => proto.disk_mb.to_string(),
        "network_mbps" => proto.network_mbps.to_string(),
        _ => String::new(),
    }
}

/// Returns the standard resources of `proto`, with zero in place of each invalid amount.
fn extract_valid_amounts(proto: &pb::Resources) -> Resources {
    let standard_resources = pb::Resources {
        vcores: if proto.vcores.is_finite() {
            proto.vcores
        } else {
            0.0
        },
        custom: BTreeMap::new(),
        ..*proto
    };
    Resources::from(&standard_resources).componentwise_max(&Resources::ZERO)
}

fn report_missing_amount(indexed_stage: IndexedStage, name: &str, violations: &mut Violations) {
    let field = indexed_stage.format_resource_path(name, "");
    let stage_number = indexed_stage.number;
    let message =
        format_args!("an instance of stage {stage_number} requires {name} greater than 0");
    violations.add_with_limit(field, "RESOURCES_INVALID", message, 0, "above 0");
}
