//! The commands that change the queue configuration: `set`, `unset`, `apply`, `rollback` and `reload`.

use std::{collections::HashMap, io, path::PathBuf};

use anyhow::ensure;
use tonic::Code;

use super::keys::{self, QueueArgument};
use crate::{
    cli::{
        check,
        client::{Client, has_omitted_violations, is_rejected_with},
        input,
        output::{self, OutputFormat},
        usage_error::UsageError,
    },
    pb,
    queues::read_config_paths,
};

#[derive(clap::Args)]
pub struct WriteOptions {
    /// Recorded in the history
    #[arg(long, value_name = "TEXT")]
    comment: Option<String>,
    /// Fail unless the queues still have this etag
    #[arg(long)]
    etag: Option<String>,
    /// Show the changes without applying them
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
pub struct UpdateOptions {
    /// Revert the update after this time, such as 4h
    #[arg(long = "for", value_name = "DURATION", value_parser = input::parse_proto_duration)]
    ttl: Option<prost_types::Duration>,
    #[command(flatten)]
    write: WriteOptions,
}

#[derive(clap::Args)]
pub struct SetArgs {
    /// A queue, then its NAME=VALUE pairs, for each queue. A pair before the first queue has a full key
    #[arg(required = true, value_name = "QUEUE NAME=VALUE")]
    arguments: Vec<String>,
    #[command(flatten)]
    options: UpdateOptions,
}

#[derive(clap::Args)]
pub struct UnsetArgs {
    /// A queue, then the names of its overrides, for each queue; or full keys
    #[arg(required = true, value_name = "QUEUE NAME")]
    arguments: Vec<String>,
    #[command(flatten)]
    options: UpdateOptions,
}

#[derive(clap::Args)]
pub struct ApplyArgs {
    /// Files or Hadoop configuration directories; later ones override
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    options: UpdateOptions,
}

#[derive(clap::Args)]
pub struct RollbackArgs {
    /// A revision from `queues history` [default: the one before the latest]
    #[arg(value_parser = clap::value_parser!(i64).range(1..))]
    revision: Option<i64>,
    #[command(flatten)]
    options: WriteOptions,
}

pub async fn set_properties(
    client: &Client,
    args: SetArgs,
    format: OutputFormat,
) -> anyhow::Result<()> {
    let mut pairs = Vec::new();
    let mut path_by_queue = HashMap::new();
    for QueueArgument { queue, item } in keys::parse_assignments(&args.arguments)? {
        let (name, value) = input::parse_key_value(item).map_err(UsageError)?;
        if let Some(queue) = queue
            && !path_by_queue.contains_key(queue)
        {
            path_by_queue.insert(queue, resolve_path(client, queue).await?);
        }

        let path = queue.map(|queue| path_by_queue[queue].as_str());
        pairs.push((keys::build_key(path, &name), value));
    }

    let request = pb::UpdateQueuesRequest {
        properties: input::collect_unique_pairs("the command", pairs)?,
        ..args.options.into_request()
    };
    send_update(client, &request, format).await
}

pub async fn unset_properties(
    client: &Client,
    args: UnsetArgs,
    format: OutputFormat,
) -> anyhow::Result<()> {
    // Only the gateway can distinguish a queue's short name from the name of a property.
    let mut arguments = args.arguments;
    for index in 0..arguments.len() - 1 {
        match resolve_path(client, &arguments[index]).await {
            Ok(path) => arguments[index] = path,
            Err(error) if is_rejected_with(&error, Code::NotFound) => {}
            Err(error) => return Err(error),
        }
    }

    let mut request = args.options.into_request();
    for QueueArgument { queue, item } in keys::parse_names(&arguments) {
        request.remove_properties.push(keys::build_key(queue, item));
    }
    send_update(client, &request, format).await
}

/// Resolves includes and variables on this machine, and sends only the properties that affect queues.
pub async fn apply_files(
    client: &Client,
    args: ApplyArgs,
    format: OutputFormat,
) -> anyhow::Result<()> {
    let files = read_config_paths(&args.paths).map_err(|diagnostics| {
        let lines: Vec<_> = diagnostics.iter().map(ToString::to_string).collect();
        anyhow::anyhow!("the files cannot be applied\n{}", lines.join("\n"))
    })?;
    ensure!(
        !files.is_empty(),
        "the files have no property that affects queues"
    );

    let request = pb::UpdateQueuesRequest {
        files,
        ..args.options.into_request()
    };
    send_update(client, &request, format).await
}

pub async fn roll_back_queues(
    client: &Client,
    args: RollbackArgs,
    format: OutputFormat,
) -> anyhow::Result<()> {
    let request = pb::RollbackQueuesRequest {
        revision: args.revision.unwrap_or_default(),
        etag: args.options.etag.unwrap_or_default(),
        comment: args.options.comment.unwrap_or_default(),
        validate_only: args.options.dry_run,
    };
    let response = client.call(&request).await?;

    let update_result = UpdateResult {
        changes: &response.changes,
        diagnostics: &response.findings,
        revision: response.revision,
        is_dry_run: request.validate_only,
    };
    output::print_response(&response, format, |_| update_result.print())
}

pub async fn reload_queues(
    client: &Client,
    request: pb::ReloadQueuesRequest,
    format: OutputFormat,
) -> anyhow::Result<()> {
    let response = client.call(&request).await?;

    let update_result = UpdateResult {
        changes: &response.changes,
        diagnostics: &response.findings,
        revision: response.revision,
        is_dry_run: request.validate_only,
    };
    output::print_response(&response, format, |_| update_result.print())
}

impl UpdateOptions {
    fn into_request(self) -> pb::UpdateQueuesRequest {
        pb::UpdateQueuesRequest {
            ttl: self.ttl,
            etag: self.write.etag.unwrap_or_default(),
            comment: self.write.comment.unwrap_or_default(),
            validate_only: self.write.dry_run,
            reject_unknown_keys: true,
            ..Default::default()
        }
    }
}

/// Returns the full path of a short name. A full path is not looked up, since the update may add its queue.
async fn resolve_path(client: &Client, name: &str) -> anyhow::Result<String> {
    if keys::is_full_path(name) {
        return Ok(name.into());
    }

    let request = pb::GetQueueRequest {
        path: name.into(),
        assume: None,
    };
    let response = client.call(&request).await?;
    Ok(response.queue.unwrap_or_default().path)
}

async fn send_update(
    client: &Client,
    request: &pb::UpdateQueuesRequest,
    format: OutputFormat,
) -> anyhow::Result<()> {
    let response = match client.call(request).await {
        Err(error) if has_omitted_violations(&error) => {
            return Err(fetch_all_violations(client, request).await.unwrap_or(error));
        }
        result => result?,
    };

    let update_result = UpdateResult {
        changes: &response.changes,
        diagnostics: &response.findings,
        revision: response.revision,
        is_dry_run: request.validate_only,
    };
    output::print_response(&response, format, |_| {
        update_result.print()?;
        if response.expire_time.is_some() {
            let expire_time = output::format_time(response.expire_time);
            output::print_note(&format!("the update is reverted at {expire_time}"));
        }
        Ok(())
    })
}

/// Returns an error that lists every violation of a rejected `request`, or `None` if they are unavailable.
async fn fetch_all_violations(
    client: &Client,
    request: &pb::UpdateQueuesRequest,
) -> Option<anyhow::Error> {
    let request = pb::UpdateQueuesRequest {
        validate_only: true,
        list_violations: true,
        ..request.clone()
    };
    let violations = client.call(&request).await.ok()?.violations;

    let lines: Vec<_> = violations
        .iter()
        .map(|violation| format!("{}: {}", violation.field, violation.message))
        .collect();
    (!lines.is_empty()).then(|| {
        anyhow::anyhow!(
            "the request has {} violations\n{}",
            lines.len(),
            lines.join("\n")
        )
    })
}

/// The fields that the responses of an update, a rollback and a reload share.
struct UpdateResult<'a> {
    changes: &'a [pb::QueueChange],
    diagnostics: &'a [pb::Finding],
    revision: i64,
    is_dry_run: bool,
}

impl UpdateResult<'_> {
    fn print(&self) -> io::Result<()> {
        for diagnostic in self.diagnostics {
            output::print_note(&diagnostic.to_string());
        }
        check::build_change_table(self.changes).print_or("no queue differs")?;

        let revision = self.revision;
        if self.is_dry_run {
            output::print_note(&format!(
                "dry run: the queues remain at revision {revision}"
            ));
        } else {
            output::print_note(&format!("the queues are at revision {revision}"));
        }
        Ok(())
    }
}
