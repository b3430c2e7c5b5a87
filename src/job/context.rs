//! The inputs of job validation that originate from the settings and from the job's queue.

use std::collections::BTreeMap;

use super::limits::LimitSettings;
use crate::{
    pb,
    resources::{ResourceTypes, Resources},
};

#[derive(Clone, Copy)]
pub struct ValidationContext<'a> {
    pub limits: &'a LimitSettings,
    /// The queue's full path; empty if placement failed.
    pub queue: &'a str,
    /// The queue's default node label; empty if it has none.
    pub default_partition: &'a str,
    pub resource_types: &'a ResourceTypes,
    pub minimum_allocation: &'a Resources,
    /// The memory of the maximum allocation, if the Hadoop configuration sets it.
    pub max_memory_mb: Option<i64>,
    /// The vcores of the maximum allocation, if the Hadoop configuration sets them.
    pub max_vcores: Option<i64>,
    /// The custom resources that the maximum allocation limits.
    pub max_custom: &'a BTreeMap<String, i64>,
    /// Some cluster receives its jobs by Hadoop RPC, which supports custom resources.
    pub has_rpc_cluster: bool,
    /// For a `hadoop_rpc` launch, the queue's default size for its application type.
    pub default_application_size: Option<&'a Resources>,
}

impl<'a> ValidationContext<'a> {
    /// Returns the partition of the stages that name none.
    pub fn resolve_job_partition(&self, definition: &'a pb::JobDefinition) -> &'a str {
        match definition.partition.as_str() {
            "" => self.default_partition,
            partition => partition,
        }
    }
}
