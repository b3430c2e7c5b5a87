//! The output that lease holders upload: one row for each attempt, which each upload replaces.

use super::{
    connection::Connection,
    query::Query,
    statement::{BatchStatement, StatementKind, declare_statement},
    value::Value::{self, Int},
};
use crate::{
    error::Result,
    job::{JobId, OutputTail},
    scheduler::Changes,
};

declare_statement!(
    pub DELETE_OUTPUT = StatementKind::Delete {
        table: "outputs",
        key_columns: &["job", "attempt"],
    }
);
declare_statement!(
    pub INSERT_OUTPUT = StatementKind::Insert {
        table: "outputs",
        column_count: 4,
    }
);
declare_statement!(pub DELETE_JOB_OUTPUTS = StatementKind::Delete {
    table: "outputs",
    key_columns: &["job"],
});

/// Deletes the rows that [`build_output_inserts`] replaces.
pub fn build_output_deletes(changes: &Changes) -> BatchStatement<'_> {
    let keys = changes.outputs.keys();
    let rows = keys.map(|&(job_id, attempt)| vec![Int(job_id.0), Int(attempt.into())]);
    BatchStatement::new(&DELETE_OUTPUT, rows)
}

pub fn build_output_inserts(changes: &Changes) -> BatchStatement<'_> {
    let rows = changes.outputs.iter().map(|(&(job_id, attempt), output)| {
        vec![
            Int(job_id.0),
            Int(attempt.into()),
            Int(output.is_truncated().into()),
            Value::from_bytes(output.bytes()),
        ]
    });
    BatchStatement::new(&INSERT_OUTPUT, rows)
}

pub fn find_output(
    connection: &mut dyn Connection,
    job_id: JobId,
    attempt_number: i32,
) -> Result<Option<OutputTail>> {
    let sql = "SELECT output, truncated FROM outputs WHERE job = $1 AND attempt = $2";
    let parameters = [Int(job_id.0), Int(attempt_number.into())];
    Query::new(sql, &parameters).fetch_optional(connection, |[bytes, truncated]| {
        let mut output = OutputTail::new(bytes.as_bytes()?.to_vec().into());
        if truncated.as_int()? != 0 {
            output.mark_truncated();
        }
        Ok(output)
    })
}
