//! The timeline of a replicated database, and the status of its primary.

use std::fmt;

/// Identifies one linear history of a PostgreSQL store. A restart or crash recovery does not change it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timeline {
    /// Changes when the data moves to another cluster: `pg_upgrade`, logical replication, or a dump.
    pub system_id: i64,
    /// Starts at 1, and increases with each promotion and each point-in-time recovery.
    pub timeline_id: i64,
    /// The OID of the `leader` table. Changes when a dump is loaded into the same cluster.
    pub table_oid: i64,
}

/// This text is part of the store's format.
impl fmt::Display for Timeline {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{}/{}/{}",
            self.system_id, self.timeline_id, self.table_oid
        )
    }
}

/// The status of the primary, as a read-write connection observes it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PrimaryStatus {
    /// Another gateway process has a read-write connection to the store.
    pub has_other_replicas: bool,
    /// A commit is acknowledged only once a standby has it.
    pub is_synchronous: bool,
}
