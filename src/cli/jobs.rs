//! `schedgate jobs`: lists or counts jobs, or shows one with its history.

use std::{collections::HashSet, io};

use super::{
    client::{Client, MAX_PAGE_SIZE, PaginatedRpc},
    diagnostics,
    job_filter::{FILTER_GROUP_ID, FilterArgs, build_list_request},
    job_status,
    output::{self, OutputFormat, Table},
    usage::format_job_usage,
};
use crate::pb::{self, job_definition::Launch, yarn_launch::Program};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  schedgate jobs --queue etl --state queued,running
  schedgate jobs --user ana --since 2h -o json
  schedgate jobs --name sweep --summary
  schedgate jobs 1mkz3x0a40000")]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    /// Show this job, with its history
    #[arg(conflicts_with_all = [FILTER_GROUP_ID, "summary"])]
    id: Option<String>,
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    list: ListArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List jobs (the default)
    List(Box<ListArgs>),
    /// Show one job, with its history
    Get { id: String },
}

#[derive(clap::Args)]
struct ListArgs {
    /// The maximum number of jobs, newest first; 0 lists all
    #[arg(short = 'n', long, value_name = "N", default_value_t = 50)]
    limit: usize,
    /// Count the jobs by state, instead of listing them
    #[arg(long, conflicts_with = "limit")]
    summary: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

pub async fn run(client: &Client, args: Args, format: OutputFormat) -> anyhow::Result<()> {
    let action = match (args.action, args.id) {
        (Some(action), _) => action,
        (None, Some(id)) => Action::Get { id },
        (None, None) => Action::List(Box::new(args.list)),
    };

    match action {
        Action::Get { id } => {
            let response = client.call(&pb::GetJobRequest { id }).await?;
            output::print_response(&response, format, print_job)
        }
        Action::List(args) if args.summary => {
            let filter = Some(args.filter.into_proto()?);
            let request = pb::CountJobsRequest {
                filter,
                ..Default::default()
            };
            let response = client.call(&request).await?;
            output::print_response(&response, format, print_summary)
        }
        Action::List(args) => {
            let response = list_jobs(client, *args).await?;
            output::print_response(&response, format, print_job_list)
        }
    }
}

/// Fetches pages until there are `args.limit` jobs, and concatenates them into one response.
async fn list_jobs(client: &Client, args: ListArgs) -> anyhow::Result<pb::ListJobsResponse> {
    let max_job_count = match args.limit {
        0 => usize::MAX,
        limit => limit,
    };

    let mut request = build_list_request(args.filter.into_proto()?);
    request.page_size = compute_page_size(max_job_count);
    let mut response = client.call(&request).await?;

    while response.jobs.len() < max_job_count
        && let Some(mut next_request) = request.build_next_request(&response)
    {
        next_request.page_size = compute_page_size(max_job_count - response.jobs.len());
        let page = client.call(&next_request).await?;
        pb::ListJobsRequest::append_page(&mut response, page);
    }
    Ok(response)
}

fn compute_page_size(remaining_count: usize) -> i32 {
    i32::try_from(remaining_count).map_or(MAX_PAGE_SIZE, |count| count.min(MAX_PAGE_SIZE))
}

fn print_summary(response: &pb::CountJobsResponse) -> io::Result<()> {
    let mut table = Table::new(["STATE", "JOBS"]);
    for entry in &response.counts {
        table.add_row([output::format_enum(entry.state()), entry.count.to_string()]);
    }
    table.print_or("no job matches")?;

    if response.truncated {
        output::print_warning(
            "the counts are lower bounds, because too many jobs match: narrow the filter",
        );
    }
    Ok(())
}

fn print_job_list(response: &pb::ListJobsResponse) -> io::Result<()> {
    let mut table = Table::new([
        "ID", "NAME", "USER", "QUEUE", "STATE", "CLUSTER", "CHARGE", "AGE",
    ]);
    for job in &response.jobs {
        let name = job
            .definition
            .as_ref()
            .map_or("", |definition| &definition.name);
        table.add_row([
            &job.id,
            &output::truncate_cell(name),
            &output::truncate_cell(&job.user),
            &output::truncate_cell(&job.queue),
            &format_state(job),
            &job.cluster,
            &output::format_resources(&job.charge),
            &output::format_age(job.submit_time),
        ]);
    }
    table.print_or("no job matches")?;

    if !response.next_page_token.is_empty() {
        output::print_note("there may be older jobs: narrow the filter, or raise --limit");
    }
    Ok(())
}

fn format_state(job: &pb::Job) -> String {
    let suffix = if job.stopping {
        ",STOPPING"
    } else if job.reappeared {
        ",REAPPEARED"
    } else if job.awaits_confirmation {
        ",RESTORED"
    } else {
        ""
    };
    output::format_enum(job.state()) + suffix
}

fn print_job(response: &pb::GetJobResponse) -> io::Result<()> {
    let job = response.job.clone().unwrap_or_default();
    print_fields(&job)?;
    print_history(&response.events)?;

    // Several events, and the job, can have the same text.
    let mut printed_texts = HashSet::from([&job.diagnostics]);
    for event in &response.events {
        if printed_texts.insert(&event.diagnostics) {
            let time = output::format_time(event.time);
            let state = output::format_enum(event.state());
            diagnostics::print_section(
                &format!("Diagnostics at {time} ({state})"),
                &event.diagnostics,
            )?;
        }
    }
    diagnostics::print_section("Diagnostics", &job.diagnostics)
}

fn print_fields(job: &pb::Job) -> io::Result<()> {
    let definition = job.definition.clone().unwrap_or_default();
    let launch = definition.launch.as_ref().map(format_launch);
    let cluster_selector = output::format_pairs(&definition.cluster_selector);

    Table::for_fields()
        .add_field("Id", &job.id)
        .add_field("Name", &definition.name)
        .add_field("State", format_state(job))
        .add_field("Message", &job.message)
        .add_field(
            "End reason",
            job_status::format_end_reason(job.end_reason()),
        )
        .add_field("Exit code", output::format_optional(job.exit_code))
        .add_field("Attempt", format_attempt(job, &definition))
        .add_field("User", &job.user)
        .add_field("Submitted by", &job.submitted_by)
        .add_field("Queue", &job.queue)
        .add_field("Partition", &job.partition)
        .add_field("Priority", job.priority)
        .add_field("Charge", output::format_resources(&job.charge))
        .add_field("Usage", job.usage.as_ref().map_or_default(format_job_usage))
        .add_field("Launch", output::format_optional(launch))
        .add_field("Labels", output::format_pairs(&definition.labels))
        .add_field("Selector", cluster_selector)
        .add_field("Pinned to", &job.pinned_cluster)
        .add_field("Cluster", &job.cluster)
        .add_field("External id", &job.external_id)
        .add_field("Tracking URL", &job.link)
        .add_field("Log URL", &job.log_url)
        .add_field("Request id", &job.request_id)
        .add_field("Submitted", output::format_time(job.submit_time))
        .add_field("Assigned", output::format_time(job.release_time))
        .add_field("Started", output::format_time(job.start_time))
        .add_field("Finished", output::format_time(job.end_time))
        .print()
}

/// Returns `""` for a job that has only one attempt.
fn format_attempt(job: &pb::Job, definition: &pb::JobDefinition) -> String {
    match &definition.retry {
        Some(policy) if policy.max_attempts > 1 => {
            format!("{} of {}", job.attempt, policy.max_attempts)
        }
        _ => String::new(),
    }
}

fn format_launch(launch: &Launch) -> String {
    match launch {
        Launch::Task(task) => format!("task {}", format_command(&task.command)),
        Launch::Container(container) => {
            let command_line = format_command(&container.command);
            let text = format!("container {} {command_line}", container.image);
            text.trim_end().to_owned()
        }
        Launch::Mantis(_) => "mantis".into(),
        Launch::Submitter(_) => "submitter".into(),
        Launch::HadoopRpc(launch) => {
            format!(
                "hadoop_rpc {} {}",
                launch.application_type, launch.application_id
            )
        }
        Launch::Yarn(yarn) => match &yarn.program {
            Some(Program::Command(command) | Program::MasterCommand(command)) => {
                format!("yarn {command}")
            }
            None => "yarn".into(),
        },
    }
}

fn format_command(command: &[String]) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    let command_line = quoter.join(command.iter().map(String::as_str));
    command_line.unwrap_or_default()
}

fn print_history(events: &[pb::JobEvent]) -> io::Result<()> {
    let mut table = Table::new(["TIME", "STATE", "BY", "EVENT"]);
    for event in events {
        table.add_row([
            &output::format_time(event.time),
            &output::format_enum(event.state()),
            &event.actor,
            &event.message,
        ]);
    }
    table.print_section()
}
