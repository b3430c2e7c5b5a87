//! A gateway under test: its working directory, its process and its gRPC clients.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Output},
    sync::Arc,
};

use nix::{
    sys::signal::{self, Signal},
    unistd::Pid,
};
use schedgate::pb::{
    self, JobState, cluster_service_client::ClusterServiceClient,
    job_service_client::JobServiceClient, lease_service_client::LeaseServiceClient,
    policy_service_client::PolicyServiceClient, queue_service_client::QueueServiceClient,
};
use tempfile::TempDir;
use tonic::transport::{Channel, Endpoint};

use super::{
    build::{build_queue_xml, build_submit_request},
    hadoop_client::HadoopClient,
    process::{GatewayProcess, build_command},
    store::{self, Database},
    wait::with_timeout,
};

const QUEUE_FILE: &str = "capacity-scheduler.xml";
const EPHEMERAL_ADDRESS: &str = "127.0.0.1:0";

/// A temporary directory with `schedgate.toml`, the files that it refers to, and the SQLite store.
pub struct GatewayDirectory(TempDir);

impl GatewayDirectory {
    pub fn new(settings: &str) -> Self {
        Self(TempDir::new().unwrap()).with_file("schedgate.toml", settings)
    }

    pub fn with_file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.path().join(name), content).unwrap();
        self
    }

    /// Writes `capacity-scheduler.xml`, which the gateway loads at startup. See [`build_queue_xml`].
    pub fn with_queues(self, properties: &[(&str, &str)]) -> Self {
        self.with_file(QUEUE_FILE, build_queue_xml(properties))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn build_serve_command(&self, address: &str) -> Command {
        let mut command = build_command();
        command.current_dir(self.path());
        command.args(["serve", "--listen", address]);
        command.args(self.get_store_flags());
        if self.path().join(QUEUE_FILE).exists() {
            command.args(["--hadoop-conf", QUEUE_FILE]);
        }
        command
    }

    pub async fn start(self) -> TestGateway {
        let process = GatewayProcess::spawn(self.build_serve_command(EPHEMERAL_ADDRESS));
        let address = process.wait_for_address().await;

        TestGateway {
            process,
            channel: create_channel(&address),
            address,
            directory: self,
        }
    }

    /// Asserts that `serve` exits with 1, and returns its stderr.
    pub fn expect_startup_error(&self) -> String {
        let output = self
            .build_serve_command(EPHEMERAL_ADDRESS)
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stderr).unwrap()
    }

    /// Returns the command-line flags that select this directory's store.
    pub fn get_store_flags(&self) -> [String; 2] {
        store::get_flags(self.path())
    }

    /// Opens the store. On SQLite, a gateway must have created it.
    pub fn open_database(&self) -> Arc<dyn Database> {
        store::open_database(self.path())
    }

    pub fn execute_sql(&self, script: &str) {
        store::execute_sql(self.path(), script);
    }

    pub fn delete_store(&self) {
        store::delete_store(self.path());
    }

    /// Runs the `backup` or `restore` subcommand on the store.
    pub fn run_store_command(&self, subcommand: &str, file: impl AsRef<OsStr>) -> Output {
        let mut command = build_command();
        command.current_dir(self.path());
        command.arg(subcommand).arg(file);
        command.args(self.get_store_flags());
        command.output().unwrap()
    }
}

fn create_channel(address: &str) -> Channel {
    let endpoint = Endpoint::new(format!("http://{address}")).unwrap();
    endpoint.connect_lazy()
}

/// A running gateway, which is killed on drop.
pub struct TestGateway {
    process: GatewayProcess,
    /// A plaintext channel without credentials.
    pub channel: Channel,
    pub address: String,
    pub directory: GatewayDirectory,
}

