//! Compares this build with a baseline binary. Entry points: [`compare_builds`], and [`run_worker`] in its children.
//!
//! A machine's speed drifts by more than the differences of interest. So one worker process measures each binary, the
//! two alternate after every short run, and a row's result is the median ratio of adjacent runs.

use std::{
    env,
    ffi::OsStr,
    io::{self, BufRead, BufReader, Write},
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{
    load::LoadConfig,
    paired_rows::{PairedOptions, measure_paired_rows},
    server::{BINARY_VARIABLE, get_binary_path},
    statistics::{Sample, Samples, format_significant},
};

const WORKER_CONFIG: LoadConfig = LoadConfig {
    run_count: 15,
    run_duration: Duration::from_millis(250),
    short_run_count: 15,
    before_run: wait_for_resume,
};

/// One line of a worker's stdout.
#[derive(Deserialize, Serialize)]
enum WorkerMessage {
    /// The worker waits for a line on its stdin.
    Paused,
    Row {
        name: String,
        samples: Samples,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum WorkerRole {
    Baseline,
    Current,
}

impl WorkerRole {
    /// Returns the value of `--worker-role`.
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Baseline => "baseline",
            Self::Current => "current",
        }
    }
}

struct Worker {
    process: Child,
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
}

impl Worker {
    /// Starts this program with the same arguments. The worker is initially paused.
    fn spawn_worker(role: WorkerRole, binary_path: &OsStr) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(env::args_os().skip(1));
        command.args(["--worker-role", role.get_name()]);
        command.env(BINARY_VARIABLE, binary_path);

        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        Self {
            stdin: process.stdin.take().unwrap(),
            stdout: BufReader::new(process.stdout.take().unwrap()),
            process,
        }
    }

    /// Resumes the worker until its next message. Returns `None` if it has finished.
    fn resume_worker(&mut self) -> Option<WorkerMessage> {
        writeln!(self.stdin).unwrap();

        let mut line = String::new();
        if self.stdout.read_line(&mut line).unwrap() == 0 {
            let status = self.process.wait().unwrap();
            assert!(status.success(), "a worker failed with {status}");
            return None;
        }
        Some(serde_json::from_str(&line).unwrap())
    }
}

pub fn compare_builds(baseline_path: &OsStr) {
    let mut baseline = Worker::spawn_worker(WorkerRole::Baseline, baseline_path);
    let mut current = Worker::spawn_worker(WorkerRole::Current, &get_binary_path());

    println!(
        "| Row | Baseline, per second | Per second | Time ratio | p50 ratio | Baseline, CPU µs | CPU ratio |\n\
         |---|---|---|---|---|---|---|"
    );
    loop {
        match (baseline.resume_worker(), current.resume_worker()) {
            (None, None) => return,
            (Some(WorkerMessage::Paused), Some(WorkerMessage::Paused)) => {}
            (
                Some(WorkerMessage::Row {
                    name,
                    samples: baseline_samples,
                }),
                Some(WorkerMessage::Row { samples, .. }),
            ) => print_row(&name, &baseline_samples, &samples),
            _ => panic!("the workers are at different steps"),
        }
    }
}

/// Each ratio is of this build's cost to the baseline's, so above 1 is slower.
fn print_row(name: &str, baseline: &Samples, current: &Samples) {
    let compute_ratio =
        |get_cost: fn(&Sample) -> f64| current.compute_median_ratio(baseline, get_cost);
    let baseline_median = baseline.compute_median();
    let cpu_ratio = compute_ratio(|sample| sample.cpu_us);
    println!(
        "| {name} | {} | {} | {:.2} | {:.2} | {} | {} |",
        format_significant(baseline_median.items_per_second),
        format_significant(current.compute_median().items_per_second),
        compute_ratio(|sample| sample.items_per_second.recip()),
        compute_ratio(|sample| sample.p50_ms),
        format_significant(baseline_median.cpu_us),
        // A local command uses no CPU time of the server.
        if baseline_median.cpu_us > 0.0 {
            format!("{cpu_ratio:.2}")
        } else {
            String::new()
        },
    );
}

pub async fn run_worker(options: PairedOptions<'_>) {
    read_resume_line();
    measure_paired_rows(WORKER_CONFIG, options, |name, samples| {
        send_message(&WorkerMessage::Row { name, samples });
    })
    .await;
}

fn wait_for_resume() {
    send_message(&WorkerMessage::Paused);
}

/// Blocks until the parent resumes this worker.
fn send_message(message: &WorkerMessage) {
    println!("{}", serde_json::to_string(message).unwrap());
    read_resume_line();
}

fn read_resume_line() {
    let byte_count = io::stdin().read_line(&mut String::new()).unwrap();
    assert!(byte_count > 0, "the parent process has exited");
}
