//! The stored format of a policy revision.

use bytes::Bytes;

/// One revision of one queue's policy. The field tags are part of the stored format.
#[derive(Clone, PartialEq, prost::Message)]
pub struct PolicyRecord {
    /// The policy key: a full queue path, a short name or `*`.
    #[prost(string, tag = "1")]
    pub queue: String,
    /// The class name of the policy type. Empty in a deletion.
    #[prost(string, tag = "2")]
    pub type_name: String,
    #[prost(bytes = "bytes", tag = "3")]
    pub params: Bytes,
    #[prost(int64, tag = "4")]
    pub revision: i64,
    #[prost(string, tag = "5")]
    pub author: String,
    #[prost(string, tag = "6")]
    pub comment: String,
    #[prost(int64, tag = "7")]
    pub time_ms: i64,
    #[prost(bool, tag = "8")]
    pub deleted: bool,
}

impl PolicyRecord {
    pub fn to_etag(&self) -> String {
        self.revision.to_string()
    }

    /// Returns the size that counts towards the limit on the total size of all policies.
    pub(super) fn count_bytes(&self) -> usize {
        self.queue.len() + self.type_name.len() + self.params.len() + self.comment.len()
    }
}