impl TestGateway {
    pub async fn start(settings: &str) -> Self {
        GatewayDirectory::new(settings).start().await
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn pid(&self) -> Pid {
        self.process.pid()
    }

    pub fn send_signal(&self, signal: Signal) {
        signal::kill(self.pid(), signal).unwrap();
    }

    /// Sends SIGKILL, and waits for the exit.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Sends SIGTERM, asserts a successful exit, and returns the complete log.
    pub async fn stop(mut self) -> String {
        self.send_signal(Signal::SIGTERM);
        // The predicate never holds, so this returns when stderr closes.
        self.process
            .wait_for_log("the gateway to stop", |_| false)
            .await;

        let exit_status = self.wait_for_exit();
        assert!(exit_status.success(), "{}", self.get_log());
        self.get_log()
    }

    pub fn wait_for_exit(&mut self) -> ExitStatus {
        self.process.wait_for_exit()
    }

    /// Kills the gateway if it is running, and starts it again at the same address.
    pub async fn restart(&mut self) {
        let command = self.directory.build_serve_command(&self.address);
        self.restart_as(command).await;
    }

    /// Kills the gateway if it is running, and replaces it with `command`.
    pub async fn restart_as(&mut self, command: Command) {
        self.kill();
        self.process = GatewayProcess::spawn(command);
        self.address = self.process.wait_for_address().await;
        self.channel = create_channel(&self.address);
    }

    pub fn get_log(&self) -> String {
        self.process.get_log()
    }

    pub async fn wait_for_log(&self, text: &str) {
        let is_logged = self
            .process
            .wait_for_log(text, |log| log.contains(text))
            .await;
        assert!(is_logged, "the gateway exited without logging {text:?}");
    }

    /// Builds a client command that connects to this gateway.
    pub fn build_cli_command(&self) -> Command {
        let mut command = build_command();
        command.env("SCHEDGATE_SERVER", &self.address);
        command.current_dir(self.directory.path());
        command
    }

    /// The gateway's settings must include `HADOOP_RPC_SETTINGS`, and its log must be text.
    pub fn hadoop_rpc_address(&self) -> String {
        let log = self.get_log();
        let mut fields = log.split_whitespace();
        let address = fields.find_map(|field| field.strip_prefix("hadoop_rpc_address="));
        address.expect("hadoop_rpc.listen is not set").to_owned()
    }

    /// Connects as `user`, with SIMPLE authentication.
    pub async fn connect_hadoop(&self, user: &str) -> HadoopClient {
        HadoopClient::connect(self.hadoop_rpc_address(), user).await
    }

    pub fn job_client(&self) -> JobServiceClient<Channel> {
        JobServiceClient::new(self.channel.clone())
    }

    pub fn queue_client(&self) -> QueueServiceClient<Channel> {
        QueueServiceClient::new(self.channel.clone())
    }

    pub fn policy_client(&self) -> PolicyServiceClient<Channel> {
        PolicyServiceClient::new(self.channel.clone())
    }

    pub fn cluster_client(&self) -> ClusterServiceClient<Channel> {
        ClusterServiceClient::new(self.channel.clone())
    }

    pub fn lease_client(&self) -> LeaseServiceClient<Channel> {
        LeaseServiceClient::new(self.channel.clone())
    }

    pub async fn submit_job(&self, job: pb::JobDefinition) -> pb::Job {
        let request = build_submit_request(job, "");
        let response = self.job_client().submit_job(request).await.unwrap();
        response.into_inner().job.unwrap()
    }

    pub async fn get_job(&self, job_id: &str) -> pb::Job {
        let request = pb::GetJobRequest { id: job_id.into() };
        let response = self.job_client().get_job(request).await.unwrap();
        response.into_inner().job.unwrap()
    }

    pub async fn cancel_job(&self, job_id: &str) -> pb::Job {
        let request = pb::CancelJobRequest {
            id: job_id.into(),
            reason: String::new(),
        };
        let response = self.job_client().cancel_job(request).await.unwrap();
        response.into_inner().job.unwrap()
    }

    /// Waits until the job is or has been in `expected_state`. Panics if it finishes in another state.
    pub async fn wait_for_state(&self, job_id: &str, expected_state: JobState) -> pb::Job {
        let request = pb::WatchJobsRequest {
            cursor: Some(0),
            job_ids: vec![job_id.into()],
            ..Default::default()
        };
        let response = self.job_client().watch_jobs(request).await.unwrap();
        let mut stream = response.into_inner();

        let description = format!("job {job_id} to be {expected_state:?}");
        loop {
            let message = with_timeout(&description, stream.message()).await;
            for event in message.unwrap().unwrap().events {
                if event.state() == expected_state {
                    return self.get_job(job_id).await;
                }

                let is_final = matches!(
                    event.state(),
                    JobState::Succeeded | JobState::Failed | JobState::Cancelled
                );
                assert!(
                    !is_final,
                    "job {job_id} finished before it was {expected_state:?}: {event:?}"
                );
            }
        }
    }
}
