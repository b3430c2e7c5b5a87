//! Bounds the size of the write-ahead log.
//!
//! SQLite reuses the log only after a checkpoint that no read overlaps, which is never true of its automatic
//! checkpoints while reads overlap each other. A reader in another process, such as a backup, still delays the reuse
//! until it ends.

use std::time::{Duration, Instant};

use super::reader_gate::ReaderGate;
use crate::error::Result;

/// The bounds of [`Checkpointer::frame_threshold`]. A frame is one page of 4 KiB.
const MIN_FRAME_THRESHOLD: i64 = 1000;
const MAX_FRAME_THRESHOLD: i64 = 8000;
/// Up to this size, a slow reader postpones the log's reuse. Above it, the reader delays commits.
pub const MAX_LOG_FRAMES: i64 = 2 * MAX_FRAME_THRESHOLD;
/// The next commit waits for a checkpoint.
const TARGET_CHECKPOINT_DURATION: Duration = Duration::from_millis(35);

const SHORT_READER_TIMEOUT: Duration = Duration::from_millis(10);
const LONG_READER_TIMEOUT: Duration = Duration::from_secs(10);
/// The timeout of a statement that waits for a lock of another process.
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Checkpointer {
    /// The size of the log at which a checkpoint is due. A longer log has more writes of the same page, and so is
    /// cheaper for each commit. It is therefore as long as [`TARGET_CHECKPOINT_DURATION`] allows.
    frame_threshold: i64,
}

impl Default for Checkpointer {
    fn default() -> Self {
        Self {
            frame_threshold: MIN_FRAME_THRESHOLD,
        }
    }
}

impl Checkpointer {
    /// Call it after each commit.
    pub fn checkpoint_if_due(
        &mut self,
        connection: &rusqlite::Connection,
        gate: &ReaderGate,
    ) -> Result<()> {
        let frame_count = run_checkpoint(connection, "NOOP")?;
        if frame_count < self.frame_threshold {
            return Ok(());
        }

        // Most frames are copied while reads continue.
        let start_time = Instant::now();
        run_checkpoint(connection, "PASSIVE")?;
        let scale = TARGET_CHECKPOINT_DURATION
            .div_duration_f64(start_time.elapsed())
            .min(1.5);
        self.frame_threshold = ((self.frame_threshold as f64 * scale) as i64)
            .clamp(MIN_FRAME_THRESHOLD, MAX_FRAME_THRESHOLD);

        let timeout = if frame_count < MAX_LOG_FRAMES {
            SHORT_READER_TIMEOUT
        } else {
            LONG_READER_TIMEOUT
        };
        gate.run_without_readers(timeout, || run_checkpoint(connection, "PASSIVE"))?;
        Ok(())
    }
}

/// Copies the log to the database file, and returns its space to the file system unless a reader still uses it.
pub fn truncate_log(connection: &rusqlite::Connection, gate: &ReaderGate) -> Result<()> {
    connection.busy_timeout(Duration::ZERO)?;
    let result = gate.run_without_readers(LONG_READER_TIMEOUT, || {
        run_checkpoint(connection, "TRUNCATE")
    });
    connection.busy_timeout(BUSY_TIMEOUT)?;
    result.map(drop)
}

/// Returns the number of frames in the log.
fn run_checkpoint(connection: &rusqlite::Connection, mode: &str) -> Result<i64> {
    let mut statement = connection.prepare_cached(&format!("PRAGMA wal_checkpoint({mode})"))?;
    Ok(statement.query_row([], |row| row.get("log"))?)
}
