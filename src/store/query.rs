//! Runs a query and converts its rows. A converter receives each row as an array, which it destructures into named
//! columns.

use super::{
    connection::{Connection, RowCallback},
    value::Value,
};
use crate::error::{Error, Result};

/// gRPC clients accept 4 MiB by default. The remainder is for the fields that a response adds to its rows.
pub const MAX_PAGE_BYTES: usize = 3 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum PlanMode {
    /// The database may reuse one plan for all parameter values.
    Cached,
    /// The database plans the query for each set of parameter values.
    Custom,
}

#[derive(Clone, Copy)]
pub struct Query<'a> {
    sql: &'a str,
    parameters: &'a [Value<'a>],
    plan_mode: PlanMode,
}

/// Result rows that fit in one response.
pub struct Page<T> {
    pub rows: Vec<T>,
    /// Rows were omitted, because of [`MAX_PAGE_BYTES`] or [`Page::truncate`].
    pub has_more: bool,
}

impl<T> Page<T> {
    pub fn truncate(&mut self, max_rows: usize) {
        self.has_more |= self.rows.len() > max_rows;
        self.rows.truncate(max_rows);
    }
}

impl<'a> Query<'a> {
    pub fn new(sql: &'a str, parameters: &'a [Value<'a>]) -> Self {
        Self {
            sql,
            parameters,
            plan_mode: PlanMode::Cached,
        }
    }

    /// Required for a query with `LIMIT`: the best plan for its first rows depends on the parameter values.
    pub fn with_custom_plan(self) -> Self {
        Self {
            plan_mode: PlanMode::Custom,
            ..self
        }
    }

    pub fn fetch_all<const N: usize, T>(
        self,
        connection: &mut dyn Connection,
        mut convert_row: impl FnMut(&[Value; N]) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.visit_rows(connection, |columns| {
            rows.push(convert_row(columns)?);
            Ok(())
        })?;
        Ok(rows)
    }

    /// For a query that returns at most one row.
    pub fn fetch_optional<const N: usize, T>(
        self,
        connection: &mut dyn Connection,
        convert_row: impl FnMut(&[Value; N]) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.fetch_all(connection, convert_row)?.pop())
    }

    /// For a query that returns exactly one row.
    pub fn fetch_one<const N: usize, T>(
        self,
        connection: &mut dyn Connection,
        convert_row: impl FnMut(&[Value; N]) -> Result<T>,
    ) -> Result<T> {
        self.fetch_optional(connection, convert_row)?
            .ok_or_else(|| Error::Internal(format!("the store returned no row for: {}", self.sql)))
    }

    pub fn has_rows(self, connection: &mut dyn Connection) -> Result<bool> {
        let mut has_rows = false;
        self.run_query(connection, &mut |_| {
            has_rows = true;
            Ok(true)
        })?;
        Ok(has_rows)
    }

    pub fn visit_rows<const N: usize>(
        self,
        connection: &mut dyn Connection,
        mut visit_row: impl FnMut(&[Value; N]) -> Result<()>,
    ) -> Result<()> {
        self.run_query(connection, &mut |row| {
            visit_row(split_columns(row)?)?;
            Ok(true)
        })
    }

    /// Returns rows until their blobs exceed [`MAX_PAGE_BYTES`]. The first row is included regardless of its size.
    pub fn fetch_page<const N: usize, T>(
        self,
        connection: &mut dyn Connection,
        mut convert_row: impl FnMut(&[Value; N]) -> Result<T>,
    ) -> Result<Page<T>> {
        let mut page = Page {
            rows: Vec::new(),
            has_more: false,
        };
        let mut blob_bytes = 0;
        self.run_query(connection, &mut |row| {
            for column in row {
                if let Value::Blob(bytes) = column {
                    blob_bytes += bytes.len();
                }
            }
            page.has_more = blob_bytes > MAX_PAGE_BYTES;
            if page.has_more && !page.rows.is_empty() {
                return Ok(false);
            }

            page.rows.push(convert_row(split_columns(row)?)?);
            Ok(true)
        })?;
        Ok(page)
    }

    fn run_query(self, connection: &mut dyn Connection, on_row: &mut RowCallback) -> Result<()> {
        match self.plan_mode {
            PlanMode::Cached => connection.query(self.sql, self.parameters, on_row),
            PlanMode::Custom => {
                connection.query_with_custom_plan(self.sql, self.parameters, on_row)
            }
        }
    }
}

/// Returns the number of rows with `row_sizes` that fit in [`MAX_PAGE_BYTES`]. The first row is always counted.
pub fn count_rows_in_page(row_sizes: impl Iterator<Item = usize>) -> usize {
    let mut total_bytes = 0;
    let rows_in_page = row_sizes.enumerate().take_while(|(index, byte_count)| {
        total_bytes += byte_count;
        *index == 0 || total_bytes <= MAX_PAGE_BYTES
    });
    rows_in_page.count()
}

/// Returns `row` as an array of exactly `N` columns.
pub fn split_columns<'row, 'value, const N: usize>(
    row: &'row [Value<'value>],
) -> Result<&'row [Value<'value>; N]> {
    row.try_into().map_err(|_| {
        Error::Internal(format!(
            "the store returned {} columns instead of {N}",
            row.len()
        ))
    })
}
