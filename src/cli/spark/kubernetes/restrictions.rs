//! Rejects the properties with which an application's pods would not count toward its job's quota, or not stop with it.

use anyhow::ensure;

use super::role::ROLES;
use crate::cli::{spark::config::SparkConfig, usage_error::UsageError};

const ALLOCATOR: &str = "spark.kubernetes.allocation.pods.allocator";
/// The API server on which a driver creates its executors.
const DRIVER_MASTER: &str = "spark.kubernetes.driver.master";
/// The names by which a pod reaches the API server of its own cluster.
const IN_CLUSTER_HOSTS: [&str; 3] = [
    "kubernetes.default",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
];
/// The steps that set a pod's labels and resources.
const REQUIRED_FEATURE_STEPS: [&str; 2] = ["BasicDriverFeatureStep", "BasicExecutorFeatureStep"];

pub fn check_properties(config: &SparkConfig) -> anyhow::Result<()> {
    let allocator = config.get_property(ALLOCATOR);
    ensure!(
        matches!(allocator, "" | "direct"),
        UsageError(format!(
            "{ALLOCATOR} is {allocator:?}, whose controller would replace the pods that the gateway deletes: remove it"
        ))
    );

    let driver_master = config.get_property(DRIVER_MASTER);
    ensure!(
        driver_master.is_empty() || is_driver_only(config) || is_in_cluster_url(driver_master),
        UsageError(format!(
            "{DRIVER_MASTER} is {driver_master:?}, so the executors could run on another cluster than the one that \
             the gateway selects: remove it"
        ))
    );

    for role in ROLES {
        let key = role.format_key("pod.excludedFeatureSteps");
        for step in REQUIRED_FEATURE_STEPS {
            ensure!(
                !config.get_property(&key).contains(step),
                UsageError(format!(
                    "{key} excludes {step}, which sets the labels and resources of the job's pods: remove it"
                ))
            );
        }
    }
    Ok(())
}

/// Returns whether the driver runs every task itself, and so creates no executor.
pub fn is_driver_only(config: &SparkConfig) -> bool {
    config.get_property(DRIVER_MASTER).starts_with("local")
}

fn is_in_cluster_url(url: &str) -> bool {
    url::Url::parse(url).is_ok_and(|url| {
        url.host_str()
            .is_some_and(|host| IN_CLUSTER_HOSTS.contains(&host))
    })
}
