//! The lifecycle of one `run`: submit the job, acquire its lease, run its command, and report the result.

use std::{future, pin::pin, process::ExitCode, time::Duration};

use anyhow::{Context, ensure};
use nix::sys::signal::Signal;
use tokio::{select, time::timeout};

use super::{
    command::{CommandResult, JobCommand},
    lease::{self, LeaseRequest},
    watchdog::{WATCHDOG_SUBCOMMAND, WatchdogConfig},
};
use crate::{
    cli::{
        client::{CallError, Client},
        job_args::JobInput,
        job_events, job_status,
        lease_holder::LeaseHolder,
        output,
        placement::Placement,
        process::{self, CommandExit, SignalListener, TERMINATION_SIGNALS, Watchdog},
        spark::SparkSubmit,
        submit::SubmitOptions,
    },
    pb::{self, EndReason, JobState},
};

/// The timeout of calls to the gateway after a termination signal, when the command is not running.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);
/// The timeout of an in-flight submission after a termination signal, so that its job can be cancelled.
const SUBMIT_SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

/// The relation of this process to a job whose completion it awaits.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// This process ran the command, so a termination signal cancels the job's remaining applications.
    Owner,
    /// Another process ran the command, so this one never cancels the job.
    Observer,
}

pub struct Runner<'a> {
    client: &'a Client,
    command: &'a JobCommand,
    options: &'a SubmitOptions,
    grace_period: Duration,
    signals: SignalListener,
    /// Runs from the start of the command until its result has been reported.
    watchdog: Option<Watchdog>,
}

impl<'a> Runner<'a> {
    /// Starts to catch termination signals.
    pub fn new(
        client: &'a Client,
        command: &'a JobCommand,
        options: &'a SubmitOptions,
        grace_period: Duration,
    ) -> anyhow::Result<Self> {
        let mut signals = SignalListener::default();
        signals.register(&TERMINATION_SIGNALS)?;

        Ok(Self {
            client,
            command,
            options,
            grace_period,
            signals,
            watchdog: None,
        })
    }

    /// Submits the job, and runs the command unless another process has. If no gateway is reachable, it runs the
    /// command at `fallback`.
    pub async fn submit_and_run(
        mut self,
        definition: pb::JobDefinition,
        fallback: Option<Placement>,
    ) -> anyhow::Result<ExitCode> {
        let job_input = JobInput {
            definition,
            mantis_job_cluster: String::new(),
        };
        let mut submission = pin!(self.options.submit_job(self.client, job_input));

        let result = select! {
            result = &mut submission => result,
            signal = self.signals.wait_for_termination() => {
                return Ok(self.abort_submission(submission, signal).await);
            }
        };

        match result {
            Ok(job) if is_leasable(&job) => self.acquire_lease_and_run(&job.id).await,
            Ok(job) => self.wait_for_job(&job.id, None, Role::Observer).await,
            Err(error) => self.run_fallback(error, fallback).await,
        }
    }

    /// Runs the command with no job of its own, and returns its exit status.
    pub async fn run_without_lease(mut self, placement: &Placement) -> anyhow::Result<ExitCode> {
        let running_command = self.command.spawn(placement, &mut self.signals)?;
        let exit = running_command
            .supervise(&mut self.signals, self.grace_period, future::pending())
            .await;

        Ok(ExitCode::from(exit.status))
    }

    /// With `--request-id`, other processes may wait for the same job, now or later.
    fn is_job_shared(&self) -> bool {
        self.options.get_request_id().is_some()
    }

    async fn abort_submission(
        &self,
        submission: impl Future<Output = anyhow::Result<pb::Job>>,
        signal: Signal,
    ) -> ExitCode {
        if !self.is_job_shared()
            && let Ok(Ok(job)) = timeout(SUBMIT_SHUTDOWN_TIMEOUT, submission).await
            && is_leasable(&job)
        {
            let request = LeaseRequest::new(self.client, &job.id);
            return shut_down(signal, request.cancel_job(signal)).await;
        }
        ExitCode::from(process::to_exit_status(signal))
    }

