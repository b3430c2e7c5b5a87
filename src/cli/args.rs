//! The subcommands and the global flags. Each subcommand defines its own arguments in its module.

use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use super::{
    agent, backup, cancel, check, clusters,
    connection::{self, ConnectionArgs},
    credentials, explain, init, jobs, limit, logs, observations,
    output::ReportFormat,
    policy, queues, run, serve, submit, update, usage, validate, watch, yarn_site,
};

/// A scheduling gateway for YARN, Kubernetes, Mantis and lease clusters.
#[derive(Parser)]
#[command(name = "schedgate", version, max_term_width = 120)]
#[command(after_help = "Examples:
  schedgate serve
  schedgate agent local
  schedgate submit --wait --resources memory=1g,vcores=1 -- echo hello
  schedgate run --queue default --resources memory=2g,vcores=1 -- ./report.sh
  schedgate jobs --state queued
  schedgate explain 1mkz3x0a40000")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// The output format. Only `usage` supports csv
    #[arg(
        short,
        long,
        global = true,
        value_enum,
        default_value_t,
        value_name = "FORMAT"
    )]
    pub output: ReportFormat,
    #[command(flatten)]
    pub connection: ConnectionArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the gateway
    Serve(Box<serve::Args>),
    /// Validate Hadoop's queue files and show their effective capacities, with no gateway
    Check(check::Args),
    /// Create certificates, and issue and revoke tokens
    Credentials(credentials::Args),
    /// Copy the store to a file, whether or not the gateway is running
    #[command(
        after_help = "Example:\n  schedgate backup monday.backup --data-dir /var/lib/schedgate"
    )]
    Backup(backup::Args),
    /// Restore a backup into an empty SQLite or PostgreSQL store
    #[command(
        after_help = "Example:\n  schedgate restore monday.backup --database-url postgres://db.example.com/schedgate"
    )]
    Restore(backup::Args),
    #[command(flatten)]
    Client(Box<ClientCommand>),
    /// Write a commented starter configuration, or generate one from running YARN and Kubernetes clusters
    Init(init::Args),
    /// Print the yarn-site.xml with which Hadoop's clients submit through the gateway
    YarnSite(yarn_site::Args),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(schedgate completions bash)")]
    Completions { shell: clap_complete::Shell },
}

/// The commands that call a gateway.
#[derive(Subcommand)]
pub enum ClientCommand {
    /// Show a job's violations and its admission result, without submitting it
    Validate(validate::Args),
    /// Submit jobs for a cluster to run, and print their ids
    Submit(submit::Args),
    /// Submit a finished job's definition again, as a new job
    Resubmit(submit::resubmit::Args),
    /// Run a command on this machine once the gateway assigns its job to a cluster
    Run(run::Args),
    /// Register this machine as a cluster, and run the jobs that are assigned to it
    Agent(agent::Args),
    /// List or count jobs, or show one with its history
    #[command(alias = "job")]
    Jobs(jobs::Args),
    /// Print the tail of a job's output
    Logs(logs::Args),
    /// Show why a job is pending, or the decision that assigned it
    Explain(explain::Args),
    /// Cancel jobs by id or by filter
    Cancel(cancel::Args),
    /// Change a pending job's priority, queue or cluster, mark a job lost, or clear its restore hold
    Update(update::Args),
    /// Clear the hold on jobs that have not run, after a restore or a database failover
    ConfirmNotRun(backup::ConfirmArgs),
    /// Stream job events
    Watch(watch::Args),
    /// Show, change, reload, pause or resume queues
    #[command(alias = "queue")]
    Queues(queues::Args),
    /// Show the user limits of a queue
    #[command(alias = "limits")]
    Limit(limit::Args),
    /// Report the resource usage of users and queues over time
    Usage(usage::Args),
    /// Summarize the admission results of queues whose limits are not enforced
    Observations(observations::Args),
    /// Show and change the policies that route jobs to clusters
    #[command(alias = "policies")]
    Policy(policy::Args),
    /// Show, cordon, drain, uncordon or remove clusters
    #[command(alias = "cluster")]
    Clusters(clusters::Args),
}

/// Exits after printing the help or a usage error.
pub fn parse_arguments(arguments: &[OsString]) -> Cli {
    // Only the help needs `build_command`, which is slower because it builds every subcommand.
    let matches = Cli::command()
        .try_get_matches_from(arguments)
        .unwrap_or_else(|_| build_command().get_matches_from(arguments));
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

/// Builds the whole parser. The help of a subcommand that calls no gateway omits the connection flags.
fn build_command() -> clap::Command {
    let mut command = Cli::command();
    // This propagates the global flags to the subcommands.
    command.build();

    command.mut_subcommands(|subcommand| {
        if ClientCommand::has_subcommand(subcommand.get_name()) {
            subcommand
        } else {
            subcommand.mut_args(hide_connection_flag)
        }
    })
}

fn hide_connection_flag(flag: clap::Arg) -> clap::Arg {
    if flag.get_help_heading() == Some(connection::HELP_HEADING) {
        flag.hide(true)
    } else {
        flag
    }
}
