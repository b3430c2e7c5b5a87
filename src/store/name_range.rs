//! Reads and deletes ranges of a table whose columns are `name`, its primary key, and `body`.

use super::{
    connection::Connection,
    leader::{Leadership, build_fence, commit_fenced},
    query::Query,
    statement::BatchStatement,
    value::Value::{self, Int, Text},
};
use crate::error::Result;

/// The rows of `table` from the name `start` up to the name `end`, which is excluded.
pub struct NameRange {
    pub table: &'static str,
    pub start: String,
    pub end: String,
}

impl NameRange {
    /// Passes the name and body of the first `max_rows` rows to `visit_row`, and removes those rows from the range.
    /// Returns whether the range may have more.
    pub fn visit_next_rows(
        &mut self,
        connection: &mut dyn Connection,
        max_rows: usize,
        mut visit_row: impl FnMut(&str, &Value) -> Result<()>,
    ) -> Result<bool> {
        let sql = format!(
            "SELECT name, body FROM {} WHERE name >= $1 AND name < $2 ORDER BY name LIMIT $3",
            self.table
        );
        let parameters = [Text(&self.start), Text(&self.end), Int(max_rows as i64)];

        let mut row_count = 0;
        let mut next_start = None;
        let query = Query::new(&sql, &parameters).with_custom_plan();
        query.visit_rows(connection, |[name, body]| {
            row_count += 1;
            if row_count == max_rows {
                // The smallest string that sorts after `name`. PostgreSQL's text cannot contain NUL.
                next_start = Some(format!("{}\u{1}", name.as_text()?));
            }
            visit_row(name.as_text()?, body)
        })?;

        let has_more = next_start.is_some();
        self.start = next_start.unwrap_or_else(|| self.end.clone());
        Ok(has_more)
    }

    /// Deletes the first `max_rows` rows in one commit. Returns whether the range may have more.
    pub fn delete_first_rows(
        mut self,
        connection: &mut dyn Connection,
        leadership: &Leadership,
        max_rows: usize,
    ) -> Result<bool> {
        let start = self.start.clone();
        let mut has_rows = false;
        let has_more = self.visit_next_rows(connection, max_rows, |_, _| {
            has_rows = true;
            Ok(())
        })?;

        if has_rows {
            let sql = format!("DELETE FROM {} WHERE name >= $1 AND name < $2", self.table);
            let statements = [
                build_fence(leadership, leadership.commit_count),
                BatchStatement::from_sql(&sql, vec![Text(&start), Text(&self.start)]),
            ];
            commit_fenced(connection, &statements)?;
        }
        Ok(has_more)
    }
}