    /// Runs the command at `fallback` only if `submit_error` proves that no gateway has the job.
    async fn run_fallback(
        self,
        submit_error: anyhow::Error,
        fallback: Option<Placement>,
    ) -> anyhow::Result<ExitCode> {
        let is_unreachable = matches!(submit_error.downcast_ref(), Some(CallError::Unreachable(_)));
        let placement = match fallback {
            Some(placement) if is_unreachable => placement,
            _ => return Err(submit_error),
        };
        ensure!(
            !self.is_job_shared(),
            "{submit_error}\nNothing was launched, because an earlier attempt with this request id may have been accepted."
        );

        output::print_warning(&format!(
            "no gateway is reachable: launching on {} with no limits",
            placement.cluster
        ));
        self.run_without_lease(&placement).await
    }

    async fn acquire_lease_and_run(mut self, job_id: &str) -> anyhow::Result<ExitCode> {
        let mut request = LeaseRequest::new(self.client, job_id);
        let lease = select! {
            biased;
            signal = self.signals.wait_for_termination() => {
                let exit_code = if self.is_job_shared() {
                    shut_down(signal, request.detach(signal)).await
                } else {
                    shut_down(signal, request.cancel_job(signal)).await
                };
                return Ok(exit_code);
            }
            result = request.wait_for_lease() => result?,
        };

        match lease {
            Some(lease) => self.run_with_lease(job_id, lease).await,
            None => self.wait_for_job(job_id, None, Role::Observer).await,
        }
    }

    async fn run_with_lease(mut self, job_id: &str, lease: pb::Lease) -> anyhow::Result<ExitCode> {
        let holder = LeaseHolder::new(&lease);
        let placement = Placement::from_lease(lease);

        let command_result = match self.run_command(&holder, &placement).await {
            Ok(exit) => CommandResult::from_exit(exit),
            Err(error) => {
                output::print_error(&format!("{error:#}"));
                CommandResult::from_spawn_error(&error)
            }
        };

        let report_result = self.report_command_result(&holder, &command_result).await;
        if let Some(watchdog) = self.watchdog.take() {
            watchdog.kill();
        }
        let awaits_cluster = self.awaits_cluster(&command_result);
        let job_state = match report_result {
            Ok(job_state) => job_state,
            Err(error) if awaits_cluster && self.command.starts_driver_pod() => {
                return Err(error.context("the result of the driver pod is unknown"));
            }
            Err(error) => {
                output::print_warning(&format!("{error:#}"));
                return Ok(command_result.to_exit_code());
            }
        };
        if !awaits_cluster {
            return Ok(command_result.to_exit_code());
        }
        if job_state == JobState::Succeeded {
            return Ok(ExitCode::SUCCESS);
        }

        if job_status::is_terminal(job_state) {
            return self.wait_for_job(job_id, None, Role::Owner).await;
        }
        let cluster = &placement.cluster;
        output::print_note(&match placement.kubernetes {
            Some(_) => {
                format!("the command has exited; waiting for the job's pods on {cluster} to finish")
            }
            None => format!(
                "the command has succeeded; waiting for the ResourceManager of {cluster} to confirm that the job's \
                 applications have finished"
            ),
        });
        self.wait_for_job(job_id, Some(job_state), Role::Owner)
            .await
    }

    /// Returns whether the exit status of `run` depends on the job's applications or pods, which may still be running,
    /// or may have another result than the command.
    fn awaits_cluster(&self, result: &CommandResult) -> bool {
        if self
            .command
            .as_spark()
            .is_some_and(SparkSubmit::is_detached)
        {
            return false;
        }
        match result.state {
            JobState::Succeeded => true,
            // The driver pod continues if `spark-submit` fails after creating it.
            JobState::Failed => {
                self.command.starts_driver_pod() && result.end_reason != EndReason::StartFailed
            }
            _ => false,
        }
    }

