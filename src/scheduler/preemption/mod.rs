//! Stops the jobs of preemptible queues that are above their guarantee, so that a pending job within
//! its own queue's guarantee can start. Entry point: [`PreemptionController`].
//!
//! A *preemptor* is such a pending job, and its *victims* are the jobs that are stopped for it. The
//! preemptor's record names its cluster, from which `JobTable` derives a reservation, so a preemption
//! survives a restart. The scheduling cycle assigns the preemptor once the victims have freed the
//! capacity.

mod controller;
mod guarantee;
mod plan;
mod projection;
mod selection;

pub use controller::PreemptionController;
