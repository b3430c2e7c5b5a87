//! The handlers of `LeaseService`.

use std::sync::Arc;

use tonic::{Request, Response};

use super::rpc_types::{RpcResult, split_request};
use crate::{
    api::grpc::convert::job::{build_lease, build_report_result},
    error::truncate_for_message,
    gateway::{Gateway, operations},
    pb::{self, lease_service_server::LeaseService},
};

pub struct LeaseHandler {
    pub gateway: Arc<Gateway>,
}

#[tonic::async_trait]
impl LeaseService for LeaseHandler {
    async fn lease_jobs(
        &self,
        request: Request<pb::LeaseJobsRequest>,
    ) -> RpcResult<pb::LeaseJobsResponse> {
        let (context, request) = split_request(request)?;
        let leases = operations::lease_jobs(&self.gateway, &context, request).await?;
        Ok(Response::new(pb::LeaseJobsResponse {
            leases: leases.into_iter().map(build_lease).collect(),
        }))
    }

    async fn report_jobs(
        &self,
        request: Request<pb::ReportJobsRequest>,
    ) -> RpcResult<pb::ReportJobsResponse> {
        let (context, request) = split_request(request)?;
        let job_ids: Vec<_> = request
            .reports
            .iter()
            .map(|report| truncate_for_message(&report.job_id).to_owned())
            .collect();

        let outcomes = operations::report_jobs(&self.gateway, &context, request.reports).await?;
        let results = job_ids
            .into_iter()
            .zip(outcomes)
            .map(|(job_id, outcome)| build_report_result(job_id, outcome))
            .collect();

        Ok(Response::new(pb::ReportJobsResponse { results }))
    }
}
