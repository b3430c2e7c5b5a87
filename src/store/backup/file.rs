//! The backup file format: a gzip stream of [`MAGIC`], a [`Header`], and then [`Chunk`]s.
//!
//! Each message is prefixed with its length, and the field tags are part of the format. The rows are in the store
//! format that the header specifies. The gzip trailer contains the checksum.

use std::io::{self, BufRead, BufReader, Read, Write};

use anyhow::{Context, ensure};
use flate2::read::GzDecoder;
use prost::Message;

use crate::store::{
    schema::{OUTPUT_FORMAT, PACKED_FORMAT, USAGE_FORMAT},
    value::Value,
};

pub const MAGIC: &[u8] = b"schedgate backup\n";

/// Every table except those that are specific to one database and its replicas: `format`, `leader` and `journal`.
/// A restore accepts no other name, so a migration may empty one of these tables, but not drop or rename it.
pub const TABLES: [&str; 12] = [
    "records",
    "policies",
    "jobs",
    "aliases",
    "labels",
    "events",
    "outputs",
    "count_offsets",
    "usage_log",
    "usage_totals",
    "external_observations",
    "event_index",
];

/// Returns the tables that a store of `format` has. A backup does not migrate the store.
pub fn list_tables(format: usize) -> &'static [&'static str] {
    if format < OUTPUT_FORMAT {
        &TABLES[..6]
    } else if format < USAGE_FORMAT {
        &TABLES[..8]
    } else if format < PACKED_FORMAT {
        &TABLES[..11]
    } else {
        &TABLES
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct Header {
    /// The store's format version.
    #[prost(uint64, tag = "1")]
    pub format_version: u64,
    #[prost(int64, tag = "2")]
    pub create_time_ms: i64,
}

/// Consecutive rows of one table.
#[derive(Clone, PartialEq, Message)]
pub struct Chunk {
    #[prost(string, tag = "1")]
    pub table: String,
    #[prost(uint32, tag = "2")]
    pub column_count: u32,
    /// In row-major order.
    #[prost(message, repeated, tag = "3")]
    pub cells: Vec<Cell>,
}

impl Chunk {
    pub fn count_jobs(&self) -> i64 {
        if self.table != "jobs" {
            return 0;
        }
        let row_count = self.cells.len().checked_div(self.column_count as usize);
        row_count.unwrap_or(0) as i64
    }
}

/// At most one field is set. A cell with none is `NULL`.
#[derive(Clone, PartialEq, Message)]
pub struct Cell {
    #[prost(int64, optional, tag = "1")]
    int: Option<i64>,
    #[prost(string, optional, tag = "2")]
    text: Option<String>,
    #[prost(bytes = "vec", optional, tag = "3")]
    blob: Option<Vec<u8>>,
}

impl Cell {
    pub fn from_value(value: &Value) -> Self {
        let mut cell = Self::default();
        match value {
            Value::Null => {}
            Value::Int(number) => cell.int = Some(*number),
            Value::Text(text) => cell.text = Some((*text).into()),
            Value::Blob(bytes) => cell.blob = Some(bytes.to_vec()),
        }
        cell
    }

    pub fn as_value(&self) -> Value<'_> {
        if let Some(number) = self.int {
            Value::Int(number)
        } else if let Some(text) = &self.text {
            Value::Text(text)
        } else if let Some(bytes) = &self.blob {
            Value::from_bytes(bytes)
        } else {
            Value::Null
        }
    }
}

#[derive(Default)]
pub struct BackupSummary {
    /// The Unix time at which the backup was created.
    pub create_time_ms: i64,
    pub job_count: i64,
    /// After a restore, the number of jobs that await confirmation that they have not run.
    pub held_job_count: i64,
}

/// A backup file that is open for reading.
pub struct Backup<R> {
    input: BufReader<GzDecoder<R>>,
}

impl<R: Read> Backup<R> {
    pub fn open(input: R) -> anyhow::Result<Self> {
        let mut input = BufReader::new(GzDecoder::new(input));
        let mut magic = [0; MAGIC.len()];
        ensure!(
            input.read_exact(&mut magic).is_ok() && magic == MAGIC,
            "the file was not written by `schedgate backup`"
        );
        Ok(Self { input })
    }

    /// Reads to the end of the file, which verifies its checksum.
    pub fn verify(mut self) -> anyhow::Result<()> {
        io::copy(&mut self.input, &mut io::sink()).context("the backup is truncated or corrupt")?;
        Ok(())
    }

    /// Returns `None` at the end of the file.
    pub(super) fn read_message<M: Message + Default>(&mut self) -> anyhow::Result<Option<M>> {
        if self.input.fill_buf()?.is_empty() {
            return Ok(None);
        }

        let mut length_prefix = [0; 4];
        self.input.read_exact(&mut length_prefix)?;
        let length = u32::from_be_bytes(length_prefix);

        let mut bytes = Vec::new();
        self.input
            .by_ref()
            .take(length.into())
            .read_to_end(&mut bytes)?;
        Ok(Some(M::decode(&*bytes)?))
    }
}

pub fn write_message(output: &mut impl Write, message: &impl Message) -> io::Result<()> {
    let bytes = message.encode_to_vec();
    let length = u32::try_from(bytes.len()).map_err(io::Error::other)?;
    output.write_all(&length.to_be_bytes())?;
    output.write_all(&bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{AccessMode, Database, Sqlite, Store, query::Query};

    #[test]
    fn backup_includes_every_table_of_the_schema() {
        let directory = tempfile::tempdir().unwrap();
        let database = Sqlite::open_with_lock(directory.path()).unwrap();
        Store::open(&database).unwrap();

        let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY name";
        let mut connection = database.connect(AccessMode::ReadOnly).unwrap();
        let tables = Query::new(sql, &[])
            .fetch_all(&mut *connection, |[name]| Ok(name.as_text()?.to_owned()))
            .unwrap();

        let mut expected = [&TABLES[..], &["format", "journal", "leader"]].concat();
        expected.sort_unstable();
        assert_eq!(tables, expected);
    }
}
