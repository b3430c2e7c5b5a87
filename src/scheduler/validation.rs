//! Validates a job for one queue: its resources, its partition, and whether it could ever be
//! assigned. Entry point: [`validate_for_queue`].

use std::collections::BTreeMap;

use super::{
    decision::{ClusterExclusions, format_infeasible},
    limits::{CapacityBasis, ClusterFit, LimitCheck, LimitKind, QuotaRequest, find_blocking_limit},
    routing,
    state::{Cluster, ClusterIndex, SchedulingState},
};
use crate::{
    error::truncate_for_message,
    job::{self, JobRequirements, LaunchKind, ValidationContext},
    pb::{self, Violation},
    queues::Queue,
    resources::Resources,
};

pub struct QueueValidation {
    pub requirements: JobRequirements,
    /// 0 for no limit.
    pub max_runtime_ms: i64,
    /// Set if the job exceeds a limit even on an idle fleet. A queue in observe mode accepts it.
    pub infeasibility: Option<Infeasibility>,
}

#[derive(Clone)]
pub struct Infeasibility {
    pub kind: LimitKind,
    pub violation: Violation,
}

/// Appends to `violations`. `queue` is empty if placement failed.
pub fn validate_for_queue(
    state: &SchedulingState,
    definition: &pb::JobDefinition,
    queue: &str,
    violations: &mut Vec<Violation>,
) -> QueueValidation {
    let leaf = state.queues.find_leaf(queue).map(|leaf| leaf.queue);
    let mut validated = validate_resources(state, definition, queue, leaf);
    violations.append(&mut validated.violations);
    violations.extend(validate_command_runtime(state, &validated.requirements));

    let mut result = QueueValidation {
        requirements: validated.requirements,
        max_runtime_ms: validated.max_runtime_ms,
        infeasibility: None,
    };
    let Some(leaf) = leaf else {
        return result;
    };

    validate_partition_access(definition, &result.requirements, leaf, queue, violations);
    if let Some(violation) = job::validate_hadoop_user(&definition.user)
        && may_run_as_hadoop_user(state, &result.requirements)
    {
        violations.push(violation);
    }
    if routing::get_router(state, queue).is_ok_and(|router| router.rejects_all()) {
        let message = format!("the policy of {queue} rejects every job");
        violations.push(Violation::new("job.queue", "POLICY_REJECTS_ALL", message));
    }

    let is_decidable =
        state.clusters.is_capacity_known() || is_excluded_by_settings(state, &result.requirements);
    if violations.is_empty() && is_decidable {
        let request = QuotaRequest::from_definition(definition, queue, &result.requirements);
        match check_feasibility(state, &request, &result.requirements) {
            Ok(infeasibility) => result.infeasibility = infeasibility,
            Err(exclusions) => {
                violations.push(build_incompatibility(
                    state,
                    &definition.cluster,
                    &exclusions,
                ));
            }
        }
    }
    result
}

/// Whether the job is an application that no cluster's settings admit, regardless of the clusters' reports.
fn is_excluded_by_settings(state: &SchedulingState, requirements: &JobRequirements) -> bool {
    let mut clusters = state.clusters.iter();
    requirements.launch() == LaunchKind::HadoopRpc
        && clusters.all(|cluster| cluster.check_rpc_access(requirements).is_err())
}

/// A YARN `command` needs a `max_runtime` unless some cluster has no `max_command_runtime`.
fn validate_command_runtime(
    state: &SchedulingState,
    requirements: &JobRequirements,
) -> Option<Violation> {
    let mut clusters = state.config.clusters.iter();
    if requirements.shell_command_runtime_ms != JobRequirements::UNLIMITED_RUNTIME_MS
        || clusters.any(|cluster| cluster.max_command_runtime.is_none())
    {
        return None;
    }

    let message = "no cluster has master_binary, so YARN kills a shell command after the cluster's master \
                   expiry interval (15 minutes by default): set a lower max_runtime, or run an \
                   ApplicationMaster with master_command";
    Some(Violation::new(
        "job.max_runtime",
        "MAX_RUNTIME_MISSING",
        message,
    ))
}

fn validate_partition_access(
    definition: &pb::JobDefinition,
    requirements: &JobRequirements,
    leaf: &Queue,
    queue: &str,
    violations: &mut Vec<Violation>,
) {
    for request in requirements.iter_partition_requests() {
        if leaf.can_access_partition(request.partition) {
            continue;
        }

        let mut stages = definition.stages.iter();
        let field = match stages.position(|stage| stage.partition == request.partition) {
            Some(index) => format!("job.stages[{index}].partition"),
            None => "job.partition".to_owned(),
        };
        let partition = truncate_for_message(request.partition);
        let message = format!("{queue} may not use the partition {partition:?}");
        violations.push(Violation::new(field, "PARTITION_NOT_ACCESSIBLE", message));
    }
}

/// Whether a submitter job that does not request YARN may still be assigned to a cluster that needs a
/// Hadoop user. For the launches that always need one, `job::validate_job` checks the user.
fn may_run_as_hadoop_user(state: &SchedulingState, requirements: &JobRequirements) -> bool {
    requirements.launch() == LaunchKind::Submitter
        && state.clusters.iter().any(|cluster| {
            cluster.capabilities().requires_hadoop_user
                && cluster.check_compatible(requirements).is_ok()
        })
}

fn validate_resources(
    state: &SchedulingState,
    definition: &pb::JobDefinition,
    queue: &str,
    leaf: Option<&Queue>,
) -> job::ValidatedJob {
    let config = state.queues.config();
    let context = ValidationContext {
        default_application_size: job::find_hadoop_rpc_launch(definition)
            .and_then(|launch| config.find_application_size(queue, &launch.application_type)),
        ..build_validation_context(state, queue, leaf)
    };
    job::validate_job(definition, &context)
}

