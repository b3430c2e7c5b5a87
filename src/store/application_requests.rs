//! The requests of Hadoop clients, which contain credentials. Each is a row of `outputs`, so no read of a job includes
//! it, and it is deleted without a change to the job's row.

use super::{
    connection::Connection,
    outputs::{DELETE_OUTPUT, INSERT_OUTPUT},
    query::Query,
    statement::BatchStatement,
    value::Value::{self, Int},
};
use crate::{error::Result, job::JobId, scheduler::Changes};

/// The `attempt` of such a row. Attempts are numbered from 1.
const REQUEST_ATTEMPT: i64 = 0;

pub fn build_request_inserts(changes: &Changes) -> BatchStatement<'_> {
    let requests = changes.application_requests.iter();
    let rows = requests.filter_map(|(job_id, request)| {
        let request = Value::from_bytes(request.as_deref()?);
        let is_truncated = Int(0);
        Some(vec![
            Int(job_id.0),
            Int(REQUEST_ATTEMPT),
            is_truncated,
            request,
        ])
    });
    BatchStatement::new(&INSERT_OUTPUT, rows)
}

pub fn build_request_deletes(changes: &Changes) -> BatchStatement<'_> {
    let rows = changes
        .application_requests
        .iter()
        .filter(|(_, request)| request.is_none())
        .map(|(job_id, _)| vec![Int(job_id.0), Int(REQUEST_ATTEMPT)]);
    BatchStatement::new(&DELETE_OUTPUT, rows)
}

pub fn find_application_request(
    connection: &mut dyn Connection,
    job_id: JobId,
) -> Result<Option<Vec<u8>>> {
    let sql = "SELECT output FROM outputs WHERE job = $1 AND attempt = $2";
    Query::new(sql, &[Int(job_id.0), Int(REQUEST_ATTEMPT)])
        .fetch_optional(connection, |[request]| Ok(request.as_bytes()?.to_vec()))
}
