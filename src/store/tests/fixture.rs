//! A temporary database: a SQLite directory, or a new schema in the database that `SCHEDGATE_TEST_POSTGRES` names.

use std::{
    collections::BTreeMap,
    env,
    fs::{self, File},
    io,
    path::Path,
};

use flate2::read::GzDecoder;
use rand::RngExt;
use tempfile::TempDir;

use crate::{
    job::Job,
    pb::JobState,
    store::{
        AccessMode, BatchStatement, Connection, Database, Postgres, Sqlite, Store,
        SubmissionRecord,
        Value::{self, Int, Null, Text},
        packed_job::PackedJob,
        statement::{Statement, StatementKind},
    },
};

/// The columns of a job's row that lists and retention read.
#[derive(Default)]
pub struct TestJob {
    pub raw_id: i64,
    pub queue: String,
    pub user: String,
    pub state: JobState,
    pub cluster: String,
    pub end_time_ms: Option<i64>,
    pub labels: BTreeMap<String, String>,
    /// Added to the size of the submission.
    pub padding_bytes: usize,
}

impl TestJob {
    const COLUMNS: [&str; 9] = [
        "id",
        "queue",
        "owner",
        "state",
        "cluster",
        "submitted_at",
        "ended_at",
        "record",
        "origin",
    ];

    fn build_row(&self) -> Vec<Value<'_>> {
        let mut record = PackedJob::default();
        record.set_job(&Job {
            raw_id: self.raw_id,
            state: self.state.into(),
            ..Job::default()
        });
        let mut submission = SubmissionRecord::default();
        submission.definition.labels.clone_from(&self.labels);
        submission.definition.name = "x".repeat(self.padding_bytes);

        vec![
            Int(self.raw_id),
            Text(&self.queue),
            Text(&self.user),
            Int(self.state as i64),
            Value::from_non_empty_text(&self.cluster),
            Int(0),
            self.end_time_ms.map_or(Null, Int),
            record.to_column(),
            Value::from_message(&submission),
        ]
    }
}

pub struct TestDatabase {
    database: Box<dyn Database>,
    _directory: Option<TempDir>,
}

impl TestDatabase {
    pub fn new() -> Self {
        match env::var("SCHEDGATE_TEST_POSTGRES") {
            Ok(url) => Self::create_postgres_schema(&url),
            Err(_) => Self::open_sqlite(TempDir::new().unwrap()),
        }
    }

    /// Returns a copy of the store that release 0.1.0 wrote, without migrating it.
    pub fn from_format_1_fixture() -> Self {
        let fixture_directory =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/stores/0.1.0");
        if let Ok(url) = env::var("SCHEDGATE_TEST_POSTGRES") {
            let database = Self::create_postgres_schema(&url);
            let script = fs::read_to_string(fixture_directory.join("postgres.sql")).unwrap();
            database.connect().execute_script(&script).unwrap();
            return database;
        }

        let directory = TempDir::new().unwrap();
        let compressed_file = File::open(fixture_directory.join("sqlite.db.gz")).unwrap();
        let mut database_file = File::create(directory.path().join("schedgate.db")).unwrap();
        io::copy(&mut GzDecoder::new(compressed_file), &mut database_file).unwrap();
        // Closing a file releases the process's SQLite locks on it, so close it before SQLite opens it.
        drop(database_file);
        Self::open_sqlite(directory)
    }

    fn open_sqlite(directory: TempDir) -> Self {
        Self {
            database: Box::new(Sqlite::open_with_lock(directory.path()).unwrap()),
            _directory: Some(directory),
        }
    }

    /// `url` must have no query.
    fn create_postgres_schema(url: &str) -> Self {
        let schema = format!("test_{:x}", rand::rng().random::<u64>());
        let schema_url = format!("{url}?options=-csearch_path%3D{schema}");
        let database = Self {
            database: Box::new(Postgres::new(&schema_url).unwrap()),
            _directory: None,
        };
        database
            .connect()
            .execute_script(&format!("CREATE SCHEMA {schema}"))
            .unwrap();
        database
    }

    pub fn database(&self) -> &dyn Database {
        &*self.database
    }

    pub fn connect(&self) -> Box<dyn Connection> {
        self.database.connect(AccessMode::ReadWrite).unwrap()
    }

    pub fn open_store(&self) -> Store {
        Store::open(self.database()).unwrap()
    }

    pub fn insert_jobs(&self, jobs: &[TestJob]) {
        let insert_job = Statement::new(StatementKind::InsertColumns {
            table: "jobs",
            columns: &TestJob::COLUMNS,
        });
        let insert_label = Statement::new(StatementKind::Insert {
            table: "labels",
            column_count: 3,
        });
        let label_rows = jobs.iter().flat_map(|job| {
            job.labels
                .iter()
                .map(|(name, value)| vec![Text(name), Text(value), Int(job.raw_id)])
        });

        let statements = [
            BatchStatement::new(&insert_job, jobs.iter().map(TestJob::build_row)),
            BatchStatement::new(&insert_label, label_rows),
        ];
        assert!(self.connect().commit_statements(&statements).unwrap());
    }
}
