//! Job labels. The `labels` table indexes them, and also each job's name, as a reserved label.

use std::collections::BTreeMap;

use super::{
    connection::Connection,
    query::{Query, split_columns},
    statement::{BatchStatement, SelectSource, StatementKind, declare_statement},
    value::Value::{Int, Text},
};
use crate::{error::Result, job::JobId};

/// It is part of the store's format. No label or filter may contain its control character.
const NAME_LABEL: &str = "\u{1f}name";

declare_statement!(pub INSERT_LABEL = StatementKind::Insert {
    table: "labels",
    column_count: 3,
});
declare_statement!(
    SELECT_LABEL = StatementKind::Select {
        sources: &[SelectSource {
            table: "labels",
            columns: &["job"],
        }],
        key_columns: &["name", "value", "job"],
    }
);
declare_statement!(
    SELECT_SUBMISSION = StatementKind::Select {
        sources: &[SelectSource {
            table: "jobs",
            columns: &["origin"],
        }],
        key_columns: &["id"],
    }
);

/// The indexed fields of a [`super::SubmissionRecord`]. Decoding it skips the others.
#[derive(Clone, PartialEq, prost::Message)]
struct IndexedSubmission {
    #[prost(message, required, tag = "1")]
    definition: IndexedDefinition,
}

/// The tags are those of `JobDefinition`.
#[derive(Clone, PartialEq, prost::Message)]
struct IndexedDefinition {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(btree_map = "string, string", tag = "6")]
    labels: BTreeMap<String, String>,
}

/// Returns the rows of the `labels` table for a job or a filter. An empty `name` adds none.
pub fn to_indexed_labels(
    mut labels: BTreeMap<String, String>,
    name: String,
) -> BTreeMap<String, String> {
    if !name.is_empty() {
        labels.insert(NAME_LABEL.to_owned(), name);
    }
    labels
}

/// Returns those of `job_ids` that have the label, in the same order.
pub fn select_labelled_jobs(
    connection: &mut dyn Connection,
    job_ids: &[JobId],
    name: &str,
    value: &str,
) -> Result<Vec<JobId>> {
    let rows = job_ids
        .iter()
        .map(|job_id| vec![Text(name), Text(value), Int(job_id.0)]);
    let mut labelled_ids = Vec::new();
    connection.query_each(
        &BatchStatement::new(&SELECT_LABEL, rows),
        &mut |index, _| {
            labelled_ids.push(job_ids[index]);
            Ok(())
        },
    )?;
    Ok(labelled_ids)
}

/// Returns the labels of each of `job_ids`. A job that does not exist has none.
pub fn list_job_labels(
    connection: &mut dyn Connection,
    job_ids: &[JobId],
) -> Result<Vec<BTreeMap<String, String>>> {
    let rows = job_ids.iter().map(|job_id| vec![Int(job_id.0)]);
    let statement = BatchStatement::new(&SELECT_SUBMISSION, rows);

    let mut labels = vec![BTreeMap::new(); job_ids.len()];
    connection.query_each(&statement, &mut |index, row| {
        let [origin] = split_columns(row)?;
        labels[index] = origin.decode::<IndexedSubmission>()?.definition.labels;
        Ok(())
    })?;
    Ok(labels)
}

/// The part of migration 3 that indexes the names of the existing jobs, within the current transaction.
pub fn index_job_names(connection: &mut dyn Connection) -> Result<()> {
    let sql = "SELECT id, origin FROM jobs WHERE id > $1 ORDER BY id LIMIT 5000";
    let mut previous_id = i64::MIN;
    loop {
        let page = Query::new(sql, &[Int(previous_id)])
            .with_custom_plan()
            .fetch_page(connection, |[id, origin]| {
                let definition = origin.decode::<IndexedSubmission>()?.definition;
                Ok((id.as_int()?, definition.name))
            })?;
        let Some(&(last_id, _)) = page.rows.last() else {
            return Ok(());
        };

        let named_jobs = page.rows.iter().filter(|(_, name)| !name.is_empty());
        let rows = named_jobs.map(|(id, name)| vec![Text(NAME_LABEL), Text(name), Int(*id)]);
        connection.execute_statement(&BatchStatement::new(&INSERT_LABEL, rows))?;
        previous_id = last_id;
    }
}
