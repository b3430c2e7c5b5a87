//! The additional data of a job that a Hadoop client submitted: its application's attributes, and the
//! size that its tags declare.

use super::violations::Violations;
use crate::{
    pb::{self, job_definition::Launch},
    resources::{ResourceTypes, Resources, parse_resources},
};

/// Precedes the resources in a tag, as in `schedgate.size:memory=64g+vcores=16`.
const SIZE_TAG_PREFIX: &str = "schedgate.size:";
/// Replaces the comma of the resource syntax, at which clients split their list of tags.
const SIZE_TAG_SEPARATOR: char = '+';
/// A tag with this prefix is an error unless it is a size tag, since a mistyped one would be silently ignored.
const RESERVED_TAG_PREFIX: &str = "schedgate.";

/// The attributes that an application's report needs. They are in the job's record, so that a client's poll does not
/// read the store.
#[derive(Clone, PartialEq, prost::Message)]
pub struct ApplicationRecord {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub application_type: String,
    #[prost(string, repeated, tag = "4")]
    pub tags: Vec<String>,
    /// See [`pb::HadoopRpcLaunch::needs_client`].
    #[prost(bool, tag = "5")]
    pub needs_client: bool,
}

impl ApplicationRecord {
    /// Returns `None` for any other launch than `hadoop_rpc`.
    pub fn from_definition(definition: &pb::JobDefinition) -> Option<Box<Self>> {
        let launch = find_hadoop_rpc_launch(definition)?;
        Some(Box::new(Self {
            id: launch.application_id.clone(),
            name: definition.name.clone(),
            application_type: launch.application_type.clone(),
            tags: launch.tags.clone(),
            needs_client: launch.needs_client,
        }))
    }
}

pub fn find_hadoop_rpc_launch(definition: &pb::JobDefinition) -> Option<&pb::HadoopRpcLaunch> {
    match &definition.launch {
        Some(Launch::HadoopRpc(launch)) => Some(launch),
        _ => None,
    }
}

/// Returns, for each resource, the largest amount that any of `tags` declares.
pub(super) fn parse_declared_size(
    tags: &[String],
    resource_types: &ResourceTypes,
    violations: &mut Violations,
) -> Resources {
    let mut declared_size = Resources::ZERO;
    for (index, tag) in tags.iter().enumerate() {
        let field = format_args!("job.hadoop_rpc.tags[{index}]");
        let example = format_args!("{SIZE_TAG_PREFIX}memory=64g+vcores=16");

        if let Some(text) = tag.strip_prefix(SIZE_TAG_PREFIX) {
            match parse_resources(&text.replace(SIZE_TAG_SEPARATOR, ","), Some(resource_types)) {
                Ok(size) => declared_size = declared_size.componentwise_max(&size),
                Err(error) => {
                    let message = format_args!("the tag must have the form {example}: {error}");
                    violations.add_with_value(field, "RESOURCES_INVALID", message, tag);
                }
            }
        } else if tag.starts_with(RESERVED_TAG_PREFIX) {
            let message = format_args!(
                "the only valid tag with the prefix {RESERVED_TAG_PREFIX} has the form {example}"
            );
            violations.add_with_value(field, "TAG_INVALID", message, tag);
        }
    }
    declared_size
}
