//! Tracks whether the cluster rejects every submission from the gateway.
//!
//! While it does, the cluster's report has `forbids_dispatch`, and jobs remain pending or are assigned
//! elsewhere. Polls detect the end of that state with a submission that creates no application.

use parking_lot::Mutex;

use super::{client::ResourceManagerClient, connection::ActiveConnection};
use crate::clusters::runtime::{DriverError, ErrorKind, RuntimeHandle};

/// It has no application id, so a ResourceManager that reads it responds with 400.
const PROBE_SUBMISSION: &str = r#"{"application-id":"","unmanaged-AM":true}"#;

#[derive(Default)]
pub struct DispatchProbe {
    rejection: Mutex<Option<DriverError>>,
}

impl DispatchProbe {
    /// Records an `ErrorKind::Unauthorized` response to a submission, and delays the next one.
    pub fn record_rejection(&self, runtime: &RuntimeHandle, error: &DriverError) {
        let previous = self.rejection.lock().replace(error.clone());
        runtime.dispatch_backoff.start_delay();

        if previous.is_none() {
            tracing::warn!(cluster = runtime.cluster_id, %error, "the cluster rejects the gateway's submissions");
        }
    }

    /// Returns the cluster's message while it rejects submissions.
    pub fn describe_rejection(&self) -> Option<String> {
        let rejection = self.rejection.lock().clone()?;
        Some(format!("cannot submit jobs: {rejection}"))
    }

    /// After a rejection and its delay, tests whether the peer of `poll_connection` accepts submissions again.
    pub async fn run_probe(
        &self,
        runtime: &RuntimeHandle,
        client: &ResourceManagerClient,
        poll_connection: &ActiveConnection,
    ) {
        if self.rejection.lock().is_none() || runtime.dispatch_backoff.is_delaying() {
            return;
        }

        // RPC has no submission without an effect, so the next job is the test.
        if client.rpc().is_some() {
            *self.rejection.lock() = None;
            return;
        }

        // A server may close the connection on which it rejects a request.
        let connection = client.open_connection(poll_connection.base_url(), None);
        let Ok(mut connection) = connection.await else {
            return;
        };
        match connection
            .submit_application(PROBE_SUBMISSION.to_owned(), None)
            .await
        {
            Err(error) if error.kind() == ErrorKind::Unauthorized => {
                runtime.dispatch_backoff.start_delay();
            }
            _ => *self.rejection.lock() = None,
        }
    }
}
