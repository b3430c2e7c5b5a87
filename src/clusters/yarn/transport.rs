//! Encodes and sends a job's submission: by RPC if its cluster has `rpc_addresses`, and otherwise by REST.

use std::sync::Arc;

use super::{
    cluster::YarnCluster,
    connection::ActiveConnection,
    rpc::{RpcClient, SubmitRequest, amend_client_request, encode_application},
    submission::{build_application_spec, is_shell_command},
};
use crate::{
    clusters::runtime::{DriverError, DriverResult, ErrorKind, create_dispatch_span},
    job::{Job, LaunchKind},
};

pub struct JobSubmission {
    body: Body,
    user: String,
    pub is_shell_command: bool,
    pub output_key: Vec<u8>,
    /// It ends when the submission has been sent.
    _span: tracing::Span,
}

enum Body {
    Rest(String),
    Rpc(Arc<RpcClient>, SubmitRequest),
}

impl JobSubmission {
    /// An error has the kind `Rejected` if the job can never be sent to this cluster.
    pub async fn from_job(
        cluster: &YarnCluster,
        job: &Job,
        application_id: &str,
    ) -> DriverResult<Self> {
        if job.requirements.launch() == LaunchKind::HadoopRpc {
            return Ok(Self {
                body: build_client_body(cluster, job).await?,
                user: job.user.clone(),
                is_shell_command: false,
                output_key: Vec::new(),
                _span: tracing::Span::none(),
            });
        }

        let submitted = cluster.runtime.context.get_definition(job.id()).await?;
        let span = create_dispatch_span(job, &submitted.traceparent);
        let spec = build_application_spec(cluster, application_id, job, &submitted)?;
        let output_key = spec.output_key.clone();
        let body = match cluster.client.rpc() {
            Some(client) => {
                let request = encode_application(spec).map_err(to_encoding_error)?;
                Body::Rpc(client.clone(), request)
            }
            None if spec.resources.custom.is_empty() => Body::Rest(spec.to_rest_body()),
            None => return Err(build_missing_rpc_error()),
        };
        Ok(Self {
            body,
            user: job.user.clone(),
            is_shell_command: is_shell_command(&submitted.definition),
            output_key,
            _span: span,
        })
    }

    /// Sends it once. REST uses `connection` if that is given, and otherwise a pooled one.
    ///
    /// On success its application id is in use, but possibly not yet persisted. The kind of an
    /// error states whether this request can have had an effect.
    pub async fn send_request(
        self,
        cluster: &YarnCluster,
        connection: Option<&mut ActiveConnection>,
    ) -> DriverResult<()> {
        let user = self.user.as_str();
        match (self.body, connection) {
            (Body::Rest(body), Some(connection)) => {
                connection.submit_application(body, Some(user)).await
            }
            (Body::Rest(body), None) => {
                let mut connection = cluster.pool.acquire_connection().await?;
                connection.submit_application(body, Some(user)).await
            }
            (Body::Rpc(client, request), _) => {
                let result = client.submit_application(request, user).await;

                // Otherwise, a requeued job would be reassigned to this cluster and fail again immediately.
                if let Err(error) = &result
                    && (error.kind() == ErrorKind::NotSent || !client.is_active())
                {
                    cluster.pool.deactivate();
                }
                result
            }
        }
    }
}

async fn build_client_body(cluster: &YarnCluster, job: &Job) -> DriverResult<Body> {
    let client = cluster.client.rpc().ok_or_else(build_missing_rpc_error)?;
    let context = &cluster.runtime.context;
    let Some(message) = context.find_application_request(job).await? else {
        let message = "the client's submission may no longer be sent to this cluster";
        return Err(DriverError::new(ErrorKind::Rejected, message));
    };

    let queue = cluster.get_queue_resolver().to_target_queue(&job.queue);
    let request = amend_client_request(message, job, queue.name).map_err(to_encoding_error)?;
    Ok(Body::Rpc(client.clone(), request))
}

/// The settings have changed since the job was assigned.
fn build_missing_rpc_error() -> DriverError {
    let message = "the job must be sent by RPC, but the cluster has no rpc_addresses";
    DriverError::new(ErrorKind::Rejected, message)
}

fn to_encoding_error(cause: anyhow::Error) -> DriverError {
    DriverError::new(
        ErrorKind::Rejected,
        "the job cannot be encoded as an RPC request",
    )
    .with_diagnostics(&format!("{cause:#}"))
}
