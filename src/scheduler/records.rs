//! The names and bodies of the stored records that are neither jobs nor policies. The names and the
//! field tags are part of the store's format.
//!
//! Records are restored in the order of their names. That order is significant: the clusters determine the
//! queues' capacities, and queues are auto-created under the declared ones.

use std::collections::BTreeMap;

use prost::Message;

use crate::error::{Error, Result};

/// Followed by the cluster's id.
pub const CLUSTER_PREFIX: &str = "cluster/";
pub const COUNTERS: &str = "counters";
pub const PAUSES: &str = "pauses";
/// Followed by the files' digest.
pub const QUEUE_FILES_PREFIX: &str = "queue_history/files/";
/// Followed by the revision's number.
pub const QUEUE_REVISION_PREFIX: &str = "queue_history/revisions/";
pub const QUEUE_HISTORY_STATUS: &str = "queue_history/status";
pub const QUEUES: &str = "queues";
/// All auto-created leaves in one record, as earlier releases stored them. A new leader replaces it.
pub const AUTO_CREATED_LIST: &str = "queues/created";
/// Followed by the queue's id.
pub const AUTO_CREATED_PREFIX: &str = "queues/created/";
pub const USAGE_CHECKPOINT: &str = "usage";
const APPLICATION_PREFIX: &str = "usage/applications/";

/// Returns the name of an external application's record. A cluster's id contains no tab.
pub fn format_application_name(cluster: &str, application_id: &str) -> String {
    format!("{APPLICATION_PREFIX}{cluster}\t{application_id}")
}

/// Returns the arguments of [`format_application_name`], if that has produced `name`.
pub fn parse_application_name(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix(APPLICATION_PREFIX)?.split_once('\t')
}

#[derive(Clone, PartialEq, Message)]
pub struct Counters {
    #[prost(int64, tag = "1")]
    pub last_job_id: i64,
    #[prost(int64, tag = "2")]
    pub last_event_cursor: i64,
    /// The maximum by which the time in a job's id has ever exceeded that job's submission time.
    #[prost(int64, tag = "3")]
    pub max_id_skew_ms: i64,
    /// By the number of each state from `SUCCEEDED` to `LOST`: the jobs that entered it minus those that left it. The
    /// store has the offsets that give the numbers of retained jobs.
    #[prost(btree_map = "int32, int64", tag = "4")]
    pub finished_job_totals: BTreeMap<i32, i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct PausesRecord {
    /// By full queue path.
    #[prost(btree_map = "string, string", tag = "1")]
    pub reasons: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct AutoCreatedListRecord {
    #[prost(string, repeated, tag = "1")]
    pub paths: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct AutoCreatedRecord {
    #[prost(string, tag = "1")]
    pub path: String,
    #[prost(bool, tag = "2")]
    pub is_leaf: bool,
}

pub fn decode_record<M: Message + Default>(name: &str, body: &[u8]) -> Result<M> {
    M::decode(body)
        .map_err(|error| Error::Internal(format!("the stored record {name:?} is corrupt: {error}")))
}

#[derive(Clone, PartialEq, Message)]
pub struct UsageCheckpointRecord {
    /// Running jobs and external usage have been accounted up to this time.
    #[prost(int64, tag = "1")]
    pub time_ms: i64,
}
