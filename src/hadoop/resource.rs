//! Converts between Hadoop's `Resource` and the gateway's amounts.

use super::pb;
use crate::{
    error::truncate_for_message,
    resources::{ResourceTypes, Resources, convert_unit},
};

impl pb::Resource {
    /// An amount that exceeds its field is reduced to the largest that fits. Custom amounts have no unit, so Hadoop
    /// assumes the one that it has declared.
    pub fn from_resources(resources: &Resources) -> Self {
        let to_value = |(name, amount): (&String, &i64)| pb::ResourceInformation {
            key: name.clone(),
            value: Some(*amount),
            ..Default::default()
        };
        Self {
            memory_mb: Some(resources.memory_mb),
            virtual_cores: Some(resources.ceil_vcores().try_into().unwrap_or(i32::MAX)),
            values: resources.custom.iter().map(to_value).collect(),
        }
    }

    /// Adds the type and the declared unit of each custom amount.
    pub fn with_declarations(mut self, resource_types: &ResourceTypes) -> Self {
        for value in &mut self.values {
            let declaration = resource_types.find_resource(&value.key);
            value.units = Some(declaration.map_or("", |(_, unit)| unit).to_owned());
            value.r#type = Some(pb::ResourceType::Countable.into());
        }
        self
    }

    /// Converts each custom amount to the unit that `resource_types` declares. An undeclared name is retained.
    pub fn to_resources(&self, resource_types: &ResourceTypes) -> Result<Resources, String> {
        let mut resources = Resources::ZERO;
        // A client lists every resource in its configuration. As in Hadoop, the dedicated fields override their
        // entries.
        let custom_values = self.values.iter().filter(|entry| {
            entry.value() != 0 && !matches!(entry.key.as_str(), "memory-mb" | "vcores")
        });
        for entry in custom_values {
            let declaration = resource_types.find_resource(&entry.key);
            let amount = match declaration {
                Some((_, unit)) => convert_unit(entry.value(), entry.units(), unit),
                None => Some(entry.value()),
            };
            let amount = amount.ok_or_else(|| {
                format!(
                    "{} with the unit {:?} is not a valid amount of {:?}",
                    entry.value(),
                    truncate_for_message(entry.units()),
                    truncate_for_message(&entry.key)
                )
            })?;
            resources.set_amount(&entry.key, amount);
        }

        let standard = Resources::new(self.memory_mb(), self.virtual_cores().into());
        resources.memory_mb = standard.memory_mb;
        resources.millicores = standard.millicores;
        Ok(resources)
    }
}
