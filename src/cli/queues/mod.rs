//! `schedgate queues`: shows the queue tree, changes its configuration, and pauses and resumes queues.

mod history;
mod keys;
mod updates;

use std::io;

use anyhow::ensure;

use super::{
    client::Client,
    output::{self, OutputFormat, Table},
};
use crate::{pb, queue_path::is_within, queues::ApplicationLimits};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  schedgate queues
  schedgate queues root.etl
  schedgate queues set root.etl capacity=40 root.adhoc capacity=35 --for 4h
  schedgate queues set root.etl mode=enforce
  schedgate queues apply capacity-scheduler.xml --dry-run
  schedgate queues rollback
  schedgate queues pause root --reason 'HDFS is in safe mode'")]
pub struct Args {
    /// Show this queue: a full path or short name
    path: Option<String>,
    /// The node label whose capacities the tree shows [default: unlabelled nodes]
    #[arg(long, global = true, value_name = "LABEL")]
    partition: Option<String>,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the queue tree (the default)
    List,
    /// Show one queue
    Get { path: String },
    /// Override properties, permanently or --for a time
    Set(updates::SetArgs),
    /// Remove overrides, so that the files' values apply again
    Unset(updates::UnsetArgs),
    /// Replace the base files with local ones; overrides remain
    Apply(updates::ApplyArgs),
    /// Print the effective capacity-scheduler.xml
    Export {
        /// A revision from `queues history` [default: the latest]
        #[arg(value_parser = clap::value_parser!(i64).range(1..))]
        revision: Option<i64>,
    },
    /// Show the revisions, and the active overrides and boosts
    History,
    /// Restore an earlier revision
    Rollback(updates::RollbackArgs),
    /// Reload the gateway's Hadoop files, and show the changes
    Reload {
        /// Show the changes without applying them
        #[arg(long)]
        dry_run: bool,
    },
    /// Stop assigning the jobs of a queue and its descendants; `root` pauses every queue
    Pause {
        path: String,
        /// Shown with the queue and with its pending jobs
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Resume a paused queue
    Resume { path: String },
}

pub async fn run(client: &Client, args: Args, format: OutputFormat) -> anyhow::Result<()> {
    let action = match (args.action, args.path) {
        (Some(action), _) => action,
        (None, Some(path)) => Action::Get { path },
        (None, None) => Action::List,
    };

    match action {
        Action::List => {
            let request = pb::ListQueuesRequest::default();
            let response = client.list_all_pages(request).await?;

            let label = args.partition.unwrap_or_default();
            validate_label(&response.queues, &label)?;
            output::print_response(&response, format, |response| print_tree(response, &label))
        }
        Action::Get { path } => {
            let request = pb::GetQueueRequest { path, assume: None };
            let response = client.call(&request).await?;

            output::print_response(&response, format, |response| {
                response.queue.as_ref().map_or(Ok(()), print_queue)
            })
        }
        Action::Set(args) => updates::set_properties(client, args, format).await,
        Action::Unset(args) => updates::unset_properties(client, args, format).await,
        Action::Apply(args) => updates::apply_files(client, args, format).await,
        Action::Export { revision } => {
            history::export_queues(client, revision.unwrap_or_default(), format).await
        }
        Action::History => history::show_history(client, format).await,
        Action::Rollback(args) => updates::roll_back_queues(client, args, format).await,
        Action::Reload { dry_run } => {
            let request = pb::ReloadQueuesRequest {
                validate_only: dry_run,
            };
            updates::reload_queues(client, request, format).await
        }
        Action::Pause { path, reason } => {
            let reason = reason.unwrap_or_default();
            let response = client.call(&pb::PauseQueueRequest { path, reason }).await?;

            output::print_response(&response, format, |response| {
                print_pause_status(response.queue.as_ref(), "is paused")
            })
        }
        Action::Resume { path } => {
            let response = client.call(&pb::ResumeQueueRequest { path }).await?;

            output::print_response(&response, format, |response| {
                print_pause_status(response.queue.as_ref(), "is still paused by an ancestor")
            })
        }
    }
}

fn validate_label(queues: &[pb::Queue], label: &str) -> anyhow::Result<()> {
    let is_known = queues
        .iter()
        .flat_map(|queue| &queue.partitions)
        .any(|partition| partition.partition == label);

    ensure!(
        is_known || label.is_empty(),
        "no cluster or queue has the node label {label:?}"
    );
    Ok(())
}

/// Prints one line about `queue`, with `paused_status` as its status if it is paused.
fn print_pause_status(queue: Option<&pb::Queue>, paused_status: &str) -> io::Result<()> {
    let Some(queue) = queue else {
        return Ok(());
    };

    let status = if queue.paused {
        paused_status
    } else {
        "is resumed"
    };
    let line = format!("{} {status} ({})", queue.path, format_job_counts(queue));
    output::print_line(output::escape_control_chars(&line))
}

fn format_job_counts(queue: &pb::Queue) -> String {
    format!(
        "{} running, {} starting, {} pending",
        queue.running_jobs - queue.starting_jobs,
        queue.starting_jobs,
        queue.waiting_jobs
    )
}

fn format_state(queue: &pb::Queue) -> String {
    match queue.state() {
        pb::QueueState::Running if queue.paused => "PAUSED".into(),
        pb::QueueState::Running if queue.observe => "OBSERVED".into(),
        state => output::format_enum(state),
    }
}

/// Prints the queues, indented by depth, with their capacities for the node label `label`.
fn print_tree(response: &pb::ListQueuesResponse, label: &str) -> io::Result<()> {
    let mut table = Table::new([
        "QUEUE",
        "STATE",
        "SHARE",
        "GUARANTEE",
        "MAXIMUM",
        "USED",
        "RUNNING",
        "STARTING",
        "PENDING",
    ]);
    let empty_partition = pb::QueuePartition::default();
    let mut ancestor_paths = Vec::<&str>::new();

    for queue in &response.queues {
        ancestor_paths.retain(|path| is_within(&queue.path, path));
        let indent = "  ".repeat(ancestor_paths.len());
        let name_offset = ancestor_paths.last().map_or(0, |parent| parent.len() + 1);
        let partition = queue
            .partitions
            .iter()
            .find(|partition| partition.partition == label)
            .unwrap_or(&empty_partition);

        table.add_row([
            indent + &queue.path[name_offset..],
            format_state(queue),
            output::format_percent(partition.absolute_capacity),
            output::format_resources(&partition.effective_min),
            output::format_resources(&partition.effective_max),
            output::format_resources(&partition.used),
            (queue.running_jobs - queue.starting_jobs).to_string(),
            queue.starting_jobs.to_string(),
            queue.waiting_jobs.to_string(),
        ]);
        ancestor_paths.push(&queue.path);
    }
    table.print()?;

    if !response.findings.is_empty() {
        let diagnostic_count = output::format_count(response.findings.len() as i64, "diagnostic");
        output::print_note(&format!(
            "the queue files have {diagnostic_count}: see `schedgate check`, or -o json"
        ));
    }
    Ok(())
}

fn print_queue(queue: &pb::Queue) -> io::Result<()> {
    let mut kind = String::from(if queue.leaf { "leaf" } else { "parent" });
    if queue.created {
        kind.push_str(", auto-created");
    }

    let mut fields = Table::for_fields();
    fields
        .add_field("Queue", &queue.path)
        .add_field("Kind", kind)
        .add_field("State", format_state(queue))
        .add_field("Pause reason", &queue.pause_reason)
        .add_field("Jobs", format_job_counts(queue))
        .add_field("Ordering", &queue.ordering_policy)
        .add_field("Mode", if queue.observe { "observe" } else { "enforce" })
        .add_field("Preemptible", queue.preemptible)
        .add_field("Strict user limit", queue.strict_user_limit)
        .add_field("Max priority", output::format_optional(queue.max_priority));
    for (name, size) in &queue.application_sizes {
        fields.add_field(name, output::format_resources(&Some(size.clone())));
    }

    if queue.leaf {
        let min_user_share = f64::from(queue.minimum_user_limit_percent) / 100.0;
        fields
            .add_field("Minimum user limit", output::format_percent(min_user_share))
            .add_field("User limit factor", queue.user_limit_factor);
    }

    let application_limits = ApplicationLimits::from_proto(queue);
    let max_jobs = application_limits.map(|limits| limits.per_queue);
    let max_jobs_per_user = application_limits.map(|limits| limits.per_user);
    let max_allocation = queue
        .maximum_allocation
        .clone()
        .filter(|allocation| *allocation != pb::Resources::default());
    fields
        .add_field("Max jobs", output::format_optional(max_jobs))
        .add_field(
            "Max jobs per user",
            output::format_optional(max_jobs_per_user),
        )
        .add_field(
            "Max parallel jobs",
            output::format_optional(queue.max_parallel_apps),
        )
        .add_field("Max allocation", output::format_resources(&max_allocation))
        .add_field("Node labels", queue.accessible_partitions.join(", "))
        .add_field("Default node label", &queue.default_partition)
        .print()?;

    build_partition_table(&queue.partitions).print_section()
}

fn build_partition_table(partitions: &[pb::QueuePartition]) -> Table {
    let mut table = Table::new([
        "PARTITION",
        "CONFIGURED",
        "SHARE",
        "GUARANTEE",
        "MAXIMUM",
        "USED",
        "USER CEILING",
    ]);
    for partition in partitions {
        table.add_row([
            &partition.partition,
            &partition.configured_min,
            &output::format_percent(partition.absolute_capacity),
            &output::format_resources(&partition.effective_min),
            &output::format_resources(&partition.effective_max),
            &output::format_resources(&partition.used),
            &output::format_resources(&partition.user_ceiling),
        ]);
    }
    table
}
