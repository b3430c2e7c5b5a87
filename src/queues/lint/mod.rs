//! Reports the properties that Hadoop silently ignores: unknown keys, and values that cannot have the intended effect.

mod gateway_keys;
mod ineffective;
mod keys;
mod known_keys;
mod values;

pub use keys::lint_properties;
pub use known_keys::is_supported_global_key;
pub use values::{SIZE_DEPENDENT_REASONS, lint_effective_values};
