//! A stage of a job, with the Spark properties from which each of its values was derived.

use std::collections::BTreeMap;

use crate::pb::{self, stage::Size};

/// A value, with the keys of the properties that determine it. A key may be unset, if its default applies.
#[derive(Default)]
pub struct Derived<T> {
    pub value: T,
    pub keys: Vec<String>,
}

impl<T> Derived<T> {
    pub fn new(value: T, key: &str) -> Self {
        Self {
            value,
            keys: vec![key.to_owned()],
        }
    }
}

impl Derived<i32> {
    /// The instance count of a driver or an ApplicationMaster, which no property sets.
    pub const ONE: Self = Self {
        value: 1,
        keys: Vec::new(),
    };
}

impl Derived<i64> {
    /// Adds the size that the property `key` sets, if it is set.
    pub fn add_size(&mut self, size_mb: Option<i64>, key: &str) {
        if let Some(size_mb) = size_mb {
            self.value += size_mb;
            self.keys.push(key.to_owned());
        }
    }
}

/// The identical containers or pods of one of Spark's processes.
#[derive(Default)]
pub struct SparkStage {
    pub instance_count: Derived<i32>,
    pub memory_mb: Derived<i64>,
    pub millicores: Derived<i64>,
    pub disk_mb: Derived<i64>,
    /// Keyed by the gateway's resource name.
    pub custom_resources: BTreeMap<String, Derived<i64>>,
    pub partition: Derived<String>,
}

impl SparkStage {
    pub fn to_proto(&self) -> pb::Stage {
        let custom = self.custom_resources.iter();
        let resources = pb::Resources {
            memory_mb: self.memory_mb.value,
            vcores: self.millicores.value as f64 / 1000.0,
            disk_mb: self.disk_mb.value,
            custom: custom
                .map(|(name, amount)| (name.clone(), amount.value))
                .collect(),
            ..Default::default()
        };

        pb::Stage {
            instances: self.instance_count.value,
            size: Some(Size::Resources(resources)),
            partition: self.partition.value.clone(),
            ..Default::default()
        }
    }
}
