//! Compares a cluster's own settings with the gateway's, and finds those that weaken a guarantee.

use std::time::Duration;

use crate::{
    cli::output,
    clusters::{ClusterSettings, yarn::ClusterDescription},
    queues::QueueConfig,
};

const RECOVERY_KEY: &str = "yarn.resourcemanager.recovery.enabled";
const WORK_PRESERVING_KEY: &str = "yarn.resourcemanager.work-preserving-recovery.enabled";
const STORE_CLASS_KEY: &str = "yarn.resourcemanager.store.class";
const MAX_COMPLETED_KEY: &str = "yarn.resourcemanager.max-completed-applications";
const MASTER_EXPIRY_KEY: &str = "yarn.am.liveness-monitor.expiry-interval-ms";
const MONITOR_KEY: &str = "yarn.resourcemanager.scheduler.monitor.enable";
const DEFAULT_MAX_COMPLETED: i64 = 1000;
const MAX_LISTED_QUEUES: usize = 5;

pub struct SettingWarning {
    pub reason: &'static str,
    pub message: String,
}

pub fn list_setting_warnings(
    settings: &ClusterSettings,
    cluster: &ClusterDescription,
    config: &QueueConfig,
) -> Vec<SettingWarning> {
    let checks = [
        ("SETTINGS_NOT_READ", check_readable(cluster)),
        ("RECOVERY_DISABLED", check_recovery(cluster)),
        ("FEW_COMPLETED_APPLICATIONS", check_history(cluster)),
        ("PREEMPTION_DISABLED", check_preemption(cluster)),
        ("MASTER_SHARE_LOW", check_master_share(cluster)),
        (
            "MASTER_EXPIRY_DIFFERS",
            check_master_expiry(settings, cluster),
        ),
        (
            "SCHEDULER_ADDRESS_DIFFERS",
            check_scheduler_addresses(settings, cluster),
        ),
        (
            "MINIMUM_ALLOCATION_DIFFERS",
            check_minimum_allocation(cluster, config),
        ),
        ("CALCULATOR_DIFFERS", check_calculator(cluster, config)),
        (
            "ACL_ENFORCEMENT_DIFFERS",
            check_acl_enforcement(cluster, config),
        ),
    ];
    checks
        .into_iter()
        .filter_map(|(reason, message)| message.map(|message| SettingWarning { reason, message }))
        .collect()
}

fn check_readable(cluster: &ClusterDescription) -> Option<String> {
    let message = "the ResourceManager does not serve /conf to the gateway's user, so recovery and its other site \
                   settings are not checked";
    cluster
        .site_properties
        .is_empty()
        .then(|| message.to_owned())
}

fn check_recovery(cluster: &ClusterDescription) -> Option<String> {
    let store_class: String = cluster.parse_property(STORE_CLASS_KEY).unwrap_or_default();
    let has_volatile_store = [".NullRMStateStore", ".MemoryRMStateStore"]
        .iter()
        .any(|suffix| store_class.ends_with(suffix));
    let effect = "a restart of the ResourceManager loses the results of its unfinished jobs";

    if cluster.get_bool_property(RECOVERY_KEY) == Some(false) {
        Some(format!("{RECOVERY_KEY} is false, so {effect}"))
    } else if has_volatile_store {
        Some(format!("{STORE_CLASS_KEY} is {store_class}, so {effect}"))
    } else if cluster.get_bool_property(WORK_PRESERVING_KEY) == Some(false) {
        Some(format!(
            "{WORK_PRESERVING_KEY} is false, so a restart of the ResourceManager kills its running jobs"
        ))
    } else {
        None
    }
}

fn check_history(cluster: &ClusterDescription) -> Option<String> {
    let max_count: i64 = cluster.parse_property(MAX_COMPLETED_KEY)?;
    (max_count < DEFAULT_MAX_COMPLETED).then(|| {
        format!(
            "{MAX_COMPLETED_KEY} is {max_count}: if more applications finish between two polls, their jobs are lost"
        )
    })
}

fn check_preemption(cluster: &ClusterDescription) -> Option<String> {
    let leaves: Vec<_> = cluster.queues.iter().filter(|queue| queue.leaf).collect();
    if leaves.len() < 2 {
        return None;
    }

    let effect = "a job within its queue's guarantee waits until other queues' containers finish";
    if cluster.get_bool_property(MONITOR_KEY) == Some(false) {
        return Some(format!("{MONITOR_KEY} is false, so {effect}"));
    }

    let mut exempt_paths = Vec::new();
    for leaf in leaves {
        let mut partitions = leaf.partitions.iter();
        let can_borrow = partitions
            .any(|partition| partition.absolute_max_capacity > partition.absolute_capacity);
        if can_borrow && cluster.queue_details[&leaf.path].is_preemption_disabled {
            exempt_paths.push(leaf.path.as_str());
        }
    }
    let queues = format_queue_list(&exempt_paths)?;
    Some(format!("preemption is disabled in {queues}, so {effect}"))
}

