//! Reads the revision history of policies.

use super::{
    connection::Connection,
    query::{Page, Query},
    value::Value,
};
use crate::{error::Result, federation::PolicyRecord};

/// Returns up to `max_revisions` revisions of the policy of `queue` below `before_revision`, newest first.
pub fn list_policy_revisions(
    connection: &mut dyn Connection,
    queue: &str,
    before_revision: i64,
    max_revisions: usize,
) -> Result<Page<PolicyRecord>> {
    let sql = "SELECT record FROM policies WHERE queue = $1 AND revision < $2 ORDER BY revision DESC LIMIT $3";
    // The extra row indicates whether there are more.
    let row_limit = max_revisions as i64 + 1;
    let parameters = [
        Value::Text(queue),
        Value::Int(before_revision),
        Value::Int(row_limit),
    ];

    let mut page = Query::new(sql, &parameters)
        .with_custom_plan()
        .fetch_page(connection, |[record]| record.decode())?;
    page.truncate(max_revisions);
    Ok(page)
}

/// Returns one page of the revisions of all policies after `revision`, oldest first.
pub fn list_policies_after(
    connection: &mut dyn Connection,
    revision: i64,
) -> Result<Vec<PolicyRecord>> {
    let sql = "SELECT record FROM policies WHERE revision > $1 ORDER BY revision LIMIT 1000";
    let page = Query::new(sql, &[Value::Int(revision)])
        .with_custom_plan()
        .fetch_page(connection, |[record]| record.decode())?;
    Ok(page.rows)
}
