//! Authorizes a call, applies the limits, and starts its audit record.
//!
//! The constructor of [`CallContext`] is private to this module, so no operation can run without
//! [`AdmissionController::admit_call`].

mod call_context;
mod controller;
#[cfg(test)]
mod tests;

pub use call_context::CallContext;
pub(super) use controller::check_role;
pub use controller::{AdmissionConfig, AdmissionController, AdmittedCall, CallRequest};
