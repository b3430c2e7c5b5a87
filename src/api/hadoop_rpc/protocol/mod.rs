//! The calls of `ApplicationClientProtocol`. Entry point: [`ClientProtocol`].
//!
//! Each handler decodes its request, admits the call, runs one of the gateway's operations, and encodes the result.

mod applications;
mod clusters;
mod queues;
mod responses;
mod submission;
mod submission_context;
mod unsupported;
mod updates;

use std::sync::Arc;

use bytes::Bytes;

use self::responses::encode_response;
use super::{CallHandler, RpcCall, RpcException, RpcResult};
use crate::gateway::{Gateway, Role};

pub struct ClientProtocol {
    gateway: Arc<Gateway>,
}

impl ClientProtocol {
    pub fn new(gateway: &Arc<Gateway>) -> Self {
        Self {
            gateway: gateway.clone(),
        }
    }

    /// Only the leader calls clusters and records the polls of clients, so a follower serves no read either.
    fn require_leadership(&self) -> RpcResult<()> {
        match &self.gateway.get_snapshot().role {
            Role::Leader => Ok(()),
            Role::Follower(address) => Err(RpcException::Standby(format!(
                "this schedgate replica is a follower of {address}"
            ))),
            Role::Unavailable(reason) => Err(RpcException::Standby(reason.clone())),
        }
    }

    async fn dispatch_call(&self, call: &RpcCall) -> RpcResult<Bytes> {
        let gateway = &self.gateway;
        match call.method() {
            "getNewApplication" => {
                encode_response(&submission::get_new_application(gateway, call).await?)
            }
            "submitApplication" => {
                encode_response(&submission::submit_application(gateway, call).await?)
            }

            "getApplications" => applications::get_applications(gateway, call).await,
            "getApplicationAttempts" => applications::get_attempts(gateway, call).await,
            "getApplicationAttemptReport" => applications::get_attempt_report(gateway, call).await,
            "getContainers" => applications::get_containers(gateway, call).await,
            "getContainerReport" => applications::get_container_report(gateway, call).await,

            "forceKillApplication" => updates::kill_application(gateway, call).await,
            "updateApplicationPriority" => updates::update_priority(gateway, call).await,
            "updateApplicationTimeouts" => updates::update_timeouts(gateway, call).await,
            "failApplicationAttempt" => updates::fail_attempt(gateway, call).await,
            "signalToContainer" => updates::signal_container(gateway, call).await,

            "getQueueInfo" => queues::get_queue_info(gateway, call).await,
            "getQueueUserAcls" => queues::get_queue_user_acls(gateway, call),

            "getClusterMetrics" => clusters::get_metrics(gateway, call).await,
            "getClusterNodeLabels" => clusters::get_node_labels(gateway, call).await,
            "getResourceTypeInfo" => clusters::get_resource_types(gateway, call).await,
            "getClusterNodes" | "getClusterNodeAttributes" => {
                clusters::merge_lists(gateway, call).await
            }
            "getNodeToLabels"
            | "getLabelsToNodes"
            | "getAttributesToNodes"
            | "getNodesToAttributes" => clusters::merge_maps(gateway, call).await,

            method => Err(unsupported::build_unsupported_exception(method)),
        }
    }
}

#[async_trait::async_trait]
impl CallHandler for ClientProtocol {
    async fn handle_call(&self, call: &RpcCall) -> RpcResult<Bytes> {
        self.require_leadership()?;

        // Nearly all calls are polls, which should not allocate the state of the largest handler.
        if call.method() == "getApplicationReport" {
            return applications::get_application_report(&self.gateway, call).await;
        }
        Box::pin(self.dispatch_call(call)).await
    }
}
