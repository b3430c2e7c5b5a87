//! Amounts of memory, vcores, disk, network and custom resources. Entry point: [`Resources`].
//!
//! Arithmetic saturates, so no amount in a request can overflow. [`parse_resources`] parses the text
//! format, and a [`Calculator`] compares amounts as Hadoop does.

mod calculator;
mod custom;
mod format;
mod memory;
mod names;
mod parse;
mod partition;
mod resource_time;
mod resource_types;
#[cfg(test)]
mod tests;
mod units;
mod vector;

pub use calculator::Calculator;
pub use format::format_mebibytes;
pub use names::{DISK, GPU, KUBERNETES_GPU, MEMORY, NETWORK, VCORES, find_built_in_name};
#[cfg(test)]
pub use parse::ParseResourcesError;
pub use parse::{ParseOutput, parse_hadoop_resources, parse_resources};
pub use partition::{DEFAULT_PARTITION_LABEL, get_by_partition, is_same_partition};
pub use resource_time::ResourceTime;
pub use resource_types::ResourceTypes;
pub use units::{convert_unit, round_up, to_millicores};
pub use vector::{FieldError, Resources};
