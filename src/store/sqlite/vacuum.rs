//! Returns the pages of deleted rows to the file system, with SQLite's incremental vacuum.

use std::path::Path;

use anyhow::ensure;
use nix::sys::statvfs::statvfs;

use crate::error::Result;

/// SQLite's default, which no release changes.
const PAGE_BYTES: u64 = 4096;
/// The value of `PRAGMA auto_vacuum` for `INCREMENTAL`.
const INCREMENTAL_MODE: u64 = 2;
const REWRITE_DATABASE: &str = "PRAGMA auto_vacuum = INCREMENTAL; VACUUM";
/// A database whose `used_bytes` is at most this is rewritten within one cycle of the writer.
const MAX_ONLINE_REWRITE_BYTES: u64 = 4 << 20;

/// An eighth of the pages may remain free, within these bounds, because new jobs will soon reuse them.
const MIN_RETAINED_FREE_PAGES: u64 = 256;
const MAX_RETAINED_FREE_PAGES: u64 = 16_384;

/// The size of the database, including the changes that are only in the log.
pub struct PageUsage {
    page_count: u64,
    free_page_count: u64,
}

impl PageUsage {
    pub fn read_from(connection: &rusqlite::Connection) -> Result<Self> {
        Ok(Self {
            page_count: read_page_count(connection)?,
            free_page_count: read_pragma(connection, "PRAGMA freelist_count")?,
        })
    }

    pub fn page_count(&self) -> u64 {
        self.page_count
    }

    pub fn count_used_pages(&self) -> u64 {
        self.page_count.saturating_sub(self.free_page_count)
    }

    pub fn total_bytes(&self) -> u64 {
        self.page_count * PAGE_BYTES
    }

    pub fn used_bytes(&self) -> u64 {
        self.count_used_pages() * PAGE_BYTES
    }

    fn count_excess_pages(&self) -> u64 {
        let retained_count =
            (self.page_count / 8).clamp(MIN_RETAINED_FREE_PAGES, MAX_RETAINED_FREE_PAGES);
        self.free_page_count.saturating_sub(retained_count)
    }
}

pub fn read_page_count(connection: &rusqlite::Connection) -> Result<u64> {
    read_pragma(connection, "PRAGMA page_count")
}

fn read_pragma(connection: &rusqlite::Connection, sql: &str) -> Result<u64> {
    let value: i64 = connection
        .prepare_cached(sql)?
        .query_row([], |row| row.get(0))?;
    Ok(value as u64)
}

pub fn is_incremental(connection: &rusqlite::Connection) -> Result<bool> {
    Ok(read_pragma(connection, "PRAGMA auto_vacuum")? == INCREMENTAL_MODE)
}

/// Rewrites a database without the page map of the incremental vacuum: a new one, or one of release 0.1.0.
pub fn enable_incremental_vacuum(
    connection: &rusqlite::Connection,
    directory: &Path,
) -> anyhow::Result<()> {
    // The rows are copied to a temporary file, and from there to the log.
    let used_bytes = PageUsage::read_from(connection)?.used_bytes();
    let file_system = statvfs(directory)?;
    let available_bytes =
        file_system.blocks_available() as u128 * file_system.fragment_size() as u128;
    let required_bytes = 2 * u128::from(used_bytes);
    ensure!(
        available_bytes >= required_bytes,
        "rewriting it requires {required_bytes} free bytes, and {available_bytes} are available"
    );

    if used_bytes > MAX_ONLINE_REWRITE_BYTES {
        tracing::info!(
            used_bytes,
            "rewriting the store once, so that it can shrink"
        );
        connection.execute_batch("PRAGMA temp_store = FILE")?;
    }
    Ok(connection.execute_batch(REWRITE_DATABASE)?)
}

/// Removes up to `max_pages` free pages from the database. Its file shrinks at the next checkpoint. Returns whether
/// any page was removed.
pub fn remove_free_pages(connection: &rusqlite::Connection, max_pages: usize) -> Result<bool> {
    let usage = PageUsage::read_from(connection)?;
    let page_count = usage.count_excess_pages().min(max_pages as u64);
    if page_count == 0 {
        return Ok(false);
    }

    if is_incremental(connection)? {
        // Each step of the statement removes one page.
        let mut statement =
            connection.prepare(&format!("PRAGMA incremental_vacuum({page_count})"))?;
        let mut steps = statement.query([])?;
        while steps.next()?.is_some() {}
        return Ok(true);
    }

    let is_small = usage.used_bytes() <= MAX_ONLINE_REWRITE_BYTES;
    if is_small {
        connection.execute_batch(REWRITE_DATABASE)?;
    }
    Ok(is_small)
}
