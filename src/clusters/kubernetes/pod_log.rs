//! Reads the tail of a pod's log, which becomes the job's output.

use std::time::Duration;

use bytes::{Buf, BytesMut};
use http::Method;
use http_body_util::BodyExt;
use tokio::{sync::Semaphore, time::timeout};

use super::{
    client::{ApiClient, ApiRequest},
    inventory::JobPod,
    pod_status::find_main_container,
};
use crate::job::OutputTail;

/// The API limits a log to its last lines, or to its first bytes, but not to its last bytes.
const MAX_LINES: usize = 8192;
/// Above the size of an `OutputTail`, so that it detects the truncation.
const MAX_BUFFER_BYTES: usize = 128 << 10;
const MAX_CONCURRENT_READS: usize = 16;
/// Includes the wait for other reads. It is the maximum delay that a log adds to a stop or an outcome.
const READ_TIMEOUT: Duration = Duration::from_secs(5);

pub struct LogReader {
    permits: Semaphore,
}

impl LogReader {
    pub fn new() -> Self {
        Self {
            permits: Semaphore::new(MAX_CONCURRENT_READS),
        }
    }

    /// Returns `None` if the log is unavailable, as after the pod's deletion or its node's failure.
    pub async fn read_output(&self, client: &ApiClient, pod: &JobPod) -> Option<OutputTail> {
        if pod.is_deleted || !pod.has_started {
            return None;
        }

        let read = async {
            let _permit = self.permits.acquire().await;
            read_log_tail(client, pod).await
        };
        timeout(READ_TIMEOUT, read).await.ok()?
    }
}

async fn read_log_tail(client: &ApiClient, pod: &JobPod) -> Option<OutputTail> {
    let path = format!(
        "/api/v1/namespaces/{}/pods/{}/log?container={}&tailLines={MAX_LINES}",
        pod.namespace,
        pod.name,
        find_main_container(pod)?.name
    );
    let request = ApiRequest::new(Method::GET, path);
    let mut body = client.open_response(request).await.ok()?;

    let mut buffer = BytesMut::new();
    while let Some(frame) = body.frame().await {
        buffer.extend_from_slice(&frame.ok()?.into_data().unwrap_or_default());
        buffer.advance(buffer.len().saturating_sub(MAX_BUFFER_BYTES));
    }

    let line_count = buffer.split_inclusive(|byte| *byte == b'\n').count();
    let mut output = OutputTail::new(buffer.freeze());
    if line_count >= MAX_LINES {
        output.mark_truncated();
    }
    Some(output)
}
