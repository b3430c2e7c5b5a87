//! Benchmarks that run real processes through one `schedgate agent`. The CPU time in their rows is the gateway's.

use std::{
    process::{Child, Stdio},
    time::Instant,
};

use nix::{
    sys::{
        signal::{Signal, kill},
        stat::Mode,
    },
    unistd::{Pid, Uid, User, mkfifo},
};
use schedgate::pb::{self, JobState, job_definition::Launch};
use tokio::{io::AsyncReadExt, net::unix::pipe};

use crate::{
    deployment::Deployment,
    h2_client::H2Client,
    load::{LoadConfig, RequestCounter, allocate_sequence_number},
    server::{Store, build_cli_command},
    statistics::Samples,
    workload::{Workload, build_submit_request},
};

pub const THROUGHPUT_ROW: &str = "Short jobs through one agent";
pub const START_LATENCY_ROW: &str = "Submission to start on an idle agent";

const WORKLOAD: Workload = Workload::SMALL;
const CONCURRENT_JOBS: usize = 32;
/// Large enough that no limit delays a job.
const CAPACITY: &str = "memory=1000g,vcores=1000";

/// A gateway whose only cluster is an agent. The agent drains on drop.
struct AgentDeployment {
    agent: Child,
    deployment: Deployment,
    user: String,
}

impl AgentDeployment {
    /// Returns once the agent has run a job.
    async fn start() -> Self {
        let deployment = Deployment::start_empty(WORKLOAD, "", Store::default()).await;
        let agent = build_cli_command(deployment.directory.path())
            .args(["agent", "local", "--capacity", CAPACITY])
            .args(["--state-dir", "agent"])
            .args(["--server", deployment.server.address()])
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let user = User::from_uid(Uid::effective()).unwrap().unwrap().name;

        let started = Self {
            agent,
            deployment,
            user,
        };
        started.run_short_job(started.deployment.get_client()).await;
        started
    }

    async fn submit_command(&self, client: &H2Client, command: &[&str]) -> String {
        let sequence_number = allocate_sequence_number();
        let task = pb::TaskLaunch {
            command: command.iter().map(|&argument| argument.into()).collect(),
            ..Default::default()
        };
        let job = pb::JobDefinition {
            user: self.user.clone(),
            launch: Some(Launch::Task(task)),
            ..WORKLOAD.build_job(sequence_number)
        };

        let request = build_submit_request(job, sequence_number);
        let response: pb::SubmitJobResponse =
            client.call_rpc("JobService/SubmitJob", &request).await;
        response.job.unwrap().id
    }

    async fn run_short_job(&self, client: &H2Client) {
        let job_id = self.submit_command(client, &["true"]).await;
        wait_for_success(client, job_id).await;
    }
}

impl Drop for AgentDeployment {
    fn drop(&mut self) {
        kill(Pid::from_raw(self.agent.id() as i32), Signal::SIGTERM).ok();
        self.agent.wait().ok();
    }
}

async fn wait_for_success(client: &H2Client, id: String) {
    let request = pb::WaitJobRequest { id, timeout: None };
    let response: pb::WaitJobResponse = client.call_rpc("JobService/WaitJob", &request).await;

    let job = response.job.unwrap();
    assert_eq!(job.state(), JobState::Succeeded, "{job:?}");
}

/// Each operation submits `true`, and waits until the gateway has stored its success.
pub async fn measure_throughput(config: LoadConfig) -> Samples {
    let agent = AgentDeployment::start().await;
    let operation = async |client: &H2Client, _| {
        agent.run_short_job(client).await;
        1
    };

    let generator = agent.deployment.create_load_generator(config);
    generator.run_closed_loop(CONCURRENT_JOBS, operation).await
}

/// Measures from before SubmitJob until the job's shell has written to a FIFO, with one job at a time.
pub async fn measure_start_latency(config: LoadConfig) -> Samples {
    let agent = AgentDeployment::start().await;
    let client = agent.deployment.get_client();
    let fifo_path = agent.deployment.directory.path().join("started");
    mkfifo(&fifo_path, Mode::S_IRWXU).unwrap();

    let run_jobs = async |run_duration, counter: &RequestCounter| {
        let mut options = pipe::OpenOptions::new();
        let mut fifo = options.read_write(true).open_receiver(&fifo_path).unwrap();
        let deadline = Instant::now() + run_duration;

        while Instant::now() < deadline {
            let start_time = Instant::now();
            let command = ["sh", "-c", "echo >started"];
            let job_id = agent.submit_command(client, &command).await;
            fifo.read_u8().await.unwrap();
            counter.record_request(1, start_time);

            wait_for_success(client, job_id).await;
        }
    };

    let generator = agent.deployment.create_load_generator(config);
    generator.collect_samples(run_jobs).await
}
