//! Merges the sources of Spark's properties in Spark's order of precedence.

use super::{
    conf_directory::SparkConfDirectory,
    options::SparkOptions,
    properties::{
        APP_NAME, DEPLOY_MODE, MASTER, PRINCIPAL, Properties, QUEUE, Variables, read_properties,
    },
};

/// The options of `spark-submit` that set a property which `run` reads.
const PROPERTY_BY_OPTION: [(&str, &str); 10] = [
    ("--principal", PRINCIPAL),
    ("--master", MASTER),
    ("--deploy-mode", DEPLOY_MODE),
    ("--queue", QUEUE),
    ("--name", APP_NAME),
    ("--driver-memory", "spark.driver.memory"),
    ("--driver-cores", "spark.driver.cores"),
    ("--executor-memory", "spark.executor.memory"),
    ("--executor-cores", "spark.executor.cores"),
    ("--num-executors", "spark.executor.instances"),
];

/// The environment variables that set a property which `run` reads.
const PROPERTY_BY_VARIABLE: [(&str, &str); 6] = [
    ("MASTER", MASTER),
    ("DEPLOY_MODE", DEPLOY_MODE),
    ("SPARK_YARN_APP_NAME", APP_NAME),
    ("SPARK_DRIVER_MEMORY", "spark.driver.memory"),
    ("SPARK_EXECUTOR_MEMORY", "spark.executor.memory"),
    ("SPARK_EXECUTOR_CORES", "spark.executor.cores"),
];

/// Returns the effective properties. Each source overrides those before it.
pub fn merge_properties(
    options: &SparkOptions,
    conf_directory: &SparkConfDirectory,
) -> anyhow::Result<Properties> {
    let variables = conf_directory.variables();
    let mut properties = parse_system_properties(variables);

    for (variable, key) in PROPERTY_BY_VARIABLE {
        if let Some(value) = variables.get(variable) {
            properties.insert(key.into(), value.clone());
        }
    }

    let properties_file = options.get_value("--properties-file");
    if properties_file.is_none() || options.get_value("--load-spark-defaults").is_some() {
        properties.extend(conf_directory.defaults().clone());
    }
    let extra_files = options.iter_values("--extra-properties-file");
    for path in properties_file.into_iter().chain(extra_files) {
        properties.extend(read_properties(path.as_ref())?);
    }

    for (key, value) in options.iter_conf() {
        properties.insert(key.into(), value.into());
    }

    for (option, key) in PROPERTY_BY_OPTION {
        if let Some(value) = options.get_value(option) {
            properties.insert(key.into(), value.into());
        }
    }
    Ok(properties)
}

/// Parses the `-DKEY=VALUE` arguments in `SPARK_SUBMIT_OPTS`.
fn parse_system_properties(variables: &Variables) -> Properties {
    let java_options = variables
        .get("SPARK_SUBMIT_OPTS")
        .and_then(|text| shlex::split(text))
        .unwrap_or_default();

    let mut properties = Properties::new();
    for option in &java_options {
        if let Some(assignment) = option.strip_prefix("-D")
            && let Some((key, value)) = assignment.split_once('=')
        {
            properties.insert(key.into(), value.into());
        }
    }
    properties
}
