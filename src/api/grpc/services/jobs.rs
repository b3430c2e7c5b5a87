//! The handlers of `JobService`.

use std::sync::Arc;

use futures_util::TryStreamExt;
use tonic::{Request, Response, Status};

use super::rpc_types::{ResponseStream, RpcResult, get_request_size, split_request};
use crate::{
    api::grpc::convert::{
        decision::convert_validation,
        job::{build_job, build_submit_result, convert_explanation},
        size_limit::{limit_job_page, limit_submit_results},
    },
    gateway::{Gateway, operations},
    pb::{
        self,
        job_service_server::JobService,
        size::{MAX_LIST_BYTES, truncate_to_bytes},
    },
};

pub struct JobHandler {
    pub gateway: Arc<Gateway>,
}

#[tonic::async_trait]
impl JobService for JobHandler {
    type WatchJobsStream = ResponseStream<pb::WatchJobsResponse>;

    async fn validate_job(
        &self,
        request: Request<pb::ValidateJobRequest>,
    ) -> RpcResult<pb::ValidateJobResponse> {
        let request_size = get_request_size(&request);
        let (context, request) = split_request(request)?;
        let validation =
            operations::validate_job(&self.gateway, &context, request, request_size).await?;
        Ok(Response::new(convert_validation(validation)))
    }

    async fn submit_job(
        &self,
        request: Request<pb::SubmitJobRequest>,
    ) -> RpcResult<pb::SubmitJobResponse> {
        let request_size = get_request_size(&request);
        let (context, request) = split_request(request)?;
        let job = operations::submit_job(&self.gateway, &context, request, request_size).await?;
        Ok(Response::new(pb::SubmitJobResponse {
            job: Some(build_job(job)),
        }))
    }

    async fn submit_jobs(
        &self,
        request: Request<pb::SubmitJobsRequest>,
    ) -> RpcResult<pb::SubmitJobsResponse> {
        let request_size = get_request_size(&request);
        let (context, request) = split_request(request)?;
        let results =
            operations::submit_jobs(&self.gateway, &context, request.requests, request_size)
                .await?;
        let mut results: Vec<_> = results.into_iter().map(build_submit_result).collect();
        limit_submit_results(&mut results);
        Ok(Response::new(pb::SubmitJobsResponse { results }))
    }

    async fn get_job(&self, request: Request<pb::GetJobRequest>) -> RpcResult<pb::GetJobResponse> {
        let (context, request) = split_request(request)?;
        let job_id = operations::resolve_job_id(&self.gateway, &context, &request.id).await?;
        let result = operations::get_job(&self.gateway, &context, job_id).await?;
        Ok(Response::new(pb::GetJobResponse {
            job: Some(build_job(result.job)),
            events: result.events,
        }))
    }

    async fn wait_job(
        &self,
        request: Request<pb::WaitJobRequest>,
    ) -> RpcResult<pb::WaitJobResponse> {
        let (context, request) = split_request(request)?;
        let job = operations::wait_for_job(&self.gateway, &context, request).await?;
        Ok(Response::new(pb::WaitJobResponse {
            job: Some(build_job(job)),
        }))
    }

    async fn get_job_output(
        &self,
        request: Request<pb::GetJobOutputRequest>,
    ) -> RpcResult<pb::GetJobOutputResponse> {
        let (context, request) = split_request(request)?;
        let response = operations::get_job_output(&self.gateway, &context, request).await?;
        Ok(Response::new(response))
    }

    async fn count_jobs(
        &self,
        request: Request<pb::CountJobsRequest>,
    ) -> RpcResult<pb::CountJobsResponse> {
        let (context, request) = split_request(request)?;
        let response = operations::count_jobs(&self.gateway, &context, request).await?;
        Ok(Response::new(response))
    }

    async fn list_jobs(
        &self,
        request: Request<pb::ListJobsRequest>,
    ) -> RpcResult<pb::ListJobsResponse> {
        let (context, request) = split_request(request)?;
        let mut page = operations::list_jobs(&self.gateway, &context, request, build_job).await?;
        limit_job_page(&mut page.jobs);
        Ok(Response::new(pb::ListJobsResponse {
            jobs: page.jobs,
            next_page_token: page.next_page_token,
            cursor: page.cursor,
        }))
    }

    async fn cancel_job(
        &self,
        request: Request<pb::CancelJobRequest>,
    ) -> RpcResult<pb::CancelJobResponse> {
        let (context, request) = split_request(request)?;
        let job = operations::cancel_job(&self.gateway, &context, request).await?;
        Ok(Response::new(pb::CancelJobResponse {
            job: Some(build_job(job)),
        }))
    }

    async fn cancel_jobs(
        &self,
        request: Request<pb::CancelJobsRequest>,
    ) -> RpcResult<pb::CancelJobsResponse> {
        let (context, request) = split_request(request)?;
        let response = operations::cancel_jobs(&self.gateway, &context, request).await?;
        Ok(Response::new(response))
    }

    async fn update_job(
        &self,
        request: Request<pb::UpdateJobRequest>,
    ) -> RpcResult<pb::UpdateJobResponse> {
        let (context, request) = split_request(request)?;
        let job = operations::update_job(&self.gateway, &context, request).await?;
        Ok(Response::new(pb::UpdateJobResponse {
            job: Some(build_job(job)),
        }))
    }

    async fn explain_job(
        &self,
        request: Request<pb::ExplainJobRequest>,
    ) -> RpcResult<pb::ExplainJobResponse> {
        let (context, request) = split_request(request)?;
        let explanation =
            operations::explain_job(&self.gateway, &context, request.id.parse()?).await?;
        Ok(Response::new(convert_explanation(explanation)))
    }

    async fn watch_jobs(
        &self,
        request: Request<pb::WatchJobsRequest>,
    ) -> RpcResult<Self::WatchJobsStream> {
        let (context, request) = split_request(request)?;
        let responses = operations::watch_jobs(&self.gateway, &context, request).await?;
        Ok(Response::new(Box::pin(responses.map_err(Status::from))))
    }

    async fn report_observations(
        &self,
        request: Request<pb::ReportObservationsRequest>,
    ) -> RpcResult<pb::ReportObservationsResponse> {
        let (context, request) = split_request(request)?;
        let mut observations =
            operations::report_observations(&self.gateway, &context, request).await?;
        truncate_to_bytes(&mut observations, MAX_LIST_BYTES);
        Ok(Response::new(pb::ReportObservationsResponse {
            observations,
        }))
    }
}
