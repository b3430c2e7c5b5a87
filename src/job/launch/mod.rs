//! Validates a job's launch specification. Entry point: [`validate_launch`].

mod container;
mod environment;
mod hadoop_rpc;
mod image;
mod local_resources;
mod task;
mod validate;
mod yarn;

pub(super) use container::find_resource_name_error;
pub(super) use validate::validate_launch;
