//! The YARN driver's checkpoint in `Assignment::driver_state`.

use std::collections::BTreeMap;

use prost::Message;

use super::master::OutputKey;
use crate::{job::Assignment, pb::EndReason, resources::ResourceTime};

/// The field tags are part of the store's format.
#[derive(Clone, PartialEq, Message)]
pub struct YarnDriverState {
    /// An application that had finished before the job was first sent; empty if none was known.
    #[prost(string, tag = "1")]
    pub sentinel_id: String,
    /// The number of times that the job may have been sent.
    #[prost(uint32, tag = "2")]
    pub send_count: u32,
    /// The job is a shell command, and not an ApplicationMaster.
    #[prost(bool, tag = "3")]
    pub is_shell_command: bool,
    /// A submitter's applications whose latest report was unfinished.
    #[prost(string, repeated, tag = "4")]
    pub unfinished_app_ids: Vec<String>,
    /// The id and diagnostics of a submitter's first unsuccessful application. It is private text.
    #[prost(string, tag = "5")]
    pub failure_diagnostics: String,
    /// The gateway's description of that failure. Version 0.1.0 did not store it.
    #[prost(string, tag = "6")]
    pub failure_message: String,
    /// The driver has observed one of a submitter's applications succeed. Version 0.1.0 did not store it.
    #[prost(bool, tag = "7")]
    pub has_succeeded_app: bool,
    /// The end reason that belongs to `failure_message`. Version 0.1.0 did not store it.
    #[prost(enumeration = "EndReason", tag = "8")]
    pub failure_reason: i32,
    /// The measured usage of a submitter's finished applications, by id.
    #[prost(btree_map = "string, message", tag = "9")]
    pub usage_by_app: BTreeMap<String, ResourceTime>,
    /// A finished application is missing from `usage_by_app`.
    #[prost(bool, tag = "10")]
    pub has_unmeasured_app: bool,
    /// The `OutputKey` of a command that was sent with the gateway's master; otherwise empty.
    #[prost(bytes = "vec", tag = "11")]
    pub output_key: Vec<u8>,
}

impl YarnDriverState {
    pub fn from_assignment(assignment: &Assignment) -> Self {
        Self::decode(assignment.driver_state.as_slice()).unwrap_or_default()
    }

    pub fn get_output_key(&self) -> Option<OutputKey> {
        OutputKey::from_bytes(&self.output_key)
    }
}
