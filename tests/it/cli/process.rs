//! Runs a command to completion or in the background, and captures its output.

use std::{
    io::{BufRead, BufReader, Read, Write},
    process::{Child, Command, Stdio},
    sync::mpsc,
    thread,
};

use nix::{
    sys::signal::{self, Signal},
    unistd::Pid,
};
use tokio::sync::watch;

use crate::harness::{TEST_TIMEOUT, wait_until, with_timeout};

/// Splits `arguments` as a shell would, and appends them to `command`.
pub fn add_arguments(mut command: Command, arguments: &str) -> Command {
    command.args(shlex::split(arguments).unwrap());
    command
}

#[derive(Debug)]
pub struct CommandOutput {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    /// Runs `command` until it exits. After `TEST_TIMEOUT`, it kills the process and panics.
    pub fn from_command(command: &mut Command) -> Self {
        let child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let pid = get_pid(&child);

        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || sender.send(child.wait_with_output().unwrap()).ok());
        let Ok(output) = receiver.recv_timeout(TEST_TIMEOUT) else {
            signal::kill(pid, Signal::SIGKILL).ok();
            panic!("timed out waiting for {command:?}");
        };

        Self {
            status: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// Returns the standard output, with each run of spaces collapsed to one.
    #[track_caller]
    pub fn expect_success(self) -> String {
        assert_eq!(self.status, 0, "{self:?}");

        let lines: Vec<_> = self.stdout.lines().map(collapse_whitespace).collect();
        lines.join("\n")
    }

    #[track_caller]
    pub fn expect_json(self) -> serde_json::Value {
        assert_eq!(self.status, 0, "{self:?}");
        serde_json::from_str(&self.stdout).unwrap()
    }

    #[track_caller]
    pub fn assert_stdout_contains(self, expected_parts: &[&str]) {
        let stdout = self.expect_success();
        for expected in expected_parts {
            assert!(
                stdout.contains(expected),
                "{expected:?} is not in\n{stdout}"
            );
        }
    }

    #[track_caller]
    pub fn assert_failure(self, expected_status: i32, expected_error: &str) {
        assert_eq!(self.status, expected_status, "{self:?}");
        assert!(
            self.stderr.contains(expected_error),
            "expected {expected_error:?}: {self:?}"
        );
    }
}

/// A background process, which is killed when dropped. Its standard output and error are captured in one transcript.
pub struct RunningCommand {
    child: Child,
    transcript: watch::Receiver<String>,
}

pub struct FinishedCommand {
    /// `None` if a signal terminated the process.
    pub status: Option<i32>,
    pub transcript: String,
}

impl RunningCommand {
    pub fn start(mut command: Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();

        let (sender, transcript) = watch::channel(String::new());
        spawn_line_reader(child.stdout.take().unwrap(), sender.clone());
        spawn_line_reader(child.stderr.take().unwrap(), sender);
        Self { child, transcript }
    }

    /// Waits until the transcript contains `expected`, and returns the word after it.
    pub async fn wait_for_output(&self, expected: &str) -> String {
        let mut receiver = self.transcript.clone();
        let output_found = receiver.wait_for(|transcript| transcript.contains(expected));
        // This fails if the outputs close first, which is reported below with the transcript.
        with_timeout(expected, output_found).await.ok();

        let transcript = self.transcript.borrow().clone();
        let Some((_, suffix)) = transcript.split_once(expected) else {
            panic!("{expected:?} is not in\n{transcript}");
        };
        suffix.split_whitespace().next().unwrap_or_default().into()
    }

    pub fn write_stdin_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub fn pid(&self) -> Pid {
        get_pid(&self.child)
    }

    pub fn send_signal(&self, signal: Signal) {
        signal::kill(self.pid(), signal).unwrap();
    }

    /// Sends SIGKILL, and waits for the exit.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    /// Waits until the process, and every process that inherited its outputs, has exited.
    pub async fn wait_for_exit(mut self) -> FinishedCommand {
        let outputs_closed = self.transcript.wait_for(|_| false);
        with_timeout("the outputs to close", outputs_closed)
            .await
            .unwrap_err();
        let status = wait_until("the process to exit", async || {
            self.child.try_wait().unwrap()
        })
        .await;

        FinishedCommand {
            status: status.code(),
            transcript: self.transcript.borrow().clone(),
        }
    }
}

impl Drop for RunningCommand {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

fn spawn_line_reader(output: impl Read + Send + 'static, sender: watch::Sender<String>) {
    thread::spawn(move || {
        for line in BufReader::new(output).lines().map_while(Result::ok) {
            sender.send_modify(|transcript| {
                transcript.push_str(&line);
                transcript.push('\n');
            });
        }
    });
}

fn get_pid(child: &Child) -> Pid {
    Pid::from_raw(child.id() as i32)
}

fn collapse_whitespace(line: &str) -> String {
    let fields: Vec<_> = line.split_whitespace().collect();
    fields.join(" ")
}
