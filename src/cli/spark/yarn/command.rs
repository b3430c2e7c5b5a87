//! Builds the command that submits an application to a job's YARN cluster.
//!
//! Environment variables select the cluster. The installation's `spark-env.sh` would override them, so each job has
//! its own copy of the configuration directory.

use std::{path::Path, process::Command};

use anyhow::{Context, bail, ensure};

use crate::cli::{
    placement::Placement,
    spark::{
        config::SparkConfig,
        properties::{self, Properties, Variables, is_resource_manager_address},
        spark_submit::PreparedCommand,
    },
    usage_error::UsageError,
};

/// Fails if a property selects a ResourceManager.
pub fn check_properties(properties: &Properties) -> anyhow::Result<()> {
    if let Some(key) = properties
        .keys()
        .find(|key| is_resource_manager_address(key))
    {
        bail!(UsageError(format!(
            "{key} would override the cluster that the gateway selects: remove it"
        )));
    }
    Ok(())
}

/// Builds the command that submits the application to the cluster and queue of `placement`, as its user.
pub fn prepare_command(
    config: &SparkConfig,
    placement: &Placement,
) -> anyhow::Result<PreparedCommand> {
    let hadoop_directory = find_hadoop_conf_directory(placement)?;
    let mut variables: Variables = placement.environment.clone();
    for name in ["HADOOP_CONF_DIR", "YARN_CONF_DIR"] {
        variables
            .entry(name.into())
            .or_insert_with(|| hadoop_directory.to_owned());
    }

    // The gateway attributes an application to the job only if it runs as the job's user.
    let user_source = config.find_user_source();
    if Placement::from_environment().is_some_and(|enclosing| enclosing.job_id == placement.job_id) {
        user_source.check_enclosing_user(&placement.user)?;
    }
    let user_options = user_source.apply_job_user(
        &placement.user,
        &mut variables,
        config.conf_directory.variables(),
    )?;

    let overrides = build_property_overrides(config, placement);
    let conf_directory = config
        .conf_directory
        .create_job_copy(hadoop_directory.as_ref(), &variables, &overrides)
        .context("cannot copy Spark's configuration directory")?;

    let mut command = Command::new(&config.program);
    command
        .envs(variables)
        .env("SPARK_CONF_DIR", conf_directory.path())
        .env_remove("SPARK_ENV_LOADED")
        .args(config.options.option_arguments())
        .args(user_options);
    for (key, value) in overrides {
        // The option `--queue` would override `--conf`, so the queue needs the option.
        if key == properties::QUEUE {
            command.arg("--queue").arg(value);
        } else {
            command.arg("--conf").arg(format!("{key}={value}"));
        }
    }
    command.args(config.options.application_arguments());

    Ok(PreparedCommand {
        command,
        conf_directory: Some(conf_directory),
    })
}

/// Returns the keys and values that override every other source.
fn build_property_overrides(
    config: &SparkConfig,
    placement: &Placement,
) -> Vec<(&'static str, String)> {
    let mut tags = vec![config.get_property(properties::TAGS), &placement.tag];
    tags.retain(|tag| !tag.is_empty());

    // By default, YARN runs a failed driver a second time.
    let max_attempts = config
        .options
        .get_conf(properties::MAX_APP_ATTEMPTS)
        .unwrap_or("1");

    let mut overrides = vec![
        (properties::QUEUE, placement.queue.clone()),
        (properties::TAGS, tags.join(",")),
        (properties::MAX_APP_ATTEMPTS, max_attempts.to_owned()),
    ];
    overrides.retain(|(_, value)| !value.is_empty());
    overrides
}

fn find_hadoop_conf_directory(placement: &Placement) -> anyhow::Result<&str> {
    let cluster = &placement.cluster;
    let directory = placement.get_hadoop_conf_directory().with_context(|| {
        format!("cluster {cluster} has no HADOOP_CONF_DIR in its `environment` setting")
    })?;

    ensure!(
        Path::new(directory).is_dir(),
        "{directory}, the Hadoop configuration directory of cluster {cluster}, does not exist on this machine"
    );
    Ok(directory)
}
