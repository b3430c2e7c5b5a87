//! `schedgate explain`, and the tables of a scheduling decision, which `validate` also prints.

use std::io;

use super::{
    client::Client,
    diagnostics,
    output::{self, OutputFormat, Table},
};
use crate::pb::{self, WaitReason};

#[derive(clap::Args)]
pub struct Args {
    /// The job's id
    id: String,
}

/// The amounts of one limit check, formatted for its row.
struct LimitCells {
    limit: String,
    used: String,
    requested: String,
    shortfall: String,
}

pub async fn run(client: &Client, args: Args, format: OutputFormat) -> anyhow::Result<()> {
    let response = client.call(&pb::ExplainJobRequest { id: args.id }).await?;
    output::print_response(&response, format, print_explanation)
}

fn print_explanation(response: &pb::ExplainJobResponse) -> io::Result<()> {
    let summary = output::escape_control_chars(&response.summary);
    output::print_line(format!("{summary}\n"))?;

    let mut fields = Table::for_fields();
    fields.add_field("State", output::format_enum(response.state()));
    if response.place_in_line > 0 {
        fields.add_field("Queue position", response.place_in_line);
    }
    fields.add_field("Reserved cluster", &response.reserved_cluster);

    print_decision(&response.decision.clone().unwrap_or_default(), fields)?;
    print_victims(&response.victims)?;
    diagnostics::print_section("Diagnostics", &response.diagnostics)
}

fn print_victims(victims: &[pb::PreemptionVictim]) -> io::Result<()> {
    let mut table = Table::new([
        "PREEMPTS", "USER", "QUEUE", "CLUSTER", "PRIORITY", "CHARGE", "STOPPING",
    ]);
    for victim in victims {
        table.add_row([
            victim.job_id.as_str(),
            &victim.user,
            &victim.queue,
            &victim.cluster,
            &victim.priority.to_string(),
            &output::format_resources(&victim.charge),
            if victim.stopping { "yes" } else { "no" },
        ]);
    }
    table.print_section()
}

/// Formats `reason` for a table, such as `user limit`.
pub fn format_wait_reason(reason: WaitReason) -> String {
    match reason {
        WaitReason::Unspecified => return String::new(),
        WaitReason::ClusterRoom => return "cluster capacity".to_owned(),
        _ => {}
    }

    let name = reason.as_str_name().trim_start_matches("WAIT_REASON_");
    name.replace('_', " ").to_lowercase()
}

/// Appends the fields of `decision` to `fields`, and prints them, its limit checks and its clusters.
pub fn print_decision(decision: &pb::Decision, mut fields: Table) -> io::Result<()> {
    fields
        .add_field("Queue", &decision.queue)
        .add_field("Placed by", &decision.placed_by)
        .add_field("Partition", &decision.partition)
        .add_field("Charge", output::format_resources(&decision.charge));
    if decision.policy_revision != 0 {
        let policy = format!(
            "{}, revision {}",
            decision.policy_queue, decision.policy_revision
        );
        fields.add_field("Policy", policy);
    }
    fields.print()?;

    print_limit_checks(&decision.limits)?;
    print_cluster_choices(&decision.clusters)
}

fn print_limit_checks(checks: &[pb::LimitCheck]) -> io::Result<()> {
    let mut table = Table::new([
        "LIMIT",
        "SUBJECT",
        "MAXIMUM",
        "IN USE",
        "REQUESTED",
        "SHORTFALL",
    ]);
    for check in checks {
        let cells = format_limit_cells(check);
        let shortfall = if check.binds {
            cells.shortfall.as_str()
        } else {
            ""
        };

        let mut subject = match check.cluster.as_str() {
            "" => check.subject.clone(),
            cluster => format!("{} on {cluster}", check.subject),
        };
        if !check.partition.is_empty() {
            subject += &format!(" (label {})", check.partition);
        }

        table.add_row([
            &format_wait_reason(check.kind()),
            &subject,
            &cells.limit,
            &cells.used,
            &cells.requested,
            shortfall,
        ]);
    }
    table.print_section()?;

    if checks.iter().any(|check| check.uses_ceiling) {
        output::print_note(
            "MAXIMUM for the user limit is its ceiling, which applies to a user who has no usage in the queue",
        );
    }
    if checks
        .iter()
        .any(|check| check.kind() == WaitReason::UserLimit)
    {
        output::print_note(
            "REQUESTED for the user limit excludes the job's last container, which may exceed that limit unless the queue has strict-user-limit",
        );
    }
    Ok(())
}

fn format_limit_cells(check: &pb::LimitCheck) -> LimitCells {
    if check.limit.is_some() {
        return LimitCells {
            limit: output::format_resources(&check.limit),
            used: output::format_resources(&check.used),
            requested: output::format_resources(&check.asked),
            shortfall: output::format_resources(&check.shortfall),
        };
    }

    // A check with no resource limit counts jobs, and the job requests one.
    let excess_job_count = check.jobs.saturating_add(1).saturating_sub(check.max_jobs);
    LimitCells {
        limit: output::format_count(check.max_jobs, "job"),
        used: check.jobs.to_string(),
        requested: "1".into(),
        shortfall: excess_job_count.to_string(),
    }
}

fn print_cluster_choices(choices: &[pb::ClusterChoice]) -> io::Result<()> {
    let mut table = Table::new(["CLUSTER", "SHARE", "EXCLUSION REASON"]);
    for choice in choices {
        table.add_row([
            &choice.cluster,
            &output::format_percent(choice.share),
            &choice.passed_over,
        ]);
    }
    table.print_section()
}
