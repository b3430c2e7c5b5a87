//! Migration 2 moves text that may be private out of the public fields of stored jobs and events.

use base64::{Engine, engine::general_purpose::STANDARD};
use prost::Message;
use ring::digest::{SHA256, digest};

use super::fixture::TestDatabase;
use crate::{
    job::{Assignment, Job, JobId, Outcome, StopRequest},
    pb::{self, JobState, job_definition::Launch, yarn_launch::Program},
    store::{
        Backup, BatchStatement, Store, SubmissionRecord, Transaction,
        Value::{self, Int, Text},
        connection::run_in_transaction,
        job_writes::INSERT_EVENT,
        query::Query,
        statement::{Statement, StatementKind},
    },
};

const SECRET: &str = "marker-7f3a";
/// More than one page of the migration.
const JOB_COUNT: i64 = 1100;
const FIRST_CURSOR: i64 = 1000;
const JOURNAL_ENTRY_NUMBER: i64 = 1_000_000;

struct NameCase {
    stored_name: String,
    launch: Launch,
    expected_name: &'static str,
}

fn build_task(program: &str) -> Launch {
    Launch::Task(pb::TaskLaunch {
        command: vec![program.into()],
        ..Default::default()
    })
}

fn build_name_case(job_number: i64) -> NameCase {
    let command_line = format!("load --key={SECRET}");
    let build_renamed_case = |stored_name: &str, launch| NameCase {
        stored_name: stored_name.into(),
        launch,
        expected_name: "load",
    };

    match job_number % 6 {
        0 => build_renamed_case(&command_line, build_task(&command_line)),
        1 => build_renamed_case(SECRET, build_task(&format!("load --key=a/{SECRET}"))),
        2 => {
            let launch = pb::YarnLaunch {
                program: Some(Program::Command(format!("'A={SECRET}' load"))),
                ..Default::default()
            };
            build_renamed_case(&format!("A={SECRET}"), Launch::Yarn(launch))
        }
        3 => {
            let launch = pb::SubmitterLaunch {
                command_digest: STANDARD.encode(digest(&SHA256, command_line.as_bytes())),
                ..Default::default()
            };
            build_renamed_case(&command_line, Launch::Submitter(launch))
        }
        4 => build_renamed_case(SECRET, Launch::Submitter(pb::SubmitterLaunch::default())),
        _ => NameCase {
            stored_name: "nightly day=1".into(),
            launch: build_task(&command_line),
            expected_name: "nightly day=1",
        },
    }
}

/// Returns a format 1 record with `SECRET` in each of its messages.
fn build_job(number: i64) -> Job {
    let message = match number % 6 {
        4 => format!("cannot start load --key=a/{SECRET}: No such file or directory (os error 2)"),
        _ => format!("stderr: {SECRET}"),
    };
    let outcome = Outcome::new(JobState::Failed, &message);
    let assignment = Assignment {
        message: format!("its lease has not been renewed {SECRET}"),
        stop_request: Some(StopRequest {
            reason: message,
            ..StopRequest::default()
        }),
        command_outcome: Some(outcome.clone()),
        ..Assignment::default()
    };
    Job {
        raw_id: number,
        user: "alice".into(),
        state: JobState::Failed.into(),
        assignment: Some(assignment.into()),
        outcome: Some(outcome.into()),
        ..Job::default()
    }
}

fn build_job_row<'a>(number: i64) -> Vec<Value<'a>> {
    let name_case = build_name_case(number);
    let submission = SubmissionRecord {
        definition: pb::JobDefinition {
            name: name_case.stored_name,
            launch: Some(name_case.launch),
            ..Default::default()
        },
        ..SubmissionRecord::default()
    };
    vec![
        Int(number),
        Text("root.etl"),
        Int(JobState::Failed as i64),
        Int(1),
        Value::from_message(&build_job(number)),
        Text("alice"),
        Int(1),
        Value::from_message(&submission),
    ]
}

fn build_event_rows() -> Vec<Vec<Value<'static>>> {
    let history = [
        (
            JobState::Queued,
            "portal",
            "accepted in root.etl".to_owned(),
        ),
        (JobState::Queued, "", format!("east refused it: {SECRET}")),
        (JobState::Failed, "agent", format!("accepted in {SECRET}")),
    ];

    let mut rows = Vec::new();
    for job_number in 1..=JOB_COUNT {
        for (state, actor, message) in history.clone() {
            let event = pb::JobEvent {
                cursor: FIRST_CURSOR + rows.len() as i64,
                state: state.into(),
                actor: actor.into(),
                user: "alice".into(),
                message,
                ..Default::default()
            };
            rows.push(vec![
                Int(event.cursor),
                Int(job_number),
                Value::from_message(&event),
            ]);
        }
    }
    rows
}

