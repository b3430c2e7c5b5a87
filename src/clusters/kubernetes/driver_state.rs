//! The state that the driver stores in an assignment before it starts the Job. The field tags are part of the
//! store's format.

use prost::Message;

use super::{inventory::JobPod, job_view::JobView};
use crate::job::Assignment;

#[derive(Clone, PartialEq, Message)]
pub struct DriverState {
    #[prost(string, tag = "1")]
    pub namespace: String,
    #[prost(string, tag = "2")]
    pub name: String,
    /// Only the Job with this UID is ever started for the assignment.
    #[prost(string, tag = "3")]
    pub uid: String,
    #[prost(uint32, tag = "4")]
    pub instance_count: u32,
    #[prost(enumeration = "StopCause", tag = "5")]
    pub stop_cause: i32,
    /// The driver reported the job lost, and its finished Job has no other result to read.
    #[prost(bool, tag = "6")]
    pub is_loss_final: bool,
}

/// The reason for which the driver stops a Job that has no stop request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum StopCause {
    Unspecified = 0,
    StartTimeout = 1,
    /// Another client suspended the Job after its start.
    Suspended = 2,
    ManagedByKueue = 3,
}

impl DriverState {
    pub fn new(view: &JobView, instance_count: u32) -> Self {
        Self {
            namespace: view.namespace.clone(),
            name: view.name.clone(),
            uid: view.uid.clone(),
            instance_count,
            stop_cause: StopCause::Unspecified.into(),
            is_loss_final: false,
        }
    }

    /// Returns `None` unless the assignment has a Job.
    pub fn from_assignment(assignment: &Assignment) -> Option<Self> {
        let state = Self::decode(assignment.driver_state.as_slice()).ok()?;
        (!state.uid.is_empty()).then_some(state)
    }

    pub fn format_external_id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn owns_pod(&self, pod: &JobPod) -> bool {
        pod.namespace == self.namespace && pod.owner_uid.as_ref() == Some(&self.uid)
    }
}
