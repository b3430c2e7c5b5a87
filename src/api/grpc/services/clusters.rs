//! The handlers of `ClusterService`.

use std::sync::Arc;

use tonic::{Request, Response};

use super::rpc_types::{RpcResult, split_request};
use crate::{
    api::grpc::convert::cluster::build_cluster,
    gateway::{Gateway, operations},
    pb::{self, cluster_service_server::ClusterService},
};

pub struct ClusterHandler {
    pub gateway: Arc<Gateway>,
}

#[tonic::async_trait]
impl ClusterService for ClusterHandler {
    async fn get_cluster(
        &self,
        request: Request<pb::GetClusterRequest>,
    ) -> RpcResult<pb::GetClusterResponse> {
        let (context, request) = split_request(request)?;
        let cluster = operations::get_cluster(&self.gateway, &context, &request.id, build_cluster)?;
        Ok(Response::new(pb::GetClusterResponse {
            cluster: Some(cluster),
        }))
    }

    async fn list_clusters(
        &self,
        request: Request<pb::ListClustersRequest>,
    ) -> RpcResult<pb::ListClustersResponse> {
        let (context, request) = split_request(request)?;
        let page = operations::list_clusters(&self.gateway, &context, &request, build_cluster)?;
        Ok(Response::new(pb::ListClustersResponse {
            clusters: page.items,
            next_page_token: page.next_page_token,
        }))
    }

    async fn report_cluster(
        &self,
        request: Request<pb::ReportClusterRequest>,
    ) -> RpcResult<pb::ReportClusterResponse> {
        let (context, request) = split_request(request)?;
        let report = request.cluster.unwrap_or_default();
        let cluster =
            operations::report_cluster(&self.gateway, &context, report, build_cluster).await?;

        Ok(Response::new(pb::ReportClusterResponse {
            cluster: Some(cluster),
        }))
    }

    async fn cordon_cluster(
        &self,
        request: Request<pb::CordonClusterRequest>,
    ) -> RpcResult<pb::CordonClusterResponse> {
        let (context, request) = split_request(request)?;
        let cluster =
            operations::cordon_cluster(&self.gateway, &context, request, build_cluster).await?;
        Ok(Response::new(pb::CordonClusterResponse {
            cluster: Some(cluster),
        }))
    }

    async fn uncordon_cluster(
        &self,
        request: Request<pb::UncordonClusterRequest>,
    ) -> RpcResult<pb::UncordonClusterResponse> {
        let (context, request) = split_request(request)?;
        let cluster =
            operations::uncordon_cluster(&self.gateway, &context, request.id, build_cluster)
                .await?;
        Ok(Response::new(pb::UncordonClusterResponse {
            cluster: Some(cluster),
        }))
    }

    async fn remove_cluster(
        &self,
        request: Request<pb::RemoveClusterRequest>,
    ) -> RpcResult<pb::RemoveClusterResponse> {
        let (context, request) = split_request(request)?;
        operations::remove_cluster(&self.gateway, &context, request.id).await?;
        Ok(Response::new(pb::RemoveClusterResponse {}))
    }
}
