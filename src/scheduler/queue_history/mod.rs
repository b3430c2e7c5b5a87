//! The revisions of the queue configuration: their layers, and their retention.
//!
//! A caller builds a [`QueueDraft`] from a snapshot and loads it, which can be slow. The writer then only compares
//! and publishes the result.

mod draft;
mod edit;
mod history;
mod key_check;
mod layers;
#[cfg(test)]
mod tests;

pub use draft::{QueueDraft, QueueUpdate, RevisionMetadata, format_load_error};
pub use edit::QueueEdit;
pub use history::{QueueHistory, QueueRevision};
pub use layers::FileSet;
