//! Builds the command that submits an application to a job's Kubernetes cluster and namespace.
//!
//! Spark copies its configuration directory into the driver pod, so the directory is left unchanged.

use std::process::Command;

use anyhow::{Context, bail, ensure};

use super::{
    credentials::{CONTEXT, select_context},
    role::ROLES,
};
use crate::{
    cli::{
        placement::Placement,
        spark::{
            config::SparkConfig,
            properties::{KUBERNETES_MASTER_PREFIX, Properties},
        },
    },
    clusters::kubernetes::SERVER_URL_VARIABLE,
    pb,
};

const NAMESPACE: &str = "spark.kubernetes.namespace";

pub fn build_command(config: &SparkConfig, placement: &Placement) -> anyhow::Result<Command> {
    let cluster = &placement.cluster;
    let target = placement
        .kubernetes
        .as_ref()
        .with_context(|| format!("cluster {cluster} is not a Kubernetes cluster"))?;
    ensure!(
        !target.server_url.is_empty(),
        "the URL of the API server of cluster {cluster} is unknown: set {SERVER_URL_VARIABLE} in its `environment` setting"
    );
    ensure!(
        !target.namespace.is_empty(),
        "cluster {cluster} has no namespace for the queue {:?}",
        placement.queue
    );

    let mut overrides = build_property_overrides(target);
    for (key, job_value) in &overrides {
        if let Some(value) = config.get_explicit_property(key)
            && value != job_value
        {
            bail!(
                "{key} is {value:?}, but a job of {} on {cluster} requires {job_value:?}: remove it",
                placement.queue
            );
        }
    }
    if let Some(context) = select_context(config, placement, &target.server_url)? {
        overrides.insert(CONTEXT.into(), context);
    }

    let mut command = Command::new(&config.program);
    command
        .args(config.options.option_arguments())
        .arg("--master")
        .arg(format!("{KUBERNETES_MASTER_PREFIX}{}", target.server_url));
    for (key, value) in overrides {
        command.arg("--conf").arg(format!("{key}={value}"));
    }
    command.args(config.options.application_arguments());
    Ok(command)
}

/// Returns the properties that create the pods in the job's namespace and partition, with its labels.
fn build_property_overrides(target: &pb::KubernetesTarget) -> Properties {
    let mut overrides = Properties::from([(NAMESPACE.into(), target.namespace.clone())]);
    for role in ROLES {
        for (prefix, labels) in [
            ("label", &target.labels),
            ("node.selector", &target.node_selector),
        ] {
            for (name, value) in labels {
                overrides.insert(role.format_key(&format!("{prefix}.{name}")), value.clone());
            }
        }
    }
    overrides
}
