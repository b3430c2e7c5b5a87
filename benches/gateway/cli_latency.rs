//! The latency of each CLI command, from spawn to exit. Entry point: [`measure_commands`].
//!
//! The commands that change the state run in sequences that revert it, so that each run does the same work.

use std::{
    fs,
    time::{Duration, Instant},
};

use crate::{
    dedicated_queue::{
        DEDICATED_CLUSTER, DEDICATED_QUEUE, create_dedicated_queue, register_dedicated_cluster,
        remove_dedicated_queue,
    },
    deployment::Deployment,
    h2_client::H2Client,
    load::LoadConfig,
    sample_jobs::list_sample_job_ids,
    server::{build_cli_command, run_checked},
    statistics::Samples,
    suite::RowFilter,
    ui_latency::UiLatency,
};

pub const QUEUE: &str = "root.p0.q0";

const RUN_COUNT: usize = 5;
/// For the commands that change the state, of which some are much slower on the large deployment.
const WRITE_RUN_COUNT: usize = 3;
const IMPORTED_POLICY_COUNT: u64 = 100;

pub async fn measure_commands(deployment: &Deployment) -> Vec<UiLatency> {
    let client = deployment.get_client();
    let sample_job_id = list_sample_job_ids(client).await.remove(0);
    let mut cli = CliRunner::new(deployment);

    for _ in 0..RUN_COUNT {
        for (subcommand, arguments) in list_common_commands(&deployment.job_ids[0]) {
            cli.measure_command(subcommand, &arguments);
        }
        measure_other_reads(&mut cli, &sample_job_id);
    }
    for run_index in 0..WRITE_RUN_COUNT {
        measure_job_changes(&mut cli);
        measure_queue_changes(&mut cli);
        measure_policy_changes(&mut cli, run_index);
    }

    create_dedicated_queue(deployment).await;
    for _ in 0..WRITE_RUN_COUNT {
        register_dedicated_cluster(client).await;
        measure_cluster_changes(&mut cli);
    }
    remove_dedicated_queue(deployment).await;
    deployment.submit_first_page().await;

    cli.into_latencies()
}

fn format_job_args(queue: &str) -> String {
    format!("--user user1 --queue {queue} --resources memory=1g,vcores=1 -- true")
}