fn check_master_share(cluster: &ClusterDescription) -> Option<String> {
    let mut paths = Vec::new();
    let mut max_fraction = 0.0_f64;
    for (path, details) in &cluster.queue_details {
        if let Some(share) = details.master_shares.get("")
            && share.fraction < 1.0
        {
            paths.push(path.as_str());
            max_fraction = max_fraction.max(share.fraction);
        }
    }

    let queues = format_queue_list(&paths)?;
    let percent = output::format_percent(max_fraction);
    Some(format!(
        "maximum-am-resource-percent is at most {percent} in {queues}; a shell command is an ApplicationMaster, so \
         such jobs remain pending above that share"
    ))
}

fn check_master_expiry(settings: &ClusterSettings, cluster: &ClusterDescription) -> Option<String> {
    let actual = Duration::from_millis(cluster.parse_property(MASTER_EXPIRY_KEY)?);
    let configured = settings.get_max_command_runtime()?;

    (actual < configured).then(|| {
        format!(
            "{MASTER_EXPIRY_KEY} is {}, but master_expiry is {}, so YARN can kill a command before its max_runtime",
            humantime::format_duration(actual),
            humantime::format_duration(configured)
        )
    })
}

fn check_scheduler_addresses(
    settings: &ClusterSettings,
    cluster: &ClusterDescription,
) -> Option<String> {
    let actual = &cluster.site_addresses.as_ref()?.scheduler_addresses;
    let configured = settings.yarn.list_scheduler_addresses();

    // The settings may use another name for a host, as they do in the same entry of `rpc_addresses`.
    let is_equivalent = |index: usize, address: &str, actual_address: &str| {
        let (host, port) = split_address(address);
        let rpc_address = settings.yarn.rpc_addresses.get(index);
        let is_rpc_host = rpc_address.is_some_and(|address| split_address(address).0 == host);
        address == actual_address || (is_rpc_host && port == split_address(actual_address).1)
    };
    let (_, mismatched_address) = configured.iter().enumerate().find(|(index, address)| {
        let mut actual_addresses = actual.iter();
        !actual_addresses.any(|actual_address| is_equivalent(*index, address, actual_address))
    })?;

    Some(format!(
        "ApplicationMasters are sent to {mismatched_address}, but yarn.resourcemanager.scheduler.address is {}: \
         set scheduler_addresses",
        actual.join(", ")
    ))
}

fn split_address(address: &str) -> (&str, &str) {
    address.rsplit_once(':').unwrap_or((address, ""))
}

fn check_minimum_allocation(cluster: &ClusterDescription, config: &QueueConfig) -> Option<String> {
    let cluster_mb = cluster.get_minimum_allocation_mb()?;
    let configured_mb = config.minimum_allocation().memory_mb;

    (cluster_mb != configured_mb).then(|| {
        format!(
            "the minimum allocation is {cluster_mb} MiB on the cluster, but quota usage is counted in units of \
             {configured_mb} MiB"
        )
    })
}

fn check_calculator(cluster: &ClusterDescription, config: &QueueConfig) -> Option<String> {
    let (actual, configured) = match (cluster.counts_vcores?, config.calculator().counts_vcores()) {
        (true, false) => ("DominantResourceCalculator", "DefaultResourceCalculator"),
        (false, true) => ("DefaultResourceCalculator", "DominantResourceCalculator"),
        _ => return None,
    };
    Some(format!(
        "resource-calculator is {actual} on the cluster, and {configured} in the files"
    ))
}

fn check_acl_enforcement(cluster: &ClusterDescription, config: &QueueConfig) -> Option<String> {
    let message = "yarn.acl.enable is true on the cluster, and false in the files, so the gateway accepts jobs that \
                   the cluster may reject";
    (cluster.get_bool_property("yarn.acl.enable")? && !config.enforces_acls())
        .then(|| message.to_owned())
}

/// Returns `None` for no paths.
fn format_queue_list(paths: &[&str]) -> Option<String> {
    match paths.split_at_checked(MAX_LISTED_QUEUES) {
        _ if paths.is_empty() => None,
        None | Some((_, [])) => Some(paths.join(", ")),
        Some((listed, others)) => Some(format!("{} and {} more", listed.join(", "), others.len())),
    }
}
