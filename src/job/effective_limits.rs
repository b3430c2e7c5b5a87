//! Checks a job's stages against the limits of its queue.
//!
//! The messages of the form "requested … cannot be more than …" are Mantis's, and its callers match
//! on them.

use std::collections::BTreeMap;

use super::{
    context::ValidationContext,
    launch::find_resource_name_error,
    record::LaunchKind,
    stages::IndexedStage,
    violations::{Violations, format_entry_path},
};
use crate::resources::Resources;

const DEFAULT_MAX_VCORES: i64 = 8;
const DEFAULT_MAX_MEMORY_MB: i64 = 28_000;
const DEFAULT_MAX_NETWORK_MBPS: i64 = 1024;
const DEFAULT_MAX_STAGE_INSTANCES: i64 = 1500;
const MAX_DISK_MB: i64 = 100_000_000;
/// The limit on the instances of all stages, unless the limit for one stage is higher.
const MAX_JOB_INSTANCES: i64 = 100_000;
/// Kubernetes's limit on the `parallelism` of an Indexed Job.
const MAX_PODS: i64 = 100_000;

/// The names of a standard resource in a violation.
struct ResourceNames {
    display_name: &'static str,
    definition_field: &'static str,
    json_field: &'static str,
    reason: &'static str,
}

const MEMORY: ResourceNames = ResourceNames {
    display_name: "memory",
    definition_field: "memory_mb",
    json_field: "memoryMB",
    reason: "MEMORY_ABOVE_LIMIT",
};
const NETWORK: ResourceNames = ResourceNames {
    display_name: "network",
    definition_field: "network_mbps",
    json_field: "networkMbps",
    reason: "NETWORK_ABOVE_LIMIT",
};
const DISK: ResourceNames = ResourceNames {
    display_name: "disk",
    definition_field: "disk_mb",
    json_field: "diskMB",
    reason: "DISK_ABOVE_LIMIT",
};

/// The limits for one job, from `[job_limits]`, the maximum allocation and the defaults.
pub(super) struct EffectiveLimits<'a> {
    launch_kind: LaunchKind,
    max_vcores: i64,
    max_memory_mb: i64,
    max_network_mbps: i64,
    max_custom: &'a BTreeMap<String, i64>,
    max_stage_instances: i64,
    has_rpc_cluster: bool,
}

impl<'a> EffectiveLimits<'a> {
    pub fn new(context: &ValidationContext<'a>, launch_kind: LaunchKind) -> Self {
        let mut configured = context.limits.resolve_for_queue(context.queue);

        // Hadoop's maximum allocation does not apply to Mantis workers.
        if launch_kind != LaunchKind::Mantis {
            configured.max_vcores = select_lower_limit(configured.max_vcores, context.max_vcores);
            configured.max_memory_mb =
                select_lower_limit(configured.max_memory_mb, context.max_memory_mb);
        }

        if launch_kind == LaunchKind::Container {
            configured.max_instances = configured.max_instances.map(|limit| limit.min(MAX_PODS));
        }

        Self {
            launch_kind,
            max_vcores: configured.max_vcores.unwrap_or(DEFAULT_MAX_VCORES),
            max_memory_mb: configured.max_memory_mb.unwrap_or(DEFAULT_MAX_MEMORY_MB),
            max_network_mbps: configured
                .max_network_mbps
                .unwrap_or(DEFAULT_MAX_NETWORK_MBPS),
            max_custom: context.max_custom,
            has_rpc_cluster: context.has_rpc_cluster,
            max_stage_instances: configured
                .max_instances
                .unwrap_or(DEFAULT_MAX_STAGE_INSTANCES),
        }
    }

    /// Checks a stage's instance count, and `scaling_max`, the maximum of its scaling policy.
    pub fn check_stage_instances(
        &self,
        indexed_stage: IndexedStage,
        scaling_max: Option<i32>,
        violations: &mut Violations,
    ) {
        let limit = self.max_stage_instances;

        let instance_count = indexed_stage.stage.instances;
        if i64::from(instance_count) > limit {
            let field = indexed_stage.format_field_path("instances", "numberOfInstances");
            let message =
                format_args!("requested number of instances per stage cannot be more than {limit}");
            violations.add_with_limit(
                field,
                "INSTANCES_ABOVE_LIMIT",
                message,
                instance_count,
                limit,
            );
        }

        if let Some(scaling_max) = scaling_max
            && i64::from(scaling_max) > limit
        {
            let field = indexed_stage.format_field_path("scaling.max", "scalingPolicy.max");
            let message = format_args!(
                "requested number of instances per stage in scaling policy cannot be more than {limit}"
            );
            violations.add_with_limit(field, "SCALING_ABOVE_LIMIT", message, scaling_max, limit);
        }
    }