/// Returns the released store of format 1, with `JOB_COUNT` additional jobs and a journal entry.
fn create_format_1_database() -> TestDatabase {
    let insert_job = Statement::new(StatementKind::InsertColumns {
        table: "jobs",
        columns: &[
            "id",
            "queue",
            "state",
            "ended_at",
            "record",
            "owner",
            "submitted_at",
            "origin",
        ],
    });
    let journal_row = vec![
        Int(JOURNAL_ENTRY_NUMBER),
        Value::from_bytes(SECRET.as_bytes()),
    ];
    let batches = [
        BatchStatement::new(&insert_job, (1..=JOB_COUNT).map(build_job_row)),
        BatchStatement::new(&INSERT_EVENT, build_event_rows()),
        BatchStatement::from_sql("INSERT INTO journal VALUES ($1, $2)", journal_row),
    ];

    let database = TestDatabase::from_format_1_fixture();
    run_in_transaction(
        &mut *database.connect(),
        Transaction::Exclusive,
        |connection| {
            batches
                .iter()
                .try_for_each(|batch| connection.execute_statement(batch))
        },
    )
    .unwrap();
    database
}

fn contains_secret(message: &impl Message) -> bool {
    String::from_utf8_lossy(&message.encode_to_vec()).contains(SECRET)
}

fn assert_jobs_are_migrated(store: &mut Store) {
    for number in 1..=JOB_COUNT {
        let (stored, mut events) = store.get_job_with_history(JobId(number)).unwrap();
        let NameCase {
            stored_name,
            expected_name,
            ..
        } = build_name_case(number);
        assert_eq!(
            stored.submission.definition.name, expected_name,
            "job {number}"
        );

        let mut job = stored.job;
        assert_eq!(job.submitted_by, "portal");
        assert_eq!(
            job.get_diagnostics(),
            build_job(number).outcome.unwrap().message
        );
        let assignment = job.assignment.as_mut().unwrap();
        assert!(assignment.lease_expired);
        let private_fields = [
            &mut assignment.diagnostics,
            &mut assignment.command_outcome.as_mut().unwrap().diagnostics,
            &mut job.outcome.as_mut().unwrap().diagnostics,
        ];
        for diagnostics in private_fields {
            assert!(std::mem::take(diagnostics).contains(SECRET));
        }
        assert!(!contains_secret(&job), "{job:?}");

        assert_eq!(events.len(), 3);
        assert_eq!(events[0].message, "accepted in root.etl");
        let expected_diagnostics = if stored_name == expected_name {
            String::new()
        } else {
            format!("job name before the upgrade: {stored_name}")
        };
        assert_eq!(events[0].diagnostics, expected_diagnostics);
        for event in &mut events[1..] {
            assert!(std::mem::take(&mut event.diagnostics).contains(SECRET));
            assert_eq!(event.submitted_by, "portal");
            assert!(!contains_secret(event), "{event:?}");
        }
    }
}

#[test]
fn opening_a_format_1_store_moves_private_text_and_fences_the_leader() {
    let database = create_format_1_database();
    let previous_epoch = Query::new("SELECT epoch FROM leader", &[])
        .fetch_one(&mut *database.connect(), |[epoch]| epoch.as_int())
        .unwrap();

    let mut store = database.open_store();

    assert_jobs_are_migrated(&mut store);
    assert_eq!(
        store.read_journal(JOURNAL_ENTRY_NUMBER - 1, JOURNAL_ENTRY_NUMBER),
        Ok(None)
    );
    assert!(store.get_leadership().unwrap().epoch > previous_epoch);
}

#[test]
fn restoring_a_format_1_backup_moves_private_text() {
    let source = create_format_1_database();
    let target = TestDatabase::new();
    let mut backup_bytes = Vec::new();
    let mut source_reader = Store::open_reader(source.database()).unwrap();
    source_reader.write_backup(&mut backup_bytes, 1).unwrap();

    let backup = Backup::open(&backup_bytes[..]).unwrap();
    Store::restore_backup(target.database(), backup, 2).unwrap();

    assert_jobs_are_migrated(&mut Store::open_reader(target.database()).unwrap());
}
