//! The handler of `CallerService`.

use std::sync::Arc;

use tonic::{Request, Response};

use super::rpc_types::{RpcResult, split_request};
use crate::{
    gateway::{Gateway, operations},
    pb::{self, caller_service_server::CallerService},
};

pub struct CallerHandler {
    pub gateway: Arc<Gateway>,
}

#[tonic::async_trait]
impl CallerService for CallerHandler {
    async fn get_caller(
        &self,
        request: Request<pb::GetCallerRequest>,
    ) -> RpcResult<pb::GetCallerResponse> {
        let (context, request) = split_request(request)?;
        let response = operations::get_caller(&self.gateway, &context, request).await?;
        Ok(Response::new(response))
    }
}