/// Returns the subcommand and the arguments of each command that version 0.1.0 also has.
fn list_common_commands(job_id: &str) -> [(&'static str, String); 9] {
    [
        ("queues", String::new()),
        ("limit", QUEUE.into()),
        ("jobs", String::new()),
        ("explain", job_id.into()),
        ("clusters", String::new()),
        ("policy list", String::new()),
        ("validate", format_job_args(QUEUE)),
        ("submit", format_job_args(QUEUE)),
        ("check", "queues.xml".into()),
    ]
}

/// Runs each of those commands repeatedly, and returns its row's name and samples. The CPU time is the server's.
pub async fn measure_common_command_runs(
    deployment: &Deployment,
    config: LoadConfig,
    row_filter: RowFilter<'_>,
) -> Vec<(String, Samples)> {
    let cli = CliRunner::new(deployment);
    let generator = deployment.create_load_generator(config.to_short());

    let mut rows = Vec::new();
    for (subcommand, arguments) in list_common_commands(&deployment.job_ids[0]) {
        let name = format!("`{subcommand}`");
        if row_filter(&name) {
            let run_command = async |_: &H2Client, _| {
                cli.run_command(subcommand, &arguments);
                1
            };
            rows.push((name, generator.run_closed_loop(1, run_command).await));
        }
    }
    rows
}

fn measure_other_reads(cli: &mut CliRunner, sample_job_id: &str) {
    cli.measure_command("validate --idle", &format_job_args(QUEUE));
    cli.measure_command("jobs get", sample_job_id);
    cli.measure_command("jobs --summary", "");
    cli.measure_command("logs", sample_job_id);
    cli.measure_command("watch", sample_job_id);
    cli.measure_command("limit --all", QUEUE);
    cli.measure_command("usage", "");
    cli.measure_command("observations", "");
    cli.measure_command("queues get", QUEUE);
    cli.measure_command("queues history", "");
    cli.measure_command("queues export", "");
    cli.measure_command("policy get", QUEUE);
    cli.measure_command("policy preview", QUEUE);
    cli.measure_command("policy export", "--normalize");
    cli.measure_command("policy generate --dry-run", "--rule uniform");
    cli.measure_command("clusters get", "c0");
    // Only a restore puts jobs on hold, so this examines the queue's jobs and confirms none.
    cli.measure_command("confirm-not-run", &format!("--queue {QUEUE}"));
}

fn measure_job_changes(cli: &mut CliRunner) {
    let job_args = format_job_args(QUEUE);
    cli.measure_command("submit --array 1-1000", &format!("--name array {job_args}"));
    cli.measure_command("cancel --name", "array");

    // Only pending jobs can be updated.
    cli.measure_command("queues pause", QUEUE);
    let job_id = cli.run_command("submit", &job_args);
    cli.measure_command("update", &format!("--priority 1 {job_id}"));
    cli.measure_command("cancel", &job_id);
    let resubmitted_id = cli.measure_command("resubmit", &job_id);
    cli.run_command("cancel", &resubmitted_id);
    cli.measure_command("queues resume", QUEUE);
}

fn measure_queue_changes(cli: &mut CliRunner) {
    let property_args = format!("{QUEUE} user-limit-factor");
    cli.measure_command("queues set", &format!("{property_args}=2"));
    cli.measure_command("queues unset", &property_args);
    cli.measure_command("queues set --for 1h", &format!("{property_args}=2"));
    cli.measure_command("queues rollback", "");

    cli.write_file(
        "modified.xml",
        &cli.deployment.workload.build_queue_config(1),
    );
    cli.measure_command("queues apply", "modified.xml");
    cli.measure_command("queues reload", "");
}

fn measure_policy_changes(cli: &mut CliRunner, run_index: usize) {
    cli.measure_command("policy set", "root.unused --weights c0=2,c1=1");
    cli.measure_command("policy delete", "root.unused");
    cli.measure_command("policy rollback", "root.unused");
    cli.measure_command("policy history", "root.unused");
    cli.run_command("policy delete", "root.unused");

    let weights = ["c0:0.25,c1:0.75", "c0:0.75,c1:0.25"][run_index % 2];
    let lines: Vec<_> = (0..IMPORTED_POLICY_COUNT)
        .map(|index| cli.deployment.workload.select_policy_queue(index))
        .map(|queue| format!("{queue};{weights};{weights};1.0"))
        .collect();
    cli.write_file("policies.txt", &lines.join("\n"));
    cli.measure_command("policy import", "policies.txt");
}

/// Requires the dedicated queue and its cluster, and removes that cluster.
fn measure_cluster_changes(cli: &mut CliRunner) {
    let job_args = format_job_args(DEDICATED_QUEUE);
    cli.measure_command("run", &format!("--now {job_args}"));
    cli.measure_command("clusters cordon", DEDICATED_CLUSTER);
    cli.measure_command("clusters uncordon", DEDICATED_CLUSTER);

    // No agent leases these jobs, so the drain makes them pending again.
    cli.run_command(
        "submit",
        &format!("--now --array 1-100 --name drained {job_args}"),
    );
    cli.measure_command(
        "clusters drain",
        &format!("--max-wait 30s {DEDICATED_CLUSTER}"),
    );
    cli.run_command("cancel", "--name drained");
    cli.measure_command("clusters remove", DEDICATED_CLUSTER);
}

struct CommandDurations {
    subcommand: &'static str,
    durations: Vec<Duration>,
}

/// Runs commands against one deployment, and panics if one fails. `subcommand` and `arguments` are space-separated.
struct CliRunner<'a> {
    deployment: &'a Deployment,
    /// In the order of each subcommand's first run.
    rows: Vec<CommandDurations>,
}

impl<'a> CliRunner<'a> {
    fn new(deployment: &'a Deployment) -> Self {
        Self {
            deployment,
            rows: Vec::new(),
        }
    }

    /// Writes a file in the commands' working directory.
    fn write_file(&self, name: &str, content: &str) {
        fs::write(self.deployment.directory.path().join(name), content).unwrap();
    }

    /// Returns the command's stdout.
    fn run_command(&self, subcommand: &str, arguments: &str) -> String {
        let mut command = build_cli_command(self.deployment.directory.path());
        command.env("SCHEDGATE_SERVER", self.deployment.server.address());
        command.args(subcommand.split_whitespace());
        command.args(arguments.split_whitespace());
        String::from_utf8(run_checked(&mut command)).unwrap()
    }

    /// Like `run_command`, and adds the duration to the row of `subcommand`.
    fn measure_command(&mut self, subcommand: &'static str, arguments: &str) -> String {
        let start_time = Instant::now();
        let stdout = self.run_command(subcommand, arguments);
        let duration = start_time.elapsed();

        match self
            .rows
            .iter_mut()
            .find(|row| row.subcommand == subcommand)
        {
            Some(row) => row.durations.push(duration),
            None => self.rows.push(CommandDurations {
                subcommand,
                durations: vec![duration],
            }),
        }
        stdout
    }

    fn into_latencies(self) -> Vec<UiLatency> {
        let compute_latency = |mut row: CommandDurations| {
            row.durations.sort();
            UiLatency {
                name: format!("`{}`", row.subcommand),
                median_ms: row.durations[row.durations.len() / 2].as_secs_f64() * 1e3,
            }
        };
        self.rows.into_iter().map(compute_latency).collect()
    }
}
