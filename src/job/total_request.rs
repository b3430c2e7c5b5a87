//! Validates each stage of a job, and sums the resources that count against its quota.

use super::{
    application::{find_hadoop_rpc_launch, parse_declared_size},
    context::ValidationContext,
    effective_limits::EffectiveLimits,
    instance_resources::{normalize_resources, parse_instance_resources},
    limits::MAX_AMOUNT,
    mantis::{self, MantisRequest},
    partitions::{PartitionTotals, resolve_stage_partition},
    record::{LaunchKind, PartitionRequest, PodSize},
    stages::{StageSource, iter_indexed_stages},
    violations::Violations,
};
use crate::{
    pb::{self, stage::Size},
    resources::Resources,
};

pub(super) struct TotalRequest {
    /// The sum over all instances, with each autoscaling stage at its maximum.
    pub resources: Resources,
    /// The resources of one instance of the stage with the highest number.
    pub last_container: Resources,
    /// The partition of that stage.
    pub partition: String,
    /// Empty if all stages are in `partition`.
    pub partition_requests: Vec<PartitionRequest>,
    /// One instance of the first stage, if that is an ApplicationMaster; otherwise zero.
    pub master_container: Resources,
    /// Empty unless the job runs in pods.
    pub pod_sizes: Vec<PodSize>,
}

pub(super) fn compute_total_request(
    definition: &pb::JobDefinition,
    context: &ValidationContext,
    launch_kind: LaunchKind,
    violations: &mut Violations,
) -> TotalRequest {
    let limits = EffectiveLimits::new(context, launch_kind);
    let mantis_request = parse_mantis_stages(definition);
    let stage_source = match mantis_request {
        Some(_) => StageSource::MantisJson,
        None => StageSource::Definition,
    };
    let job_partition = context.resolve_job_partition(definition);
    let initial_violation_count = violations.len();

    let mut resources = Resources::ZERO;
    let mut instance_count = 0;
    let mut master_container = Resources::ZERO;
    let mut pod_sizes = Vec::new();
    let mut partition_totals = PartitionTotals::default();
    for indexed_stage in iter_indexed_stages(&definition.stages, stage_source) {
        // Mantis checks the maximum of a scaling policy even if the policy is disabled.
        let policy_max = mantis_request.as_ref().and_then(|request| {
            request
                .scaling_max_by_stage
                .get(&indexed_stage.number)
                .copied()
        });
        let scaling_max = indexed_stage.stage.scaling.map(|scaling| scaling.max);
        limits.check_stage_instances(indexed_stage, policy_max.or(scaling_max), violations);

        let Some(requested) =
            parse_instance_resources(indexed_stage, context.resource_types, violations)
        else {
            continue;
        };
        limits.check_instance_resources(indexed_stage, &requested, violations);

        let allocated = normalize_resources(requested, launch_kind, context.minimum_allocation);
        let max_instances = get_max_instances(indexed_stage.stage);
        resources += &allocated.multiply_by(max_instances);
        instance_count += max_instances;
        if indexed_stage.index == 0 && has_master_stage(&definition.stages, launch_kind) {
            master_container = allocated.clone();
        }

        let partition = resolve_stage_partition(indexed_stage.stage, job_partition);
        if is_pod_stage(indexed_stage.stage, launch_kind) {
            add_pod_size(&mut pod_sizes, partition, &allocated);
        }
        partition_totals.add_stage(partition, indexed_stage.number, allocated, max_instances);
    }

    if launch_kind == LaunchKind::Mantis && has_added_worker(&definition.stages, stage_source) {
        resources += &context.limits.mantis_added_worker;
    }

    if let Some(launch) = find_hadoop_rpc_launch(definition) {
        let remainder =
            compute_application_size(launch, context, violations).excess_over(&resources);
        resources += &remainder;
        partition_totals.add_remainder(job_partition, &remainder);
    }

    // The totals are meaningful only if every stage is valid.
    if violations.len() == initial_violation_count {
        limits.check_job_instances(instance_count, violations);
        check_total_amounts(&resources, violations);
    }

    let (partition, last_container) = match partition_totals.find_last_stage_request() {
        Some(request) => (request.partition.clone(), request.last_container.clone()),
        None => (job_partition.to_owned(), Resources::ZERO),
    };
    TotalRequest {
        resources,
        last_container,
        master_container,
        pod_sizes,
        partition,
        partition_requests: partition_totals.into_split_requests(),
    }
}