/// The largest container that root's maximum allocation and `[job_limits]` allow, with the overrides of any queue.
pub fn compute_max_container_size(state: &SchedulingState) -> Resources {
    let overridden_paths = state.config.limits.queues.keys().map(String::as_str);
    std::iter::once("root")
        .chain(overridden_paths)
        .map(|path| job::compute_max_container_size(&build_validation_context(state, path, None)))
        .fold(Resources::ZERO, |largest, size| {
            largest.componentwise_max(&size)
        })
}

/// Without a `leaf`, the maximum allocation is root's.
fn build_validation_context<'a>(
    state: &'a SchedulingState,
    queue: &'a str,
    leaf: Option<&'a Queue>,
) -> ValidationContext<'a> {
    static NO_CUSTOM_MAXIMUMS: BTreeMap<String, i64> = BTreeMap::new();
    let config = state.queues.config();
    let maximum = leaf
        .or_else(|| config.get_queue("root"))
        .map(Queue::maximum_allocation);

    ValidationContext {
        limits: &state.config.limits,
        queue,
        default_partition: leaf.map_or("", |leaf| &leaf.default_partition),
        resource_types: state.queues.resource_types(),
        minimum_allocation: config.minimum_allocation(),
        max_memory_mb: maximum.and_then(|maximum| maximum.memory_mb),
        max_vcores: maximum.and_then(|maximum| maximum.vcores),
        max_custom: maximum.map_or(&NO_CUSTOM_MAXIMUMS, |maximum| &maximum.custom),
        has_rpc_cluster: state
            .config
            .clusters
            .iter()
            .any(|cluster| cluster.uses_hadoop_rpc),
        default_application_size: None,
    }
}

/// Returns the limit that the job exceeds on an idle fleet at peak capacity, if any. It is an
/// error if no cluster is compatible with the job.
fn check_feasibility(
    state: &SchedulingState,
    request: &QuotaRequest,
    requirements: &JobRequirements,
) -> Result<Option<Infeasibility>, ClusterExclusions> {
    let clusters = &state.clusters;
    let is_compatible =
        |index: &ClusterIndex| clusters[*index].check_compatible(requirements).is_ok();
    let fit = ClusterFit::new(state, request, CapacityBasis::Peak);

    // One cluster that is large enough decides the result, so the others are not listed then.
    let fitting_cluster = clusters
        .iter_indexes()
        .filter(is_compatible)
        .find(|index| fit.fits_on_cluster(*index));
    let compatible: Vec<_> = match fitting_cluster {
        Some(index) => vec![index],
        None => clusters.iter_indexes().filter(is_compatible).collect(),
    };
    if compatible.is_empty() {
        let filter_results: Vec<_> = clusters
            .iter()
            .map(|cluster| cluster.check_compatible(requirements))
            .collect();
        return Err(ClusterExclusions::new(clusters, &filter_results));
    }

    // A cluster or a label that has scaled to zero may scale up to any capacity.
    let may_scale_up = |cluster: &Cluster| {
        cluster.has_unknown_capacity()
            || requirements.iter_partition_requests().any(|request| {
                let partition = cluster.get_partition(request.partition);
                !request.partition.is_empty()
                    && partition.is_some_and(|partition| partition.peak_capacity.is_zero())
            })
    };
    let check = find_blocking_limit(state, request, &compatible, CapacityBasis::Peak);
    let is_definite = |check: &LimitCheck<&str>| {
        let mut indexes = clusters.iter_indexes().filter(is_compatible);
        check.job_count.is_some() || !indexes.any(|index| may_scale_up(&clusters[index]))
    };
    let check = check.filter(is_definite);
    Ok(check.map(|check| build_infeasibility(request.queue, &check.into_owned())))
}

fn build_incompatibility(
    state: &SchedulingState,
    pinned_cluster: &str,
    exclusions: &ClusterExclusions,
) -> Violation {
    if pinned_cluster.is_empty() || state.clusters.get(pinned_cluster).is_some() {
        let message = format!("no cluster is compatible with this job ({exclusions})");
        return Violation::new("job", "NO_CLUSTER_FOR_JOB", message);
    }

    let message =
        format!("no cluster has the id {pinned_cluster:?}; `schedgate clusters` lists them");
    Violation {
        value: pinned_cluster.to_owned(),
        ..Violation::new("job.cluster", "NO_CLUSTER_FOR_JOB", message)
    }
}

fn build_infeasibility(queue: &str, check: &LimitCheck) -> Infeasibility {
    let reason = match check.kind {
        LimitKind::UserLimit => "ABOVE_USER_CEILING",
        LimitKind::QueueMaximum => "ABOVE_QUEUE_MAXIMUM",
        LimitKind::ClusterCapacity
        | LimitKind::ClusterQueueMasters
        | LimitKind::ClusterUserMasters => "ABOVE_CLUSTER_CAPACITY",
        LimitKind::QueueParallelJobs
        | LimitKind::UserParallelJobs
        | LimitKind::ClusterParallelJobs => "NO_PARALLEL_JOBS",
    };
    let mut violation = Violation::new("job.stages", reason, format_infeasible(queue, check));

    (violation.value, violation.limit) = match check.job_count {
        Some(job_count) => ("1".to_owned(), job_count.max_jobs.to_string()),
        None => (check.requested.to_string(), check.limit.to_string()),
    };
    Infeasibility {
        kind: check.kind,
        violation,
    }
}
