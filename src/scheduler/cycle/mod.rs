//! The scheduling cycle: assigns pending jobs, in fair-share order, until none is admissible.
//! Entry point: [`run_scheduling_cycle`].

mod assign;
mod reservations;
mod run;
mod uncontended;

pub use run::{assign_new_job, run_scheduling_cycle};
pub use uncontended::plan_uncontended_assignment;
