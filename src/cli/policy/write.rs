//! `schedgate policy set`, `rollback` and `delete`. Each changes one policy, and prints the effect on the clusters'
//! shares.

use anyhow::{bail, ensure};

use super::{
    flags::PolicyArgs,
    status::{self, PolicyStatus},
    tables,
};
use crate::{
    cli::{
        client::Client,
        output::{self, OutputFormat},
        usage_error::UsageError,
    },
    federation::PolicyType,
    pb,
};

#[derive(clap::Args)]
pub struct SetArgs {
    #[command(flatten)]
    pub policy: PolicyArgs,
    /// Store the policy even if it is not routable. The queue's jobs then remain pending
    #[arg(long)]
    allow_unroutable: bool,
    #[command(flatten)]
    options: WriteOptions,
}

#[derive(clap::Args)]
pub struct RollbackArgs {
    pub queue: String,
    /// The revision [default: the one before the latest]
    revision: Option<i64>,
    #[command(flatten)]
    options: WriteOptions,
}

#[derive(clap::Args)]
pub struct DeleteArgs {
    pub queue: String,
    #[command(flatten)]
    options: WriteOptions,
}

#[derive(clap::Args)]
struct WriteOptions {
    /// The reason for the change, recorded in the history
    #[arg(short = 'm', long, value_name = "TEXT")]
    comment: Option<String>,
    /// Fail unless the policy still has this etag
    #[arg(long)]
    etag: Option<String>,
    /// Show the change, and store nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn set_policy(
    client: &Client,
    args: SetArgs,
    format: OutputFormat,
) -> anyhow::Result<()> {
    validate_set_args(&args)?;
    let options = &args.options;
    let queue = args.policy.queue.clone();

    let base_policy = args.policy.find_base_policy(client).await?;
    let mut policy = args.policy.into_policy(base_policy.as_ref())?;
    policy.comment = options.comment.clone().unwrap_or_default();
    // The new policy is derived from a file or from `base_policy`, so it must not overwrite a later revision.
    if let Some(etag) = &options.etag {
        policy.etag.clone_from(etag);
    } else if let Some(base_policy) = base_policy
        && base_policy.queue == queue
        && policy.etag.is_empty()
    {
        policy.etag = base_policy.etag;
    }

    let before = PolicyStatus::fetch_current(client, &queue).await?;
    let request = pb::SetPolicyRequest {
        policy: Some(policy),
        validate_only: options.dry_run,
        allow_unroutable: args.allow_unroutable,
    };
    let response = client.call(&request).await?;

    tables::print_warnings(&response.warnings);
    if format == OutputFormat::Json {
        return output::print_json(&response);
    }
    let after = PolicyStatus::fetch_for_policy(client, &queue, response.policy).await;
    print_update(&before, &after, options)
}

fn validate_set_args(args: &SetArgs) -> anyhow::Result<()> {
    ensure!(
        !args.policy.is_empty(),
        UsageError(
            "--weights, such as east=3,west=1, --set-weight, --type or --file is required".into()
        )
    );

    // The gateway stores any type, so a typo would block the queue's jobs.
    if let Some(type_name) = &args.policy.r#type
        && PolicyType::from_name(type_name).is_none()
        && !args.allow_unroutable
    {
        bail!(UsageError(format!(
            "{}. To store it anyway, add --allow-unroutable",
            PolicyType::format_unknown_error(type_name)
        )));
    }
    Ok(())
}

pub async fn roll_back_policy(
    client: &Client,
    args: RollbackArgs,
    format: OutputFormat,
) -> anyhow::Result<()> {
    let RollbackArgs {
        queue,
        revision,
        options,
    } = args;

    let before = PolicyStatus::fetch_current(client, &queue).await?;
    let request = pb::RollbackPolicyRequest {
        queue: queue.clone(),
        revision: revision.unwrap_or_default(),
        etag: options.etag.clone().unwrap_or_default(),
        comment: options.comment.clone().unwrap_or_default(),
        validate_only: options.dry_run,
    };
    let response = client.call(&request).await?;

    if format == OutputFormat::Json {
        return output::print_json(&response);
    }
    match response.policy {
        Some(policy) if !policy.deleted => {
            let after = PolicyStatus::fetch_for_policy(client, &queue, Some(policy)).await;
            print_update(&before, &after, &options)
        }
        _ => print_deletion(client, &queue, &before, &options).await,
    }
}

pub async fn delete_policy(
    client: &Client,
    args: DeleteArgs,
    format: OutputFormat,
) -> anyhow::Result<()> {
    let DeleteArgs { queue, options } = args;

    let before = PolicyStatus::fetch_current(client, &queue).await?;
    let request = pb::DeletePolicyRequest {
        queue: queue.clone(),
        etag: options.etag.clone().unwrap_or_default(),
        comment: options.comment.clone().unwrap_or_default(),
        validate_only: options.dry_run,
    };
    let response = client.call(&request).await?;

    if format == OutputFormat::Json {
        return output::print_json(&response);
    }
    print_deletion(client, &queue, &before, &options).await
}

fn print_update(
    before: &PolicyStatus,
    after: &PolicyStatus,
    options: &WriteOptions,
) -> anyhow::Result<()> {
    if options.dry_run {
        status::print_change(before, after, None)?;
        tables::print_dry_run_notice();
    } else {
        status::print_change(before, after, after.get_own_revision())?;
    }
    Ok(())
}

/// Prints the change from `before` to the policy that `queue` now inherits. After a dry run that policy is unknown.
async fn print_deletion(
    client: &Client,
    queue: &str,
    before: &PolicyStatus,
    options: &WriteOptions,
) -> anyhow::Result<()> {
    if options.dry_run {
        let line = format!("the policy of {queue} would be deleted");
        output::print_line(output::escape_control_chars(&line))?;
        return Ok(());
    }

    let after = PolicyStatus::fetch_current(client, queue).await?;
    print_update(before, &after, options)
}