/// Returns, for each resource, the larger of the application's declared size and its queue's default.
fn compute_application_size(
    launch: &pb::HadoopRpcLaunch,
    context: &ValidationContext,
    violations: &mut Violations,
) -> Resources {
    let declared_size = parse_declared_size(&launch.tags, context.resource_types, violations);
    match context.default_application_size {
        Some(default_size) => declared_size.componentwise_max(default_size),
        None => declared_size,
    }
}

/// Returns whether an instance of `stage` is one pod. A submitter's `resources_text` is the total of
/// its application, and so does not specify the size of a pod.
fn is_pod_stage(stage: &pb::Stage, launch_kind: LaunchKind) -> bool {
    let is_total = launch_kind.is_submitter() && matches!(stage.size, Some(Size::ResourcesText(_)));
    launch_kind.runs_in_pods() && !is_total
}

fn add_pod_size(pod_sizes: &mut Vec<PodSize>, partition: &str, resources: &Resources) {
    let pod_size = PodSize {
        partition: partition.to_owned(),
        resources: resources.clone(),
    };
    if !pod_sizes.contains(&pod_size) {
        pod_sizes.push(pod_size);
    }
}

/// Returns the job's parsed Mantis JSON if that defines the stages. Its violations are discarded,
/// because `parse_submission` has reported them.
fn parse_mantis_stages(definition: &pb::JobDefinition) -> Option<MantisRequest> {
    let json = mantis::get_launch_json(definition)?;
    MantisRequest::parse_json(json, &mut Violations::default())
        .filter(|request| !request.stages.is_empty())
}

/// Returns whether the first stage is an ApplicationMaster. A submitter's only stage is the total of
/// its application, and so does not specify that size.
fn has_master_stage(stages: &[pb::Stage], launch_kind: LaunchKind) -> bool {
    match (launch_kind, stages) {
        (LaunchKind::Yarn | LaunchKind::HadoopRpc, _) => true,
        (LaunchKind::YarnSubmitter, [first, _, ..]) => get_max_instances(first) == 1,
        _ => false,
    }
}

fn get_max_instances(stage: &pb::Stage) -> i64 {
    let scaling_max = stage.scaling.map_or(0, |scaling| scaling.max);
    i64::from(stage.instances.max(scaling_max).max(0))
}

/// Returns whether Mantis adds a worker: it does so for an autoscaling job that has no stage 0. The
/// `scaling` of a definition has no strategy, so it only allows manual resizing.
fn has_added_worker(stages: &[pb::Stage], source: StageSource) -> bool {
    let is_autoscaling = source == StageSource::MantisJson
        && iter_indexed_stages(stages, source).any(|indexed| indexed.stage.scaling.is_some());
    is_autoscaling && iter_indexed_stages(stages, source).all(|indexed| indexed.number != 0)
}

fn check_total_amounts(total: &Resources, violations: &mut Violations) {
    let standard_amounts = [
        total.memory_mb,
        total.millicores,
        total.disk_mb,
        total.network_mbps,
    ];
    let exceeds_maximum = standard_amounts.iter().any(|amount| *amount > MAX_AMOUNT);
    let has_saturated = total.custom.values().any(|amount| *amount == i64::MAX);

    if exceeds_maximum || has_saturated {
        let message = "the total resources of the stages exceed the maximum supported amount";
        violations.add_with_limit("job.stages", "JOB_TOO_LARGE", message, total, MAX_AMOUNT);
    }
}
