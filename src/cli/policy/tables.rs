//! Prints policies and previews as tables, and the notices that accompany them.

use std::io;

use crate::{
    cli::output::{self, Table},
    federation::PolicyType,
    pb,
};

/// Formats the policy's type by its short alias, if it has one.
pub fn format_policy_type(policy: &pb::Policy) -> String {
    let name = PolicyType::from_name(&policy.r#type)
        .map_or(policy.r#type.as_str(), |kind| kind.get_alias());

    if policy.deleted {
        "(deleted)".into()
    } else if policy.routable {
        name.into()
    } else {
        format!("{name} (not routable)")
    }
}

pub fn print_warnings(warnings: &[String]) {
    for warning in warnings {
        output::print_warning(warning);
    }
}

pub fn print_dry_run_notice() {
    output::print_note("dry run: nothing was stored");
}

pub fn build_policy_table(policies: &[pb::Policy]) -> Table {
    let mut table = Table::new([
        "QUEUE", "REVISION", "TYPE", "WEIGHTS", "WRITTEN", "BY", "COMMENT",
    ]);
    for policy in policies {
        let weights = policy.weights.as_ref();
        let router_weights = weights.map(|weights| output::format_pairs(&weights.router));
        table.add_row([
            &policy.queue,
            &policy.revision.to_string(),
            &format_policy_type(policy),
            &output::format_optional(router_weights),
            &output::format_time(policy.update_time),
            &policy.author,
            &policy.comment,
        ]);
    }
    table
}

pub fn print_policy(policy: &pb::Policy) -> io::Result<()> {
    let mut fields = Table::for_fields();
    fields
        .add_field("Set for", &policy.queue)
        .add_field("Type", format_policy_type(policy))
        .add_field("Not routable", &policy.unroutable_reason);

    if let Some(weights) = &policy.weights {
        fields
            .add_field("Weights", output::format_pairs(&weights.router))
            .add_field("AMRM weights", output::format_pairs(&weights.amrm))
            .add_field("Headroom alpha", weights.headroom_alpha);
    }

    fields
        .add_field(
            "Params",
            output::format_count(policy.params.len() as i64, "byte"),
        )
        .add_field("Revision", policy.revision)
        .add_field("Etag", &policy.etag)
        .add_field("Written", output::format_time(policy.update_time))
        .add_field("By", &policy.author)
        .add_field("Comment", &policy.comment)
        .print()
}

pub fn print_preview(preview: &pb::PreviewPolicyResponse) -> io::Result<()> {
    print_warnings(&preview.warnings);

    let mut table = Table::new(["CLUSTER", "SHARE", "RECENT JOBS", "WOULD GET", "NOTE"]);
    for share in &preview.shares {
        let replay = preview
            .moves
            .iter()
            .find(|replay| replay.cluster == share.cluster);
        let recent_job_count = replay.map(|replay| replay.jobs_before);
        let expected_job_count =
            replay.map(|replay| output::format_decimal(replay.expected_jobs_after, 1));

        table.add_row([
            &share.cluster,
            &output::format_percent(share.share),
            &output::format_optional(recent_job_count),
            &output::format_optional(expected_job_count),
            &share.reason,
        ]);
    }
    table.print_or("there are no clusters yet")?;

    if preview.replayed_jobs > 0 {
        let moved_count = output::format_decimal(preview.expected_moved_jobs, 1);
        let replayed_jobs = output::format_count(preview.replayed_jobs, "job");
        output::print_line(format!(
            "\n{moved_count} of the last {replayed_jobs} would have been routed to another cluster"
        ))?;
    }
    Ok(())
}
