//! Reads policies from the gateway, and resolves the short names of queues.

use tonic::Code;

use crate::{
    cli::{
        client::{self, CallError, Client},
        output,
    },
    pb,
};

pub async fn list_policies(client: &Client) -> anyhow::Result<pb::ListPoliciesResponse> {
    let request = pb::ListPoliciesRequest::default();
    client.list_all_pages(request).await
}

/// Returns the policy that is stored under exactly the name `queue`.
pub async fn find_stored_policy(
    client: &Client,
    queue: &str,
) -> anyhow::Result<Option<pb::Policy>> {
    let request = pb::GetPolicyRequest {
        queue: queue.into(),
        effective: false,
    };
    find_policy(client, &request).await
}

/// Returns the policy that routes the jobs of `queue`, which may be inherited.
pub async fn find_effective_policy(
    client: &Client,
    queue: &str,
) -> anyhow::Result<Option<pb::Policy>> {
    let request = pb::GetPolicyRequest {
        queue: queue.into(),
        effective: true,
    };
    find_policy(client, &request).await
}

async fn find_policy(
    client: &Client,
    request: &pb::GetPolicyRequest,
) -> anyhow::Result<Option<pb::Policy>> {
    match client.call(request).await {
        Ok(response) => Ok(response.policy),
        Err(error) if client::is_rejected_with(&error, Code::NotFound) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Expands a queue's short name to its full path. Returns `name` unchanged if it matches no queue, or if a policy was
/// ever stored under it, as Hadoop stores them under short names.
pub async fn resolve_queue_name(client: &Client, name: &str) -> anyhow::Result<String> {
    if name.contains('.') {
        return Ok(name.into());
    }

    let queue_request = pb::GetQueueRequest {
        path: name.into(),
        assume: None,
    };
    let full_path = match client.call(&queue_request).await {
        Ok(response) => response.queue.unwrap_or_default().path,
        Err(error) if matches!(error.downcast_ref(), Some(CallError::Rejected(_))) => {
            return Ok(name.into());
        }
        Err(error) => return Err(error),
    };

    let history_request = pb::ListPolicyRevisionsRequest {
        queue: name.into(),
        page_size: 1,
        ..Default::default()
    };
    let history = client.call(&history_request).await?;
    if history.revisions.is_empty() {
        return Ok(full_path);
    }

    if full_path != name && find_stored_policy(client, &full_path).await?.is_some() {
        output::print_warning(&format!(
            "{full_path} has a policy of its own, which takes precedence over the policy of {name}"
        ));
    }
    Ok(name.into())
}
