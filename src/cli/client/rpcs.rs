//! The RPCs that commands call: the response type, the method path and the pagination of each request type.

use anyhow::Context;
use http::uri::PathAndQuery;
use prost_types::method_options::IdempotencyLevel;

use crate::pb;

pub const MAX_PAGE_SIZE: i32 = 1000;
/// The limit on the jobs of `SubmitJobs`, and on the reports of `ReportJobs`.
pub const MAX_BATCH_ITEMS: usize = 1000;

/// The request message of one RPC.
pub trait Rpc: prost::Name + Clone + 'static {
    type Response: prost::Name + Default + 'static;
}

/// A request whose response is paginated.
pub trait PaginatedRpc: Rpc {
    fn with_max_page_size(self) -> Self;

    /// Builds the request for the page after `response`, if there is one.
    fn build_next_request(&self, response: &Self::Response) -> Option<Self>;

    /// Appends the items of `page` to `response`, and copies its `next_page_token`.
    fn append_page(response: &mut Self::Response, page: Self::Response);
}

/// Implements [`Rpc`] for each `Request => Response`, and also [`PaginatedRpc`] for each `Request => Response[items_field]`.
macro_rules! impl_rpcs {
    ($($request:ident => $response:ident $([$items:ident])?,)*) => {$(
        impl Rpc for pb::$request {
            type Response = pb::$response;
        }

        $(impl PaginatedRpc for pb::$request {
            fn with_max_page_size(self) -> Self {
                Self { page_size: MAX_PAGE_SIZE, ..self }
            }

            fn build_next_request(&self, response: &pb::$response) -> Option<Self> {
                if response.next_page_token.is_empty() {
                    return None;
                }

                let page_token = response.next_page_token.clone();
                Some(Self { page_token, ..self.clone() })
            }

            fn append_page(response: &mut pb::$response, page: pb::$response) {
                response.$items.extend(page.$items);
                response.next_page_token = page.next_page_token;
            }
        })?
    )*};
}

impl_rpcs! {
    ValidateJobRequest => ValidateJobResponse,
    SubmitJobRequest => SubmitJobResponse,
    SubmitJobsRequest => SubmitJobsResponse,
    GetJobOutputRequest => GetJobOutputResponse,
    CountJobsRequest => CountJobsResponse,
    GetJobRequest => GetJobResponse,
    ListJobsRequest => ListJobsResponse[jobs],
    CancelJobRequest => CancelJobResponse,
    CancelJobsRequest => CancelJobsResponse,
    UpdateJobRequest => UpdateJobResponse,
    ExplainJobRequest => ExplainJobResponse,
    WatchJobsRequest => WatchJobsResponse,
    ReportObservationsRequest => ReportObservationsResponse,
    LeaseJobsRequest => LeaseJobsResponse,
    ReportJobsRequest => ReportJobsResponse,
    GetQueueRequest => GetQueueResponse,
    ListQueuesRequest => ListQueuesResponse[queues],
    GetUserLimitRequest => GetUserLimitResponse,
    ListUserLimitsRequest => ListUserLimitsResponse[limits],
    ListUsageRequest => ListUsageResponse[rows],
    ReloadQueuesRequest => ReloadQueuesResponse,
    UpdateQueuesRequest => UpdateQueuesResponse,
    ListQueueRevisionsRequest => ListQueueRevisionsResponse[revisions],
    RollbackQueuesRequest => RollbackQueuesResponse,
    ExportQueuesRequest => ExportQueuesResponse,
    PauseQueueRequest => PauseQueueResponse,
    ResumeQueueRequest => ResumeQueueResponse,
    GetPolicyRequest => GetPolicyResponse,
    SetPolicyRequest => SetPolicyResponse,
    SetPoliciesRequest => SetPoliciesResponse,
    ListPoliciesRequest => ListPoliciesResponse[policies],
    DeletePolicyRequest => DeletePolicyResponse,
    ListPolicyRevisionsRequest => ListPolicyRevisionsResponse[revisions],
    RollbackPolicyRequest => RollbackPolicyResponse,
    PreviewPolicyRequest => PreviewPolicyResponse,
    GeneratePoliciesRequest => GeneratePoliciesResponse,
    GetClusterRequest => GetClusterResponse,
    ListClustersRequest => ListClustersResponse[clusters],
    ReportClusterRequest => ReportClusterResponse,
    CordonClusterRequest => CordonClusterResponse,
    UncordonClusterRequest => UncordonClusterResponse,
    RemoveClusterRequest => RemoveClusterResponse,
}

pub struct Method {
    /// `/PACKAGE.SERVICE/METHOD`.
    pub path: PathAndQuery,
    /// Whether the API declares the method idempotent or free of side effects.
    pub is_idempotent: bool,
}

/// Finds the method whose request type is `R` in the API's descriptors.
pub fn find_method<R: Rpc>() -> anyhow::Result<Method> {
    let descriptor = pb::POOL
        .services()
        .find_map(|service| {
            service
                .methods()
                .find(|method| method.input().name() == R::NAME)
        })
        .with_context(|| format!("no RPC has the request type {}", R::NAME))?;

    let path = format!(
        "/{}/{}",
        descriptor.parent_service().full_name(),
        descriptor.name()
    );
    let options = descriptor.method_descriptor_proto().options.as_ref();
    let is_idempotent = options
        .is_some_and(|options| options.idempotency_level() != IdempotencyLevel::IdempotencyUnknown);

    Ok(Method {
        path: path.parse()?,
        is_idempotent,
    })
}
