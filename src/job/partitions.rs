//! The partitions of a job's stages: their validation, and the job's request in each of them.

use std::collections::BTreeSet;

use super::{
    limits::MAX_NAME_BYTES,
    record::PartitionRequest,
    stages::{StageSource, iter_indexed_stages},
    violations::Violations,
};
use crate::{
    pb::{self, job_definition::Launch},
    resources::{DEFAULT_PARTITION_LABEL, Resources},
};

/// The limit on the distinct partitions of one job's stages. The job's own counts as one.
const MAX_STAGE_PARTITIONS: usize = 8;

/// Returns the partition of `stage`, given the job's. The result is empty for unlabelled nodes.
pub(super) fn resolve_stage_partition<'a>(stage: &'a pb::Stage, job_partition: &'a str) -> &'a str {
    match stage.partition.as_str() {
        "" => job_partition,
        DEFAULT_PARTITION_LABEL => "",
        partition => partition,
    }
}

pub(super) fn validate_stage_partitions(
    definition: &pb::JobDefinition,
    violations: &mut Violations,
) {
    let is_mantis_job = matches!(definition.launch, Some(Launch::Mantis(_)));
    let mut partitions = BTreeSet::new();

    for indexed_stage in iter_indexed_stages(&definition.stages, StageSource::Definition) {
        let partition = indexed_stage.stage.partition.as_str();
        partitions.insert(partition);
        if partition.is_empty() {
            continue;
        }

        let field = indexed_stage.format_field_path("partition", "");
        if violations.check_single_line(&field, partition, MAX_NAME_BYTES) && is_mantis_job {
            let message = "Mantis has no node labels: select agents with a scheduling attribute";
            violations.add_with_value(field, "PARTITION_UNSUPPORTED", message, partition);
        }
    }

    let partition_count = partitions.len();
    if partition_count > MAX_STAGE_PARTITIONS {
        let message = format_args!(
            "the stages use {partition_count} partitions, but at most {MAX_STAGE_PARTITIONS} are allowed"
        );
        violations.add_with_limit(
            "job.stages",
            "TOO_MANY",
            message,
            partition_count,
            MAX_STAGE_PARTITIONS,
        );
    }
}

/// Sums the requests of a job's stages by partition, in the order of each partition's first stage.
#[derive(Default)]
pub(super) struct PartitionTotals {
    totals: Vec<PartitionTotal>,
}

struct PartitionTotal {
    request: PartitionRequest,
    highest_stage_number: i32,
}

impl PartitionTotals {
    pub fn add_stage(
        &mut self,
        partition: &str,
        stage_number: i32,
        container: Resources,
        instance_count: i64,
    ) {
        let total = self.get_or_insert_total(partition);
        total.request.total_request += &container.multiply_by(instance_count);
        if stage_number >= total.highest_stage_number {
            total.highest_stage_number = stage_number;
            total.request.last_container = container;
        }
    }

    /// Adds the containers that an application will request after its stages, whose sizes are unknown.
    /// None of them counts as a last container, which the user limit would exclude.
    pub fn add_remainder(&mut self, partition: &str, amounts: &Resources) {
        let total = self.get_or_insert_total(partition);
        total.request.total_request += amounts;
        total.highest_stage_number = i32::MAX;
    }

    /// Returns the request in the partition of the stage with the highest number.
    pub fn find_last_stage_request(&self) -> Option<&PartitionRequest> {
        let totals = self.totals.iter();
        let total = totals.max_by_key(|total| total.highest_stage_number)?;
        Some(&total.request)
    }

    /// Returns the value for [`super::JobRequirements::partition_requests`].
    pub fn into_split_requests(self) -> Vec<PartitionRequest> {
        if self.totals.len() < 2 {
            return Vec::new();
        }
        self.totals.into_iter().map(|total| total.request).collect()
    }

    fn get_or_insert_total(&mut self, partition: &str) -> &mut PartitionTotal {
        let mut totals = self.totals.iter();
        let existing_index = totals.position(|total| total.request.partition == partition);

        let index = existing_index.unwrap_or_else(|| {
            self.totals.push(PartitionTotal {
                request: PartitionRequest {
                    partition: partition.to_owned(),
                    ..PartitionRequest::default()
                },
                highest_stage_number: i32::MIN,
            });
            self.totals.len() - 1
        });
        &mut self.totals[index]
    }
}
