//! Tracks the pods that a submitter's command creates, as `spark-submit` does. They have the job's labels and are in
//! its queue's namespace. The gateway creates none of them, and only reads and deletes them.
//!
//! `observation` computes the updates, without I/O. Polls call it with the pods of the watch, and
//! `reconcile` with those of a list.

mod driver_state;
mod observation;
mod orphans;
mod reconcile;
mod target;

pub use observation::{PodObservation, is_submitter_pod};
pub use orphans::run_orphan_loop;
pub use reconcile::reconcile_submitter_job;
pub use target::{SERVER_URL_VARIABLE, build_target};
