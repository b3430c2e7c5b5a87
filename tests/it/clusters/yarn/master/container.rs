//! A cluster with `master_binary`, and the containers that it runs. Entry point: [`MasterFixture`].

use std::{
    fs,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
};

use hadoop_native::security::user::{Credentials, SerializedFormat, Token};
use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};
use schedgate::{
    pb::{self, JobState, yarn_launch::Program},
    testing::hadoop::pb::FinalStatus,
};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::{
    clusters::yarn::fixture::{YarnFixture, build_program_job},
    fakes::resource_manager::FakeScheduler,
    harness::{calls, wait_until, with_timeout},
};

/// A command that blocks until [`Container::release_command`] is called.
pub const WAIT_FOR_RELEASE: &str = "until [ -e released ]; do sleep 0.05; done";

pub struct MasterFixture {
    pub yarn: YarnFixture,
    pub scheduler: FakeScheduler,
}

impl MasterFixture {
    pub async fn start() -> Self {
        Self::start_with_binary(Path::new(env!("CARGO_BIN_EXE_schedgate"))).await
    }

    pub async fn start_with_binary(path: &Path) -> Self {
        let scheduler = FakeScheduler::start().await;
        let settings = format!(
            "master_binary = {path:?}\nscheduler_addresses = {:?}",
            scheduler.addresses
        );

        let builder = YarnFixture::builder().with_cluster_settings(settings.leak());
        Self {
            yarn: builder.start().await,
            scheduler,
        }
    }

    /// Submits `command` without a `max_runtime`, and starts its container.
    pub async fn start_container(&self, command: &str) -> Container {
        let definition = pb::JobDefinition {
            max_runtime: None,
            ..build_program_job(Program::Command(command.into()))
        };
        let job_id = self.yarn.submit_job(definition).await;
        let job = self.yarn.wait_for_state(&job_id, JobState::Running).await;
        let submission = self.yarn.east().with_state(|state| {
            let app = state.find_app(&job.external_id).unwrap();
            app.submission.clone()
        });

        let directory = TempDir::new().unwrap();
        let token_file = directory.path().join("container_tokens");
        self.write_token_file(&token_file);
        let container_command = &submission["am-container-spec"]["commands"]["command"][0];
        let script = container_command.as_str().unwrap();

        let process = Command::new("bash")
            .args(["-c", &script.replace("<LOG_DIR>", ".")])
            .current_dir(&directory)
            .env("HADOOP_TOKEN_FILE_LOCATION", token_file)
            .process_group(0)
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        Container {
            job,
            process,
            directory,
        }
    }

    fn write_token_file(&self, path: &Path) {
        let token = self.scheduler.get_initial_token();
        let (identifier, password) = (token.identifier.into(), token.password.into());
        let token = Token::new(identifier, password, token.kind, token.service);

        let credentials = Credentials::from(vec![token]);
        fs::write(path, credentials.to_bytes(SerializedFormat::Writable)).unwrap();
    }

    /// Waits for the container's exit, finishes its application as YARN would, and returns its job.
    pub async fn finish_container(&self, container: &mut Container) -> pb::Job {
        let exit_code = container.wait_for_exit().await;
        let result = self.scheduler.with_state(|state| {
            state.response_id = None;
            state.result.take()
        });

        let (state, final_status, diagnostics) = match result {
            Some(result) if result.final_status() == FinalStatus::Succeeded => {
                ("FINISHED", "SUCCEEDED", result.diagnostics.unwrap())
            }
            Some(result) => ("FINISHED", "FAILED", result.diagnostics.unwrap()),
            None => {
                let stderr = container.read_file("stderr");
                let diagnostics = format!(
                    "appattempt_1 exited with  exitCode: {exit_code}\nLast 4096 bytes of stderr :\n{stderr}"
                );
                ("FAILED", "FAILED", diagnostics)
            }
        };
        let job = &container.job;
        self.yarn.east().with_state(|yarn| {
            yarn.finish_app(&job.external_id, state, final_status, &diagnostics);
        });
        self.yarn.wait_until_finished(&job.id).await
    }

    pub async fn get_output(&self, job: &pb::Job) -> pb::GetJobOutputResponse {
        let result = calls::get_job_output(&self.yarn.gateway, &job.id, 0).await;
        result.unwrap()
    }

    /// Returns the diagnostics that every user of the cluster can read.
    pub fn get_yarn_diagnostics(&self, job: &pb::Job) -> String {
        self.yarn.east().with_state(|state| {
            let app = state.find_app(&job.external_id).unwrap();
            app.diagnostics.clone()
        })
    }
}

pub struct Container {
    job: pb::Job,
    process: Child,
    /// Its working directory, and also its log directory.
    directory: TempDir,
}

impl Container {
    pub fn get_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Returns an empty string if the file does not exist.
    pub fn read_file(&self, name: &str) -> String {
        fs::read_to_string(self.get_path(name)).unwrap_or_default()
    }

    pub fn release_command(&self) {
        fs::write(self.get_path("released"), "").unwrap();
    }

    /// Signals its process group, as a NodeManager does.
    pub fn send_signal(&self, signal: Signal) {
        let pid = self.process.id().unwrap().cast_signed();
        killpg(Pid::from_raw(pid), signal).unwrap();
    }

    /// Waits until the command has written a line to the file `name`, and returns the line.
    pub async fn wait_for_line(&self, name: &str) -> String {
        wait_until(name, async || {
            self.read_file(name).strip_suffix('\n').map(str::to_owned)
        })
        .await
    }

    /// Waits until none of the processes remains whose ids the command wrote to the file `pids`.
    pub async fn wait_for_process_exits(&self) {
        for pid in self.wait_for_line("pids").await.split(' ') {
            let pid = Pid::from_raw(pid.parse().unwrap());
            wait_until("a process to exit", async || kill(pid, None).err()).await;
        }
    }

    async fn wait_for_exit(&mut self) -> i32 {
        let status = with_timeout("the container's exit", self.process.wait()).await;
        let status = status.unwrap();
        status
            .code()
            .unwrap_or_else(|| 128 + status.signal().unwrap())
    }
}