    /// Checks `instance_count`, the sum over all stages.
    pub fn check_job_instances(&self, instance_count: i64, violations: &mut Violations) {
        let limit = MAX_JOB_INSTANCES.max(self.max_stage_instances);
        if instance_count > limit {
            let message = format_args!(
                "the stages have {instance_count} instances in total, but at most {limit} are allowed"
            );
            violations.add_with_limit(
                "job.stages",
                "JOB_TOO_LARGE",
                message,
                instance_count,
                limit,
            );
        }
    }

    /// Checks `resources`, the request of one instance of a stage.
    pub fn check_instance_resources(
        &self,
        indexed_stage: IndexedStage,
        resources: &Resources,
        violations: &mut Violations,
    ) {
        let max_vcores = self.max_vcores;
        if resources.millicores > max_vcores.saturating_mul(1000) {
            let field = indexed_stage.format_resource_path("vcores", "cpuCores");
            let message =
                format_args!("requested CPU cannot be more than max CPU per worker {max_vcores}");
            violations.add_with_limit(
                field,
                "CPU_ABOVE_LIMIT",
                message,
                resources.vcores(),
                max_vcores,
            );
        }

        for (names, amount, limit) in [
            (MEMORY, resources.memory_mb, self.max_memory_mb),
            (NETWORK, resources.network_mbps, self.max_network_mbps),
            (DISK, resources.disk_mb, MAX_DISK_MB),
        ] {
            if amount > limit {
                let field =
                    indexed_stage.format_resource_path(names.definition_field, names.json_field);
                let message = format_args!(
                    "requested {} cannot be more than max {} per worker {limit}",
                    names.display_name, names.json_field
                );
                violations.add_with_limit(field, names.reason, message, amount, limit);
            }
        }

        if self.launch_kind == LaunchKind::Container && resources.network_mbps > 0 {
            let field = indexed_stage.format_resource_path(NETWORK.definition_field, "");
            let message = "network-mbps is requested, but Kubernetes cannot allocate bandwidth";
            violations.add_with_limit(
                field,
                "RESOURCE_UNSUPPORTED",
                message,
                resources.network_mbps,
                0,
            );
        }
        for (name, &amount) in resources.custom.iter() {
            self.check_custom_resource(indexed_stage, name, amount, violations);
        }
    }

    fn check_custom_resource(
        &self,
        indexed_stage: IndexedStage,
        name: &str,
        amount: i64,
        violations: &mut Violations,
    ) {
        let format_field = || {
            let entry_path = format_entry_path("custom", name).to_string();
            indexed_stage
                .format_resource_path(&entry_path, "")
                .to_string()
        };

        if let Some(cause) = self.get_unsupported_cause(indexed_stage, name) {
            let message = format_args!("{name} is requested, but {cause}");
            violations.add_with_limit(format_field(), "RESOURCE_UNSUPPORTED", message, amount, 0);
        } else if let Some(&limit) = self.max_custom.get(name)
            && amount > limit
        {
            let message =
                format_args!("requested {name} cannot be more than max {name} per worker {limit}");
            violations.add_with_limit(
                format_field(),
                "RESOURCE_ABOVE_LIMIT",
                message,
                amount,
                limit,
            );
        }
    }

    /// Returns why the stage cannot have the custom resource `name`, or `None` if it can.
    fn get_unsupported_cause(
        &self,
        indexed_stage: IndexedStage,
        name: &str,
    ) -> Option<&'static str> {
        match self.launch_kind {
            LaunchKind::Mantis => Some(
                "Mantis cannot allocate custom resources: select agents that have the resource with \
                 a scheduling attribute",
            ),
            LaunchKind::Yarn if indexed_stage.index == 0 && !self.has_rpc_cluster => Some(
                "YARN's REST API ignores custom resources for the container that runs the command: \
                 set a cluster's rpc_addresses, or select such nodes with partition",
            ),
            LaunchKind::Container => find_resource_name_error(name),
            _ => None,
        }
    }
}

/// Returns the largest container that an application may request. A custom resource without a limit is omitted.
pub fn compute_max_container_size(context: &ValidationContext) -> Resources {
    let limits = EffectiveLimits::new(context, LaunchKind::HadoopRpc);
    let mut size = Resources::new(limits.max_memory_mb, limits.max_vcores);
    for (name, amount) in limits.max_custom {
        size.set_custom(name, *amount);
    }
    size
}

/// `None` is no limit.
fn select_lower_limit(first: Option<i64>, second: Option<i64>) -> Option<i64> {
    first.into_iter().chain(second).min()
}
