//! `schedgate policy`: reads and changes the policies that route the jobs of queues to clusters.

mod flags;
mod generate;
mod import_export;
mod lookup;
mod policy_file;
mod status;
mod tables;
mod write;

use std::{fs, path::PathBuf};

use anyhow::Context;
use flags::PolicyArgs;

use super::{
    client::Client,
    output::{self, OutputFormat},
};
use crate::pb;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  schedgate policy preview root.etl --weights east=3,west=1
  schedgate policy set root.etl --weights east=3,west=1 -m 'west is being upgraded'
  schedgate policy set root.etl --set-weight west=2
  schedgate policy history root.etl
  schedgate policy rollback root.etl")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the policies (the default)
    List,
    /// Show a queue's effective policy, which may be inherited from an ancestor or from `*`
    Get(GetArgs),
    /// Set a queue's policy, and show the change. Fields with no flag retain their values
    Set(write::SetArgs),
    /// Show how a policy would route jobs; with no flags, the current policy
    Preview(PolicyArgs),
    /// Delete a queue's policy. Its history is retained
    Delete(write::DeleteArgs),
    /// List a queue's revisions, newest first
    History { queue: String },
    /// Restore an earlier revision, and show the change
    Rollback(write::RollbackArgs),
    /// Run the policy generator once
    Generate(generate::GenerateArgs),
    /// Atomically set all policies in a file of `yarn routeradmin`
    Import(import_export::ImportArgs),
    /// Print the weighted policies in a format of `yarn routeradmin`
    Export(import_export::ExportArgs),
}

#[derive(clap::Args)]
struct GetArgs {
    queue: String,
    /// Fail unless a policy is stored under exactly this name
    #[arg(long)]
    exact: bool,
    /// Write the policy's stored params to this file
    #[arg(long, value_name = "FILE")]
    params_file: Option<PathBuf>,
}

impl Action {
    /// Returns the QUEUE argument, if the subcommand has one.
    fn get_queue_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Get(args) => Some(&mut args.queue),
            Self::Set(args) => Some(&mut args.policy.queue),
            Self::Preview(args) => Some(&mut args.queue),
            Self::Delete(args) => Some(&mut args.queue),
            Self::History { queue } => Some(queue),
            Self::Rollback(args) => Some(&mut args.queue),
            Self::List | Self::Generate(_) | Self::Import(_) | Self::Export(_) => None,
        }
    }
}

pub async fn run(client: &Client, args: Args, format: OutputFormat) -> anyhow::Result<()> {
    let mut action = args.action.unwrap_or(Action::List);
    if let Some(queue) = action.get_queue_mut() {
        *queue = lookup::resolve_queue_name(client, queue).await?;
    }

    match action {
        Action::List => {
            let response = lookup::list_policies(client).await?;
            output::print_response(&response, format, |response| {
                tables::build_policy_table(&response.policies)
                    .print_or("no policy is set, so jobs are routed uniformly")
            })
        }
        Action::Get(args) => {
            let response = get_policy(client, args).await?;
            output::print_response(&response, format, |response| {
                response
                    .policy
                    .as_ref()
                    .map_or(Ok(()), tables::print_policy)
            })
        }
        Action::Preview(args) => {
            let response = preview_policy(client, args).await?;
            output::print_response(&response, format, tables::print_preview)
        }
        Action::History { queue } => {
            let request = pb::ListPolicyRevisionsRequest {
                queue,
                ..Default::default()
            };
            let response = client.list_all_pages(request).await?;
            output::print_response(&response, format, |response| {
                tables::build_policy_table(&response.revisions)
                    .print_or("no policy was ever set for this name")
            })
        }
        Action::Set(args) => write::set_policy(client, args, format).await,
        Action::Delete(args) => write::delete_policy(client, args, format).await,
        Action::Rollback(args) => write::roll_back_policy(client, args, format).await,
        Action::Generate(args) => generate::generate_policies(client, args, format).await,
        Action::Import(args) => import_export::import_policies(client, args, format).await,
        Action::Export(args) => import_export::export_policies(client, args, format).await,
    }
}

/// Fetches the policy, and writes its params to `--params-file` if that is set.
async fn get_policy(client: &Client, args: GetArgs) -> anyhow::Result<pb::GetPolicyResponse> {
    let request = pb::GetPolicyRequest {
        queue: args.queue,
        effective: !args.exact,
    };
    let response = client.call(&request).await?;

    if let Some(path) = &args.params_file
        && let Some(policy) = &response.policy
    {
        fs::write(path, &policy.params)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(response)
}

async fn preview_policy(
    client: &Client,
    args: PolicyArgs,
) -> anyhow::Result<pb::PreviewPolicyResponse> {
    let base_policy = if args.is_empty() {
        None
    } else {
        args.find_base_policy(client).await?
    };

    let request = pb::PreviewPolicyRequest {
        policy: Some(args.into_policy(base_policy.as_ref())?),
        ..Default::default()
    };
    client.call(&request).await
}
