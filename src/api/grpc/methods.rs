//! The operation, method type and request size limit of each path. A path that is not listed
//! reaches no handler.

use std::sync::LazyLock;

use foldhash::HashMap;

use self::MethodType::{BidirectionalStream, HttpGet, LongPoll, ServerStream, Unary};
use crate::{api::yarn_rest, gateway::operations::Operation};

const MIB: usize = 1 << 20;
const MAX_PROBE_BYTES: usize = 1024;
const DEFAULT_MAX_REQUEST_BYTES: usize = MIB;
const MAX_RECORD_BYTES: usize = 4 * MIB;
const MAX_BATCH_BYTES: usize = 16 * MIB;
/// Enough for an `assume` with 32 MiB of files, and with clusters and usage.
pub const MAX_REQUEST_BYTES: usize = 40 * MIB;

pub static METHODS: &[Method] = &[
    Method::new(Operation::ValidateJob, Unary).with_max_bytes(MAX_REQUEST_BYTES),
    Method::new(Operation::SubmitJob, Unary).with_max_bytes(MAX_RECORD_BYTES),
    Method::new(Operation::SubmitJobs, Unary).with_max_bytes(MAX_BATCH_BYTES),
    Method::new(Operation::GetJob, Unary),
    Method::new(Operation::WaitJob, LongPoll),
    Method::new(Operation::GetJobOutput, Unary),
    Method::new(Operation::CountJobs, Unary),
    Method::new(Operation::ListJobs, Unary),
    Method::new(Operation::WatchJobs, ServerStream),
    Method::new(Operation::ExplainJob, Unary),
    Method::new(Operation::ReportObservations, Unary),
    Method::new(Operation::CancelJob, Unary),
    Method::new(Operation::CancelJobs, Unary),
    Method::new(Operation::UpdateJob, Unary),
    Method::new(Operation::GetQueue, Unary).with_max_bytes(MAX_REQUEST_BYTES),
    Method::new(Operation::ListQueues, Unary).with_max_bytes(MAX_REQUEST_BYTES),
    Method::new(Operation::GetUserLimit, Unary).with_max_bytes(MAX_REQUEST_BYTES),
    Method::new(Operation::ListUserLimits, Unary).with_max_bytes(MAX_REQUEST_BYTES),
    Method::new(Operation::ReloadQueues, Unary),
    Method::new(Operation::UpdateQueues, Unary).with_max_bytes(MAX_REQUEST_BYTES),
    Method::new(Operation::ListQueueRevisions, Unary),
    Method::new(Operation::RollbackQueues, Unary),
    Method::new(Operation::ExportQueues, Unary),
    Method::new(Operation::ListUsage, Unary),
    Method::new(Operation::GetLoadSummary, Unary),
    Method::new(Operation::CountPendingReasons, Unary),
    Method::new(Operation::PauseQueue, Unary),
    Method::new(Operation::ResumeQueue, Unary),
    Method::new(Operation::GetPolicy, Unary),
    Method::new(Operation::ListPolicies, Unary),
    Method::new(Operation::ListPolicyRevisions, Unary),
    Method::new(Operation::WatchPolicies, ServerStream),
    Method::new(Operation::PreviewPolicy, Unary).with_max_bytes(MAX_REQUEST_BYTES),
    Method::new(Operation::SetPolicy, Unary).with_max_bytes(MAX_RECORD_BYTES),
    Method::new(Operation::SetPolicies, Unary).with_max_bytes(MAX_BATCH_BYTES),
    Method::new(Operation::DeletePolicy, Unary),
    Method::new(Operation::RollbackPolicy, Unary),
    Method::new(Operation::GeneratePolicies, Unary),
    Method::new(Operation::GetCluster, Unary),
    Method::new(Operation::ListClusters, Unary),
    Method::new(Operation::CordonCluster, Unary),
    Method::new(Operation::UncordonCluster, Unary),
    Method::new(Operation::RemoveCluster, Unary),
    Method::new(Operation::ReportCluster, Unary).with_max_bytes(MAX_BATCH_BYTES),
    Method::new(Operation::LeaseJobs, LongPoll),
    Method::new(Operation::ReportJobs, Unary).with_max_bytes(MAX_BATCH_BYTES),
    Method::new(Operation::GetCaller, Unary),
    Method::new(Operation::CheckHealth, Unary).with_max_bytes(MAX_PROBE_BYTES),
    Method::new(Operation::ListHealth, Unary).with_max_bytes(MAX_PROBE_BYTES),
    Method::new(Operation::WatchHealth, ServerStream).with_max_bytes(MAX_PROBE_BYTES),
    Method::new(Operation::ReflectV1, BidirectionalStream),
    Method::new(Operation::ReflectV1Alpha, BidirectionalStream),
    Method::new(Operation::GetHealthPage, HttpGet).with_max_bytes(MAX_PROBE_BYTES),
    Method::new(Operation::GetMetrics, HttpGet),
    Method::new(Operation::GetApplication, HttpGet),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MethodType {
    Unary,
    /// Unary, but the server may delay its response until there is a change.
    LongPoll,
    ServerStream,
    /// Only reflection has this type.
    BidirectionalStream,
    HttpGet,
}

impl MethodType {
    pub fn is_stream(self) -> bool {
        matches!(self, ServerStream | BidirectionalStream)
    }
}

#[derive(Debug)]
pub struct Method {
    pub operation: Operation,
    pub method_type: MethodType,
    /// The limit on the request message, after decompression.
    pub max_request_bytes: usize,
}

impl Method {
    const fn new(operation: Operation, method_type: MethodType) -> Self {
        Self {
            operation,
            method_type,
            max_request_bytes: DEFAULT_MAX_REQUEST_BYTES,
        }
    }

    const fn with_max_bytes(self, max_request_bytes: usize) -> Self {
        Self {
            max_request_bytes,
            ..self
        }
    }

    /// The path without the leading slash and without the package `schedgate.v1`.
    pub fn name(&self) -> &'static str {
        self.operation.name()
    }

    pub fn format_path(&self) -> String {
        let name = self.name();
        if self.operation == Operation::GetApplication {
            yarn_rest::PATH_PREFIX.to_owned()
        } else if self.method_type == HttpGet || name.starts_with("grpc.") {
            format!("/{name}")
        } else {
            format!("/schedgate.v1.{name}")
        }
    }
}

/// Returns the index in [`METHODS`] of the method at `path`.
pub fn find_method_index(path: &str) -> Option<usize> {
    static INDEX_BY_PATH: LazyLock<HashMap<String, usize>> = LazyLock::new(|| {
        METHODS
            .iter()
            .enumerate()
            .map(|(index, method)| (method.format_path(), index))
            .collect()
    });
    if path.starts_with(yarn_rest::PATH_PREFIX) {
        return INDEX_BY_PATH.get(yarn_rest::PATH_PREFIX).copied();
    }
    INDEX_BY_PATH.get(path).copied()
}
