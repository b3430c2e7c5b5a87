//! Migration 5 retains every decision and request id, and the store still rejects a duplicate request id.

use std::sync::Arc;

use super::fixture::TestDatabase;
use crate::{
    job::{Job, JobId},
    pb,
    scheduler::{Changes, JobChange},
    store::{
        BatchStatement, CommitBatch, IdempotencyKey, NewJob, Store, Transaction,
        Value::{self, Int, Null, Text},
        connection::run_in_transaction,
        schema::{USAGE_FORMAT, migrate_to_format},
        statement::{Statement, StatementKind},
    },
};

/// More than one page of the migration.
const JOB_COUNT: i64 = 5100;
const USERS: [&str; 3] = ["", "alice", "zoë"];
const ALIAS_USER: &str = "bob";

fn select_user(raw_id: i64) -> &'static str {
    USERS[raw_id as usize % USERS.len()]
}

fn build_job(raw_id: i64) -> Job {
    Job {
        raw_id,
        user: select_user(raw_id).into(),
        ..Job::default()
    }
}

/// An empty decision differs from none.
fn build_decision(raw_id: i64) -> Option<pb::Decision> {
    (raw_id % 2 == 0).then(|| pb::Decision {
        policy_revision: raw_id,
        ..pb::Decision::default()
    })
}

/// Job `i` and an alias to it have the request id `request_ids[i]`.
fn create_format_4_database(request_ids: &[String]) -> TestDatabase {
    let insert_job = Statement::new(StatementKind::InsertColumns {
        table: "jobs",
        columns: &[
            "id",
            "record",
            "decision",
            "owner",
            "request_id",
            "fingerprint",
            "queue",
            "state",
            "submitted_at",
            "origin",
        ],
    });
    let insert_alias = Statement::new(StatementKind::Insert {
        table: "aliases",
        column_count: 4,
    });
    let job_rows = (0..).zip(request_ids).map(|(raw_id, request_id)| {
        vec![
            Int(raw_id),
            Value::from_message(&build_job(raw_id)),
            build_decision(raw_id).map_or(Null, |decision| Value::from_message(&decision)),
            Text(select_user(raw_id)),
            Text(request_id),
            Value::from_bytes(&[1; 16]),
            Text("root.etl"),
            Int(1),
            Int(1),
            Value::from_bytes(&[]),
        ]
    });
    let alias_rows = (0..).zip(request_ids).map(|(raw_id, request_id)| {
        let fingerprint = Value::from_bytes(&[2; 16]);
        vec![Text(ALIAS_USER), Text(request_id), Int(raw_id), fingerprint]
    });

    let database = TestDatabase::new();
    run_in_transaction(
        &mut *database.connect(),
        Transaction::Exclusive,
        |connection| {
            migrate_to_format(connection, database.database().dialect(), USAGE_FORMAT)?;
            connection.execute_statement(&BatchStatement::new(&insert_job, job_rows))?;
            connection.execute_statement(&BatchStatement::new(&insert_alias, alias_rows))
        },
    )
    .unwrap();
    database
}

fn try_insert_job(store: &mut Store, raw_id: i64, request_id: &str) -> bool {
    let change = JobChange {
        job: Arc::new(build_job(raw_id)),
        ..JobChange::default()
    };
    let changes = Changes {
        jobs: [(JobId(raw_id), change)].into(),
        ..Changes::default()
    };
    let new_job = NewJob {
        request_id: request_id.into(),
        ..NewJob::default()
    };
    let batch = CommitBatch::new(&changes, [(JobId(raw_id), &new_job)].into());

    let mut leadership = store.get_leadership().unwrap();
    store.commit_batch(&mut leadership, &batch).is_ok()
}

#[test]
fn migration_retains_decisions_and_request_ids() {
    let request_ids = Vec::from_iter((0..JOB_COUNT).map(|raw_id| format!("request-{raw_id}")));
    let database = create_format_4_database(&request_ids);

    let mut store = database.open_store();

    for raw_id in [0, 1, 2, 4999, 5000, JOB_COUNT - 1] {
        let expected = (build_job(raw_id), build_decision(raw_id));
        assert_eq!(store.get_job_with_decision(JobId(raw_id)), Ok(expected));
    }

    let keys = (0..).zip(&request_ids).flat_map(|(raw_id, request_id)| {
        [select_user(raw_id), ALIAS_USER, "carol"].map(|user| IdempotencyKey { user, request_id })
    });
    let records = store.find_idempotency_records(keys).unwrap();
    let actual = records
        .iter()
        .map(|record| record.map(|record| (record.job_id.0, record.fingerprint[0])));
    let expected = (0..JOB_COUNT).flat_map(|raw_id| [Some((raw_id, 1)), Some((raw_id, 2)), None]);
    assert!(actual.eq(expected));

    // `JOB_COUNT` is a multiple of the number of users.
    assert!(try_insert_job(&mut store, JOB_COUNT, &request_ids[1]));
    assert!(!try_insert_job(&mut store, JOB_COUNT + 1, &request_ids[1]));
}
