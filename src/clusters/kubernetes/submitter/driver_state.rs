//! The state in the assignment of a submitter's job, because its pods may be deleted before it finishes.

use prost::Message;

use crate::job::{Assignment, Outcome};

/// The field tags are part of the store's format. They differ from those of a container job's state.
#[derive(Clone, PartialEq, Message)]
pub struct SubmitterState {
    /// Set with the first pod, so that a change of the settings does not hide the pods.
    #[prost(string, tag = "11")]
    pub namespace: String,
    /// The first pod with the role of a driver; empty if none has been observed.
    #[prost(string, tag = "12")]
    pub driver_uid: String,
    /// Set once that pod has finished or been deleted.
    #[prost(message, optional, tag = "13")]
    pub driver_outcome: Option<Outcome>,
    /// The job's message describes a pod that has not started.
    #[prost(bool, tag = "14")]
    pub has_pending_pod: bool,
}

impl SubmitterState {
    pub fn from_assignment(assignment: &Assignment) -> Self {
        Self::decode(assignment.driver_state.as_slice()).unwrap_or_default()
    }
}
