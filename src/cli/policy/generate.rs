//! `schedgate policy generate`: runs the policy generator once, and prints its result for each queue.

use std::io;

use crate::{
    cli::{
        client::Client,
        output::{self, OutputFormat, Table},
    },
    pb::{self, GeneratorOutcome},
};

#[derive(clap::Args)]
pub struct GenerateArgs {
    /// How to weight the clusters [default: the rule in the gateway's settings]
    #[arg(long)]
    rule: Option<Rule>,
    /// Show what would be written, and store nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Rule {
    Uniform,
    LoadBased,
}

pub async fn generate_policies(
    client: &Client,
    args: GenerateArgs,
    format: OutputFormat,
) -> anyhow::Result<()> {
    let rule = match args.rule {
        None => pb::GeneratorRule::Unspecified,
        Some(Rule::Uniform) => pb::GeneratorRule::Uniform,
        Some(Rule::LoadBased) => pb::GeneratorRule::LoadBased,
    };
    let request = pb::GeneratePoliciesRequest {
        validate_only: args.dry_run,
        rule: rule.into(),
    };
    let response = client.call(&request).await?;

    output::print_response(&response, format, |response| {
        print_results(&request, response)
    })
}

fn print_results(
    request: &pb::GeneratePoliciesRequest,
    response: &pb::GeneratePoliciesResponse,
) -> io::Result<()> {
    for skipped in &response.skipped_clusters {
        output::print_warning(&format!(
            "{} is assigned no weight: {}",
            skipped.cluster, skipped.reason
        ));
    }

    let weights = if response.weights.is_empty() {
        "none".into()
    } else {
        output::format_pairs(&response.weights)
    };
    Table::for_fields().add_field("Weights", weights).print()?;

    let mut table = Table::new(["QUEUE", "OUTCOME", "REVISION", "REASON"]);
    for result in &response.results {
        let outcome = match result.outcome() {
            GeneratorOutcome::Written if request.validate_only => "would write",
            GeneratorOutcome::Written => "written",
            GeneratorOutcome::Unchanged => "unchanged",
            GeneratorOutcome::LeftAlone | GeneratorOutcome::Unspecified => "skipped",
        };
        table.add_row([
            &result.queue,
            outcome,
            &result.revision.to_string(),
            &result.reason,
        ]);
    }
    table.print_section()?;

    if response.omitted_result_count > 0 {
        output::print_note(&format!(
            "{} more queues are not listed; the run changes {} policies in total",
            response.omitted_result_count, response.written_count
        ));
    }
    Ok(())
}
