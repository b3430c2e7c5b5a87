//! The job state machine, as one pure function. Entry point: [`apply_transition`].
//!
//! ```text
//! QUEUED ──► ASSIGNED ──► SUBMITTED ──► RUNNING ──► SUCCEEDED | FAILED | CANCELLED | LOST
//!    ▲──────────┴─────────────┘ requeue: only if the job certainly never ran
//!    ▲──────────┴─────────────┴───────────┘ retry: instead of FAILED, as a new attempt
//! ```
//!
//! A job's assignment is removed, or its quota freed, only when its cluster certainly will not run it,
//! or when it is lost.

mod apply;
mod finish;
mod lease_report;
mod retry;
mod status_update;
#[cfg(test)]
mod tests;
mod types;

pub use apply::{apply_transition, to_pending_job};
pub use finish::append_reason;
pub use types::{ClusterLookup, EventText, Transition, TransitionContext, TransitionResult};
