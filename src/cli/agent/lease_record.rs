//! The agent's state on disk, from which another process can report its jobs after it has died.
//!
//! Each `LeaseJobs` request has a record, from before it is sent until the gateway has the results of all its jobs:
//!
//! ```text
//! STATE_DIRECTORY/GATEWAY_AND_CLUSTER/REQUEST_ID             locked by the agent
//! STATE_DIRECTORY/GATEWAY_AND_CLUSTER/REQUEST_ID/lock        locked by the agent, its supervisors and their commands
//! STATE_DIRECTORY/GATEWAY_AND_CLUSTER/REQUEST_ID/N.report    a result that the gateway has not acknowledged
//! ```
//!
//! The first lock is free only if the agent has died. A process that acquires it kills the jobs'
//! [orphans](super::orphans). Acquiring both locks proves that those jobs have stopped. Nothing is synced to disk: if a
//! record does not survive a power failure, its jobs are lost, and are never rerun.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use prost::Message;
use tempfile::NamedTempFile;

use super::orphans::OrphanSelector;
use crate::{
    cli::{client, connection::ConnectionArgs, digest::compute_short_digest},
    pb::{self, lease_jobs_request::Target},
};

const LOCK_FILE_NAME: &str = "lock";
const REPORT_EXTENSION: &str = "report";
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The records of one cluster of one gateway.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct RecordDirectory {
    path: PathBuf,
    cluster_id: String,
}

impl RecordDirectory {
    pub fn create(
        state_directory: &Path,
        connection: &ConnectionArgs,
        cluster_id: &str,
    ) -> anyhow::Result<Self> {
        let key = format!("{}\n{cluster_id}", connection.list_addresses().join(","));
        let directory = Self {
            path: state_directory.join(compute_short_digest(&key)),
            cluster_id: cluster_id.to_owned(),
        };

        // An agent that cannot write a record must fail at startup.
        directory.create_record()?.remove_record();
        Ok(directory)
    }

    /// Creates and locks the record of a new request id.
    pub fn create_record(&self) -> anyhow::Result<LeaseRecord> {
        let request_id = client::generate_request_id();
        let create_and_lock = || {
            let mut builder = DirBuilder::new();
            builder.recursive(true).mode(0o700);
            builder.create(self.path.join(&request_id))?;

            let record = self.open_record(&request_id)?;
            record.directory_file.try_lock()?;
            record.lock_file.try_lock()?;
            io::Result::Ok(record)
        };

        create_and_lock().with_context(|| format!("cannot write to {}", self.path.display()))
    }

    pub fn list_request_ids(&self) -> io::Result<Vec<String>> {
        let mut request_ids = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            request_ids.extend(entry?.file_name().into_string());
        }
        Ok(request_ids)
    }

    /// Waits until no other process locks the record of `request_id`. Returns `None` if it has been removed.
    pub async fn acquire_record(&self, request_id: &str) -> io::Result<Option<LeaseRecord>> {
        let record = match self.open_record(request_id) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            result => result?,
        };

        wait_for_lock(&record.directory_file).await?;
        // The first pass kills the commands that hold the lock. A supervisor may start one more before it exits.
        let orphans = OrphanSelector::from_lease_request(request_id);
        orphans.kill_processes().await;
        wait_for_lock(&record.lock_file).await?;
        orphans.kill_processes().await;

        Ok(record.directory.exists().then_some(record))
    }

    fn open_record(&self, request_id: &str) -> io::Result<LeaseRecord> {
        let directory = self.path.join(request_id);
        let lock_path = directory.join(LOCK_FILE_NAME);
        // The file is the commands' standard input, which they may open again as `/dev/stdin` under another account.
        File::create(&lock_path)?.set_permissions(fs::Permissions::from_mode(0o644))?;

        Ok(LeaseRecord {
            lock_file: File::open(lock_path)?,
            directory_file: File::open(&directory)?,
            directory,
            request: pb::LeaseJobsRequest {
                target: Some(Target::Cluster(self.cluster_id.clone())),
                request_id: request_id.to_owned(),
                ..Default::default()
            },
        })
    }
}

async fn wait_for_lock(file: &File) -> io::Result<()> {
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL_INTERVAL).await,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

/// The locked record of one request id.
pub struct LeaseRecord {
    directory: PathBuf,
    directory_file: File,
    lock_file: File,
    request: pb::LeaseJobsRequest,
}

impl LeaseRecord {
    pub fn request_id(&self) -> &str {
        &self.request.request_id
    }

    pub fn lock_file(&self) -> &File {
        &self.lock_file
    }

    pub fn build_lease_request(&self, wait: Duration) -> pb::LeaseJobsRequest {
        pb::LeaseJobsRequest {
            wait: wait.try_into().ok(),
            ..self.request.clone()
        }
    }

    /// Builds the request that returns the unfinished jobs of this record, and leases no others.
    pub fn build_recovery_request(&self) -> pb::LeaseJobsRequest {
        pb::LeaseJobsRequest {
            recover_only: true,
            ..self.request.clone()
        }
    }

    /// Atomically saves the final `report` of the lease at `lease_index` in the response.
    pub fn save_report(&self, lease_index: usize, report: &pb::JobReport) -> io::Result<()> {
        let mut file = NamedTempFile::new_in(&self.directory)?;
        file.write_all(&report.encode_to_vec())?;
        file.persist(self.get_report_path(lease_index))?;
        Ok(())
    }

    pub fn remove_report(&self, lease_index: usize) {
        let _ = fs::remove_file(self.get_report_path(lease_index));
    }

    pub fn read_reports(&self) -> io::Result<Vec<pb::JobReport>> {
        let mut reports = Vec::new();
        for entry in fs::read_dir(&self.directory)? {
            let path = entry?.path();
            if path.extension() == Some(REPORT_EXTENSION.as_ref()) {
                reports.extend(pb::JobReport::decode(fs::read(path)?.as_slice()));
            }
        }
        Ok(reports)
    }

    /// If the removal fails, the next agent recovers the record, and finds no unfinished job in it.
    pub fn remove_record(self) {
        let _ = fs::remove_dir_all(&self.directory);
    }

    fn get_report_path(&self, lease_index: usize) -> PathBuf {
        self.directory
            .join(format!("{lease_index}.{REPORT_EXTENSION}"))
    }
}
