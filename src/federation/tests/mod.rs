//! Unit tests of federation policies.

mod codec;
mod fixtures;
mod generator;
mod hadoop;
mod import_export;
mod policy_set;
mod routing;
mod validation;
