//! Computes the pods that Spark will create, as its `BasicDriverFeatureStep` and `BasicExecutorFeatureStep` do.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::{
    pod_template::PodTemplate,
    restrictions::is_driver_only,
    role::{DRIVER, EXECUTOR, Role},
};
use crate::{
    cli::spark::{
        config::{Language, SparkConfig},
        properties::Properties,
        resources::{
            DEFAULT_OVERHEAD_FACTOR, add_off_heap_memory, add_python_memory,
            compute_max_executor_count,
        },
        stage::{Derived, SparkStage},
        values::get_number,
    },
    clusters::kubernetes::inventory::parse_quantity,
};

const OVERHEAD_FACTOR: &str = "spark.kubernetes.memoryOverheadFactor";
const NON_JVM_OVERHEAD_FACTOR: f64 = 0.4;

/// Returns the stage of the driver, in cluster mode, and then the stage of the executors.
pub fn compute_stages(config: &SparkConfig) -> anyhow::Result<Vec<SparkStage>> {
    let properties = &config.properties;
    // Only the submission of a driver pod detects the language, and propagates it to the executors.
    let language = match config.get_property("spark.kubernetes.resource.type") {
        _ if config.is_cluster_mode() => config.get_language(),
        "python" => Language::Python,
        _ => Language::Jvm,
    };
    let default_factor = match get_number(properties, OVERHEAD_FACTOR)? {
        Some(factor) => factor,
        None if config.is_cluster_mode() && language != Language::Jvm => NON_JVM_OVERHEAD_FACTOR,
        None => DEFAULT_OVERHEAD_FACTOR,
    };

    let mut stages = Vec::new();
    if config.is_cluster_mode() {
        let memory_mb = DRIVER
            .jvm
            .compute_heap_with_overhead(properties, default_factor)?;
        stages.push(compute_stage(properties, &DRIVER, memory_mb)?);
        if is_driver_only(config) {
            return Ok(stages);
        }
    }

    let mut memory_mb = EXECUTOR
        .jvm
        .compute_heap_with_overhead(properties, default_factor)?;
    add_off_heap_memory(&mut memory_mb, properties)?;
    if language == Language::Python {
        add_python_memory(&mut memory_mb, properties)?;
    }
    stages.push(SparkStage {
        instance_count: compute_max_executor_count(properties)?,
        ..compute_stage(properties, &EXECUTOR, memory_mb)?
    });
    Ok(stages)
}

/// Returns a stage of one pod, whose Spark container has `memory_mb`.
fn compute_stage(
    properties: &Properties,
    role: &Role,
    mut memory_mb: Derived<i64>,
) -> anyhow::Result<SparkStage> {
    if properties.contains_key(OVERHEAD_FACTOR) {
        memory_mb.keys.push(OVERHEAD_FACTOR.into());
    }
    let millicores = compute_millicores(properties, role)?;
    let devices = collect_devices(properties, role)?;

    let mut requests = BTreeMap::from([
        (
            "memory".to_owned(),
            Quantity(format!("{}Mi", memory_mb.value)),
        ),
        ("cpu".to_owned(), Quantity(format!("{}m", millicores.value))),
    ]);
    let mut device_keys = Vec::new();
    for (name, amount) in devices {
        requests.insert(name, Quantity(amount.value.to_string()));
        device_keys.extend(amount.keys);
    }

    let template = PodTemplate::load(properties, role)?;
    let template_key = template.get_key().map(str::to_owned);
    let charge = template.compute_charge(requests)?;
    let derive_amount = |value, mut keys: Vec<String>| {
        keys.extend(template_key.clone());
        Derived { value, keys }
    };

    let custom_resources = charge.custom.iter();
    Ok(SparkStage {
        instance_count: Derived::ONE,
        memory_mb: derive_amount(charge.memory_mb, memory_mb.keys),
        millicores: derive_amount(charge.millicores, millicores.keys),
        disk_mb: derive_amount(charge.disk_mb, Vec::new()),
        custom_resources: custom_resources
            .map(|(name, amount)| {
                (
                    name.to_string(),
                    derive_amount(*amount, device_keys.clone()),
                )
            })
            .collect(),
        partition: Derived::default(),
    })
}

fn compute_millicores(properties: &Properties, role: &Role) -> anyhow::Result<Derived<i64>> {
    let key = role.format_key("request.cores");
    let Some(value) = properties.get(&key) else {
        return role.jvm.compute_millicores(properties);
    };

    let millicores = parse_quantity(value.trim())
        .and_then(|millicores| i64::try_from(millicores).ok())
        .with_context(|| format!("{key} must be a quantity such as 500m or 2, but is {value:?}"))?;
    Ok(Derived::new(millicores, &key))
}

/// Returns the amounts of `spark.ROLE.resource.TYPE`, by their Kubernetes name, which is `VENDOR/TYPE`.
fn collect_devices(
    properties: &Properties,
    role: &Role,
) -> anyhow::Result<BTreeMap<String, Derived<u32>>> {
    let prefix = format!("spark.{}.resource.", role.name);

    let mut amount_by_name = BTreeMap::new();
    for key in properties.keys() {
        let suffix = key.strip_prefix(&prefix);
        let Some(device_type) = suffix.and_then(|suffix| suffix.strip_suffix(".amount")) else {
            continue;
        };
        let Some(amount) = get_number(properties, key)?.filter(|amount| *amount != 0) else {
            continue;
        };

        let vendor_key = format!("{prefix}{device_type}.vendor");
        let vendor = properties
            .get(&vendor_key)
            .map_or("", |vendor| vendor.trim());
        ensure!(
            !vendor.is_empty(),
            "on Kubernetes, {key} requires {vendor_key}, such as nvidia.com"
        );
        amount_by_name.insert(format!("{vendor}/{device_type}"), Derived::new(amount, key));
    }
    Ok(amount_by_name)
}
