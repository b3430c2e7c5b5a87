//! Copies a whole store to a database-independent file, and from such a file into an empty store.

mod dump;
mod file;
mod restore;

pub use dump::write_backup;
pub use file::{Backup, BackupSummary};
pub use restore::restore_backup;