    /// Starts the command and the watchdog, and renews the lease until the command exits.
    async fn run_command(
        &mut self,
        holder: &LeaseHolder,
        placement: &Placement,
    ) -> anyhow::Result<CommandExit> {
        output::print_note(&format!(
            "job {} runs on {}, in {}",
            placement.job_id, placement.cluster, placement.queue
        ));
        let running_command = self.command.spawn(placement, &mut self.signals)?;

        let is_cluster_mode = self
            .command
            .as_spark()
            .is_some_and(SparkSubmit::is_cluster_mode);
        let config = WatchdogConfig {
            connection: self.client.connection.clone(),
            holder: holder.clone(),
            process_group: running_command.process_group(),
            temporary_directory: running_command.get_temporary_directory().map(Into::into),
            grace_period: self.grace_period,
            is_reattachable: self.is_job_shared() && is_cluster_mode,
        };
        match Watchdog::spawn(WATCHDOG_SUBCOMMAND, &config) {
            Ok(watchdog) => self.watchdog = Some(watchdog),
            Err(error) => {
                output::print_warning(&format!("cannot start the watchdog process: {error:#}"));
            }
        }

        let stop_request = lease::renew_until_stopped(self.client, holder);
        Ok(running_command
            .supervise(&mut self.signals, self.grace_period, stop_request)
            .await)
    }

    /// Returns the job's state after the report. A termination signal shortens the timeout.
    async fn report_command_result(
        &mut self,
        holder: &LeaseHolder,
        result: &CommandResult,
    ) -> anyhow::Result<JobState> {
        let report = pb::JobReport {
            exit_code: Some(result.status.into()),
            end_reason: result.end_reason.into(),
            message: result.message.clone(),
            ..holder.build_report(result.state)
        };
        let mut report = pin!(lease::report_result(self.client, report));

        select! {
            report_result = &mut report => report_result,
            _ = self.signals.wait_for_termination() => {
                let report_result = timeout(SHUTDOWN_TIMEOUT, report).await;
                report_result.context("the job's result was not reported")?
            }
        }
    }

    /// Waits for a job that runs under another process, or on its cluster, and returns its exit status.
    async fn wait_for_job(
        mut self,
        job_id: &str,
        last_state: Option<JobState>,
        role: Role,
    ) -> anyhow::Result<ExitCode> {
        let signal = select! {
            result = job_events::wait_until_finished(self.client, job_id, last_state) => {
                return Ok(self.select_exit_code(&result?));
            }
            signal = self.signals.wait_for_termination() => signal,
        };

        match role {
            Role::Owner => {
                let request = LeaseRequest::new(self.client, job_id);
                Ok(shut_down(signal, request.cancel_job(signal)).await)
            }
            Role::Observer => {
                output::print_note(&format!(
                    "job {job_id} continues, because another process started it"
                ));
                Ok(ExitCode::from(process::to_exit_status(signal)))
            }
        }
    }

    /// Selects the exit status for `job`, which is in a terminal state.
    fn select_exit_code(&self, job: &pb::Job) -> ExitCode {
        let command_status = job.exit_code.and_then(|code| u8::try_from(code).ok());
        let is_lost_without_application =
            job.state() == JobState::Lost && job.external_id.is_empty();

        match command_status {
            Some(status) if status != 0 => ExitCode::from(status),
            // `spark-submit` can exit with 0 although its application failed, or never started.
            Some(_) if is_lost_without_application && self.command.as_spark().is_some() => {
                output::print_error(&format!(
                    "spark-submit exited with 0, but job {} was lost before its application was observed, \
                     so its result is unknown: check cluster {} before you run it again",
                    job.id, job.cluster
                ));
                ExitCode::FAILURE
            }
            // Other commands need not start an application, so their status is the result.
            Some(_) if is_lost_without_application => ExitCode::SUCCESS,
            _ if job.state() == JobState::Succeeded => ExitCode::SUCCESS,
            _ => ExitCode::FAILURE,
        }
    }
}

fn is_leasable(job: &pb::Job) -> bool {
    matches!(job.state(), JobState::Queued | JobState::Assigned)
}

/// Awaits `cleanup` for at most [`SHUTDOWN_TIMEOUT`], and returns the exit status for `signal`.
async fn shut_down(signal: Signal, cleanup: impl Future<Output = anyhow::Result<()>>) -> ExitCode {
    let result = timeout(SHUTDOWN_TIMEOUT, cleanup).await;
    if let Err(error) = result.context("the gateway did not respond").flatten() {
        output::print_warning(&format!("the job was not cancelled: {error:#}"));
    }

    ExitCode::from(process::to_exit_status(signal))
}
