//! The thread that owns the scheduler and performs every write. Entry point: [`Writer`].
//!
//! `event_loop` runs cycles. In each one, a follower runs `election`, and the leader runs `leader`, which applies a
//! `batch` of commands and passes it to the `committer`. A `budget` bounds that batch, and the slice of `retention`.

mod batch;
mod budget;
mod command;
mod committer;
mod cycle;
mod election;
mod event_loop;
mod idempotency;
mod leader;
mod lease_renewal;
mod replica;
mod retention;
mod submission;
mod timer;
mod usage_flusher;

pub use batch::Batch;
pub use budget::{BATCH_SIZE, split_into_slices};
pub use command::{Command, CommitSequence, Committed, WriterMessage};
pub use event_loop::Writer;
pub use submission::{APPLICATION_ID_OWNER, PreparedSubmission};
pub use usage_flusher::FlushRequests;
#[cfg(test)]
pub use {
    budget::CycleBudget,
    cycle::CycleTime,
    lease_renewal::{HUNG_CYCLE_TIMEOUT, LeaseRenewer},
};
