//! The error that distinguishes an invalid command line from a failed command.

/// A command line that parses but is invalid. The process exits with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);
