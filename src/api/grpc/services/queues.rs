//! The handlers of `QueueService`.

use std::sync::Arc;

use tonic::{Request, Response};

use super::rpc_types::{RpcResult, split_request};
use crate::{
    api::grpc::convert::{
        queue::{
            build_invalid_update_response, build_queue, build_reload_response,
            build_rollback_response, build_update_response, build_user_limit,
            build_user_limit_item,
        },
        size_limit::limit_diagnostics,
    },
    error::Error,
    gateway::{Gateway, operations},
    pb::{self, queue_service_server::QueueService},
};

pub struct QueueHandler {
    pub gateway: Arc<Gateway>,
}

#[tonic::async_trait]
impl QueueService for QueueHandler {
    async fn get_queue(
        &self,
        request: Request<pb::GetQueueRequest>,
    ) -> RpcResult<pb::GetQueueResponse> {
        let (context, request) = split_request(request)?;
        let queue = operations::get_queue(&self.gateway, &context, request, build_queue).await?;
        Ok(Response::new(pb::GetQueueResponse { queue: Some(queue) }))
    }

    async fn list_queues(
        &self,
        request: Request<pb::ListQueuesRequest>,
    ) -> RpcResult<pb::ListQueuesResponse> {
        let (context, request) = split_request(request)?;
        let mut response =
            operations::list_queues(&self.gateway, &context, request, build_queue).await?;
        limit_diagnostics(&mut response.findings);
        Ok(Response::new(response))
    }

    async fn get_user_limit(
        &self,
        request: Request<pb::GetUserLimitRequest>,
    ) -> RpcResult<pb::GetUserLimitResponse> {
        let (context, request) = split_request(request)?;
        let response =
            operations::get_user_limit(&self.gateway, &context, request, build_user_limit).await?;
        Ok(Response::new(response))
    }

    async fn list_user_limits(
        &self,
        request: Request<pb::ListUserLimitsRequest>,
    ) -> RpcResult<pb::ListUserLimitsResponse> {
        let (context, request) = split_request(request)?;
        let page =
            operations::list_user_limits(&self.gateway, &context, request, build_user_limit_item)
                .await?;
        Ok(Response::new(pb::ListUserLimitsResponse {
            limits: page.items,
            next_page_token: page.next_page_token,
        }))
    }

    async fn reload_queues(
        &self,
        request: Request<pb::ReloadQueuesRequest>,
    ) -> RpcResult<pb::ReloadQueuesResponse> {
        let (context, request) = split_request(request)?;
        let result = operations::reload_queues(&self.gateway, &context, request).await?;
        Ok(Response::new(build_reload_response(result)))
    }

    async fn update_queues(
        &self,
        request: Request<pb::UpdateQueuesRequest>,
    ) -> RpcResult<pb::UpdateQueuesResponse> {
        let (context, request) = split_request(request)?;
        let lists_violations = request.list_violations;

        let response = match operations::update_queues(&self.gateway, &context, request).await {
            Err(Error::Invalid(violations)) if lists_violations => {
                build_invalid_update_response(violations)
            }
            result => build_update_response(result?),
        };
        Ok(Response::new(response))
    }

    async fn list_queue_revisions(
        &self,
        request: Request<pb::ListQueueRevisionsRequest>,
    ) -> RpcResult<pb::ListQueueRevisionsResponse> {
        let (context, request) = split_request(request)?;
        let response = operations::list_queue_revisions(&self.gateway, &context, &request)?;
        Ok(Response::new(response))
    }

    async fn rollback_queues(
        &self,
        request: Request<pb::RollbackQueuesRequest>,
    ) -> RpcResult<pb::RollbackQueuesResponse> {
        let (context, request) = split_request(request)?;
        let result = operations::rollback_queues(&self.gateway, &context, request).await?;
        Ok(Response::new(build_rollback_response(result)))
    }

    async fn export_queues(
        &self,
        request: Request<pb::ExportQueuesRequest>,
    ) -> RpcResult<pb::ExportQueuesResponse> {
        let (context, request) = split_request(request)?;
        let response = operations::export_queues(&self.gateway, &context, request).await?;
        Ok(Response::new(response))
    }

    async fn list_usage(
        &self,
        request: Request<pb::ListUsageRequest>,
    ) -> RpcResult<pb::ListUsageResponse> {
        let (context, request) = split_request(request)?;
        let response = operations::list_usage(&self.gateway, &context, request).await?;
        Ok(Response::new(response))
    }

    async fn get_load_summary(
        &self,
        request: Request<pb::GetLoadSummaryRequest>,
    ) -> RpcResult<pb::GetLoadSummaryResponse> {
        let (context, request) = split_request(request)?;
        let response = operations::get_load_summary(&self.gateway, &context, request).await?;
        Ok(Response::new(response))
    }

    async fn count_pending_reasons(
        &self,
        request: Request<pb::CountPendingReasonsRequest>,
    ) -> RpcResult<pb::CountPendingReasonsResponse> {
        let (context, _) = split_request(request)?;
        let response = operations::count_pending_reasons(&self.gateway, &context).await?;
        Ok(Response::new(response))
    }

    async fn pause_queue(
        &self,
        request: Request<pb::PauseQueueRequest>,
    ) -> RpcResult<pb::PauseQueueResponse> {
        let (context, request) = split_request(request)?;
        let queue = operations::pause_queue(&self.gateway, &context, request, build_queue).await?;
        Ok(Response::new(pb::PauseQueueResponse { queue: Some(queue) }))
    }

    async fn resume_queue(
        &self,
        request: Request<pb::ResumeQueueRequest>,
    ) -> RpcResult<pb::ResumeQueueResponse> {
        let (context, request) = split_request(request)?;
        let queue =
            operations::resume_queue(&self.gateway, &context, request.path, build_queue).await?;
        Ok(Response::new(pb::ResumeQueueResponse {
            queue: Some(queue),
        }))
    }
}
