//! Reads the newest entries of one index of the jobs. Entry point: [`IndexKeys::scan_index`].

use std::{cmp::Reverse, ops::Range};

use super::{
    connection::Connection,
    query::Query,
    value::Value::{self, Int, Text},
};
use crate::{error::Result, job::JobId};

const LABEL_SCAN: &str = "SELECT job FROM labels WHERE job >= $1 AND job < $2 AND name = $4 AND value = $5 ORDER BY job DESC LIMIT $3";

/// The jobs in the upper part of a range of ids that may match a query.
pub struct Candidates {
    /// Newest first.
    pub job_ids: Vec<JobId>,
    /// The inclusive start of that part. No other job in it matches.
    pub start_id: JobId,
}

impl Candidates {
    pub fn excludes_job(&self, job_id: JobId) -> bool {
        let search_result = self.job_ids.binary_search_by(|other| job_id.cmp(other));
        job_id >= self.start_id && search_result.is_err()
    }
}

#[derive(Clone, Copy)]
enum Index {
    PrimaryKey,
    /// The index of `jobs` on this column.
    Column(&'static str),
    Labels,
}

/// What a scan reads for each entry of the index.
#[derive(Clone, Copy)]
enum Selection<'a> {
    JobId,
    /// These columns of `jobs`.
    Columns(&'a str),
}

impl Index {
    /// Returns a query whose parameters are those of [`build_parameters`].
    fn render_scan(self, connection: &dyn Connection, selection: Selection) -> String {
        let select_list = match selection {
            Selection::JobId => "id",
            Selection::Columns(columns) => columns,
        };

        match self {
            Self::PrimaryKey => format!(
                "SELECT {select_list} FROM jobs WHERE id >= $1 AND id < $2 ORDER BY id DESC LIMIT $3"
            ),
            Self::Column(column) => format!(
                "SELECT {select_list} FROM jobs WHERE id >= $1 AND id < $2 AND {} ORDER BY {column} DESC, id DESC LIMIT $3",
                connection.render_key_equality(column, "$4")
            ),
            Self::Labels => match selection {
                Selection::JobId => LABEL_SCAN.into(),
                // The subquery's `LIMIT` prevents a plan that scans `jobs` for the label.
                Selection::Columns(_) => format!(
                    "SELECT {select_list} FROM ({LABEL_SCAN}) AS labelled CROSS JOIN jobs WHERE id = job ORDER BY job DESC"
                ),
            },
        }
    }
}

/// The keys of one index, any of which satisfies a condition.
pub struct IndexKeys<'a> {
    index: Index,
    keys: Vec<Vec<Value<'a>>>,
}

impl<'a> IndexKeys<'a> {
    pub fn for_all_jobs() -> Self {
        Self {
            index: Index::PrimaryKey,
            keys: vec![Vec::new()],
        }
    }

    pub fn for_label(name: &'a str, value: &'a str) -> Self {
        Self {
            index: Index::Labels,
            keys: vec![vec![Text(name), Text(value)]],
        }
    }

    pub fn for_column(column: &'static str, values: impl IntoIterator<Item = Value<'a>>) -> Self {
        Self {
            index: Index::Column(column),
            keys: values.into_iter().map(|value| vec![value]).collect(),
        }
    }

    /// Returns the newest `max_jobs` jobs in `id_range` that have any of the keys.
    pub fn scan_index(
        &self,
        connection: &mut dyn Connection,
        id_range: &Range<JobId>,
        max_jobs: usize,
    ) -> Result<Candidates> {
        let sql = self.index.render_scan(connection, Selection::JobId);
        let mut job_ids = Vec::new();
        let mut start_id = id_range.start;

        for key in &self.keys {
            let parameters = build_parameters(&(start_id..id_range.end), max_jobs, key);
            let key_job_ids = Query::new(&sql, &parameters)
                .with_custom_plan()
                .fetch_all(connection, |[id]| Ok(JobId(id.as_int()?)))?;
            if key_job_ids.is_empty() {
                continue;
            }

            job_ids.extend(key_job_ids);
            job_ids.sort_by_key(|job_id| Reverse(*job_id));
            job_ids.dedup();
            job_ids.truncate(max_jobs);
            if job_ids.len() == max_jobs {
                start_id = job_ids[max_jobs - 1];
            }
        }
        Ok(Candidates { job_ids, start_id })
    }

    /// Returns `None` unless there is exactly one key.
    pub fn into_row_scan(mut self) -> Option<RowScan<'a>> {
        let key = self.keys.pop()?;
        self.keys.is_empty().then_some(RowScan {
            index: self.index,
            key,
        })
    }
}

/// A scan of one key, which can read the jobs' rows in the same statement.
pub struct RowScan<'a> {
    index: Index,
    key: Vec<Value<'a>>,
}

impl RowScan<'_> {
    /// Visits the newest `max_jobs` jobs in `id_range` that have the key. `select_list` has `N` columns, of which the
    /// first is `id`. Returns the id before which the scan continues.
    pub fn visit_rows<const N: usize>(
        &self,
        connection: &mut dyn Connection,
        select_list: &str,
        id_range: &Range<JobId>,
        max_jobs: usize,
        mut visit_row: impl FnMut(&[Value; N]) -> Result<()>,
    ) -> Result<JobId> {
        let sql = self
            .index
            .render_scan(connection, Selection::Columns(select_list));
        let mut row_count = 0;
        let mut end_id = id_range.start;

        Query::new(&sql, &build_parameters(id_range, max_jobs, &self.key))
            .with_custom_plan()
            .visit_rows(connection, |row: &[Value; N]| {
                row_count += 1;
                if row_count == max_jobs {
                    end_id = JobId(row[0].as_int()?);
                }
                visit_row(row)
            })?;
        Ok(end_id)
    }
}

fn build_parameters<'a>(
    id_range: &Range<JobId>,
    max_jobs: usize,
    key: &[Value<'a>],
) -> Vec<Value<'a>> {
    let bounds = [
        Int(id_range.start.0),
        Int(id_range.end.0),
        Int(max_jobs as i64),
    ];
    [&bounds[..], key].concat()
}
