//! The part of migration 5 that rewrites rows. Entry point: [`migrate_to_packed_jobs`].
//!
//! Existing events remain rows of `events`, which may store any event.

use super::{
    connection::Connection,
    packed_job::PackedJob,
    query::Query,
    request_key::IdempotencyKey,
    statement::{BatchStatement, StatementKind, declare_statement},
    value::Value::{self, Int, Null, Text},
};
use crate::error::Result;

declare_statement!(
    UPDATE_JOB = StatementKind::Update {
        table: "jobs",
        key_column: "id",
        columns: &["record", "request_key"],
    }
);
declare_statement!(
    INSERT_ALIAS = StatementKind::Insert {
        table: "aliases",
        column_count: 3,
    }
);

/// Runs within the current transaction, and holds one page of rows in memory.
pub fn migrate_to_packed_jobs(connection: &mut dyn Connection) -> Result<()> {
    pack_jobs(connection)?;
    copy_aliases(connection)
}

fn pack_jobs(connection: &mut dyn Connection) -> Result<()> {
    let sql = "SELECT id, record, decision, owner, request_id FROM jobs WHERE id > $1 ORDER BY id LIMIT 5000";
    let mut previous_id = i64::MIN;
    loop {
        let page = Query::new(sql, &[Int(previous_id)])
            .with_custom_plan()
            .fetch_page(connection, convert_job_row)?;
        let Some(last_row) = page.rows.last() else {
            return Ok(());
        };

        previous_id = last_row[0].as_int()?;
        connection.execute_statement(&BatchStatement::new(&UPDATE_JOB, page.rows))?;
    }
}

fn convert_job_row(
    [id, record, decision, owner, request_id]: &[Value; 5],
) -> Result<Vec<Value<'static>>> {
    let mut packed = PackedJob::default();
    packed.set_job(&record.decode()?);
    if *decision != Null {
        packed.set_decision(decision.as_bytes()?);
    }

    let user = owner.as_text()?;
    let request_key = request_id.as_optional_text()?.map_or(Null, |request_id| {
        IdempotencyKey { user, request_id }.to_column()
    });
    Ok(vec![Int(id.as_int()?), packed.to_column(), request_key])
}

fn copy_aliases(connection: &mut dyn Connection) -> Result<()> {
    let sql = "SELECT owner, request_id, job, fingerprint FROM former_aliases
               WHERE (owner, request_id) > ($1, $2) ORDER BY owner, request_id LIMIT 5000";
    // No request id is empty.
    let mut last_key = [String::new(), String::new()];
    loop {
        let previous_key = last_key.clone();
        let rows = Query::new(sql, &previous_key.each_ref().map(|text| Text(text)))
            .with_custom_plan()
            .fetch_all(connection, |[owner, request_id, job_id, fingerprint]| {
                let key = IdempotencyKey {
                    user: owner.as_text()?,
                    request_id: request_id.as_text()?,
                };
                last_key = [key.user.to_owned(), key.request_id.to_owned()];
                let fingerprint = Value::Blob(fingerprint.as_bytes()?.to_vec().into());
                Ok(vec![key.to_column(), Int(job_id.as_int()?), fingerprint])
            })?;
        if rows.is_empty() {
            return Ok(());
        }
        connection.execute_statement(&BatchStatement::new(&INSERT_ALIAS, rows))?;
    }
}
