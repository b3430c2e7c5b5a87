//! The value of `capacity` or `maximum-capacity`: a percentage, a weight, absolute resources, or a capacity vector.

use std::fmt;

use crate::resources::Resources;

/// A queue's configured capacity for one resource.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ResourceCapacity {
    /// In Hadoop's unit for the resource, so vcores are integers.
    Absolute(i64),
    Percent(f32),
    Weight(f32),
}

impl ResourceCapacity {
    pub fn get_mode(self) -> CapacityMode {
        match self {
            Self::Absolute(_) => CapacityMode::Absolute,
            Self::Percent(_) => CapacityMode::Percent,
            Self::Weight(_) => CapacityMode::Weight,
        }
    }

    fn is_zero(self) -> bool {
        [Self::Absolute(0), Self::Percent(0.0), Self::Weight(0.0)].contains(&self)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct VectorEntry {
    pub resource_name: String,
    pub capacity: ResourceCapacity,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CapacityMode {
    Percent,
    Weight,
    Absolute,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Capacity {
    #[default]
    Unset,
    Percent(f32),
    Weight(f32),
    Absolute(Resources),
    /// One entry for each resource in `GlobalConfig::iter_resource_names`. At least one entry is not absolute.
    Vector(Vec<VectorEntry>),
    /// In legacy mode, a list with this weight for every resource. Hadoop adds it to the siblings' weights, but
    /// computes the queue itself as one with absolute resources of zero.
    WeightList(f32),
}

impl Capacity {
    /// Returns [`Self::Absolute`] if every entry is absolute, and [`Self::Vector`] otherwise.
    pub fn from_entries(entries: Vec<VectorEntry>) -> Self {
        if entries
            .iter()
            .all(|entry| entry.capacity.get_mode() == CapacityMode::Absolute)
        {
            Self::Absolute(collect_absolute_entries(&entries))
        } else {
            Self::Vector(entries)
        }
    }

    /// Returns how legacy mode reads a vector that has weights and no percentage, or `None` for any other capacity.
    pub fn to_legacy_list(&self) -> Option<Self> {
        let resources = self.to_resources_without_weights()?;
        if let Self::Vector(entries) = self
            && let ResourceCapacity::Weight(weight) = entries.first()?.capacity
            && entries
                .iter()
                .all(|entry| entry.capacity == ResourceCapacity::Weight(weight))
        {
            return Some(Self::WeightList(weight));
        }
        Some(Self::Absolute(resources))
    }

    pub fn with_default(self, default: Self) -> Self {
        if self == Self::Unset { default } else { self }
    }

    /// Returns a percentage as a fraction of 1.
    pub fn as_fraction(&self) -> Option<f32> {
        match self {
            Self::Percent(percent) => Some(percent / 100.0),
            _ => None,
        }
    }

    pub fn as_weight(&self) -> Option<f32> {
        match self {
            Self::Weight(weight) | Self::WeightList(weight) => Some(*weight),
            _ => None,
        }
    }

    /// Hadoop treats absolute resources without memory as unset.
    pub fn as_absolute(&self) -> Option<&Resources> {
        match self {
            Self::Absolute(resources) if resources.memory_mb > 0 => Some(resources),
            _ => None,
        }
    }

    /// For a vector without a percentage, returns what Hadoop's parser of absolute resources reads: each weight is 0.
    fn to_resources_without_weights(&self) -> Option<Resources> {
        match self {
            Self::Vector(entries) if !contains_mode(entries, CapacityMode::Percent) => {
                Some(collect_absolute_entries(entries))
            }
            _ => None,
        }
    }

    /// Returns the absolute resources as Hadoop's validation reads them, also outside legacy mode.
    pub fn to_validated_resources(&self) -> Option<Resources> {
        match self.to_resources_without_weights() {
            Some(resources) => Some(resources).filter(|resources| resources.memory_mb > 0),
            None => self.as_absolute().cloned(),
        }
    }

    /// Returns the mode under legacy rules, or `None` for a zero capacity, which is compatible with every mode.
    pub fn get_legacy_mode(&self) -> Option<CapacityMode> {
        if self.as_weight().is_some() {
            Some(CapacityMode::Weight)
        } else if self.as_absolute().is_some() {
            Some(CapacityMode::Absolute)
        } else if self.as_fraction().is_some_and(|fraction| fraction > 0.0) {
            Some(CapacityMode::Percent)
        } else {
            None
        }
    }

    /// Returns the capacity for one resource, given its index and name in `GlobalConfig::iter_resource_names`.
    pub fn get_for_resource(
        &self,
        resource_index: usize,
        resource_name: &str,
    ) -> Option<ResourceCapacity> {
        match self {
            Self::Unset | Self::WeightList(_) => None,
            Self::Percent(percent) => Some(ResourceCapacity::Percent(*percent)),
            Self::Weight(weight) => Some(ResourceCapacity::Weight(*weight)),
            Self::Absolute(_) => Some(ResourceCapacity::Absolute(get_hadoop_amount(
                self.as_absolute()?,
                resource_name,
            ))),
            Self::Vector(entries) => {
                let memory = entries.first()?.capacity;
                if memory.is_zero() {
                    return None;
                }
                Some(entries.get(resource_index)?.capacity)
            }
        }
    }

    pub fn is_vector_with_weight(&self) -> bool {
        matches!(self, Self::Vector(entries) if contains_mode(entries, CapacityMode::Weight))
    }
}

fn contains_mode(entries: &[VectorEntry], mode: CapacityMode) -> bool {
    entries
        .iter()
        .any(|entry| entry.capacity.get_mode() == mode)
}

fn collect_absolute_entries(entries: &[VectorEntry]) -> Resources {
    let mut resources = Resources::ZERO;
    for entry in entries {
        if let ResourceCapacity::Absolute(amount) = entry.capacity {
            set_hadoop_amount(&mut resources, &entry.resource_name, amount);
        }
    }
    resources
}

/// Returns the ratio of Hadoop's unit to the unit that [`Resources`] stores: vcores are stored as millicores.
pub fn get_unit_scale(resource_name: &str) -> i64 {
    if resource_name == "vcores" { 1000 } else { 1 }
}

/// Returns one amount in Hadoop's unit, rounded down.
pub fn get_hadoop_amount(resources: &Resources, resource_name: &str) -> i64 {
    resources.get_amount(resource_name) / get_unit_scale(resource_name)
}

/// Sets one amount, which is given in Hadoop's unit.
pub fn set_hadoop_amount(resources: &mut Resources, resource_name: &str, amount: i64) {
    resources.set_amount(
        resource_name,
        amount.saturating_mul(get_unit_scale(resource_name)),
    );
}

impl fmt::Display for CapacityMode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Percent => "a percentage",
            Self::Weight => "a weight",
            Self::Absolute => "absolute resources",
        })
    }
}

impl fmt::Display for ResourceCapacity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absolute(amount) => write!(formatter, "{amount}"),
            Self::Percent(percent) => write!(formatter, "{percent}%"),
            Self::Weight(weight) => write!(formatter, "{weight}w"),
        }
    }
}

impl fmt::Display for Capacity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unset => Ok(()),
            Self::Percent(percent) => ResourceCapacity::Percent(*percent).fmt(formatter),
            Self::Weight(weight) => ResourceCapacity::Weight(*weight).fmt(formatter),
            Self::WeightList(weight) => write!(formatter, "[memory={weight}w,vcores={weight}w]"),
            Self::Absolute(resources) => resources.fmt(formatter),
            Self::Vector(entries) => {
                let pairs: Vec<_> = entries
                    .iter()
                    .map(|entry| format!("{}={}", entry.resource_name, entry.capacity))
                    .collect();
                write!(formatter, "[{}]", pairs.join(","))
            }
        }
    }
}
