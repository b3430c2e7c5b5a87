//! The unit of accounted usage. The field tags are part of the store's format.

use crate::{
    job::{Job, UsageInterval},
    queues::MAX_PATH_BYTES,
};

const MAX_EXTERNAL_USER_BYTES: usize = 256;

/// The user, queue and cluster of an entry. No field contains a control character.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct UsageKey {
    #[prost(string, tag = "1")]
    pub user: String,
    #[prost(string, tag = "2")]
    pub queue: String,
    #[prost(string, tag = "3")]
    pub cluster: String,
    #[prost(bool, tag = "4")]
    pub is_external: bool,
}

impl UsageKey {
    pub fn from_job(job: &Job) -> Self {
        Self {
            user: job.user.clone(),
            queue: job.queue.clone(),
            cluster: job.cluster().to_owned(),
            is_external: false,
        }
    }

    /// `user` and `queue` may be any text that `cluster` has reported.
    pub fn new_external(user: &str, queue: &str, cluster: &str) -> Self {
        Self {
            user: sanitize_name(user, MAX_EXTERNAL_USER_BYTES),
            queue: sanitize_name(queue, MAX_PATH_BYTES),
            cluster: cluster.to_owned(),
            is_external: true,
        }
    }
}

pub(super) fn sanitize_name(name: &str, max_bytes: usize) -> String {
    name[..name.floor_char_boundary(max_bytes)].replace(char::is_control, " ")
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct UsageEntry {
    #[prost(message, required, tag = "1")]
    pub key: UsageKey,
    #[prost(message, required, tag = "2")]
    pub interval: UsageInterval,
}
