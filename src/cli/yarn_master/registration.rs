//! Maintains the master's registration with the ResourceManager, across its restarts and failovers.

use std::{convert::Infallible, future::pending, time::Duration};

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::scheduler_client::{CallError, SchedulerClient};
use crate::{cli::output, hadoop::pb};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// The delay before a repeated attempt to register or unregister. It doubles up to `HEARTBEAT_INTERVAL`.
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(10);
/// The timeout of registering or unregistering. It is below YARN's default expiry interval, so that the
/// master's exit reports the cause or the result before YARN kills it.
const RETRY_TIMEOUT: Duration = Duration::from_mins(2);

pub struct Registration {
    client: SchedulerClient,
    /// The id of the last heartbeat's response. `None` while the master is not registered.
    response_id: Option<i32>,
}

impl Registration {
    pub fn new(client: SchedulerClient) -> Self {
        Self {
            client,
            response_id: None,
        }
    }

    pub async fn register(&mut self) -> Result<(), CallError> {
        retry_call(async || self.ensure_registered().await.map(drop)).await
    }

    /// Cancels `stop_token` if the ResourceManager has ended the attempt, since the gateway may then
    /// retry the job. The command continues while no ResourceManager responds.
    pub async fn send_heartbeats(&mut self, stop_token: &CancellationToken) -> Infallible {
        let mut is_failing = false;
        loop {
            sleep(HEARTBEAT_INTERVAL).await;

            let result = self.send_heartbeat().await;
            if let Err(error) = &result
                && !is_failing
            {
                output::print_note(&format!("a heartbeat failed: {error}"));
            }
            is_failing = result.is_err();

            if let Err(error @ CallError::AttemptEnded(_)) = result {
                output::print_note(&format!("stopping the command: {error}"));
                break;
            }
        }

        stop_token.cancel();
        pending().await
    }

    /// Returns `Ok` once the ResourceManager has stored the application's final state.
    pub async fn unregister(
        &mut self,
        final_status: pb::FinalStatus,
        diagnostics: String,
    ) -> Result<(), CallError> {
        let request = pb::FinishApplicationMasterRequest {
            diagnostics: Some(diagnostics),
            tracking_url: Some(String::new()),
            final_status: Some(final_status.into()),
        };
        retry_call(async || self.send_result(&request).await).await
    }

    /// Returns the `response_id` of the next heartbeat.
    async fn ensure_registered(&mut self) -> Result<i32, CallError> {
        if let Some(response_id) = self.response_id {
            return Ok(response_id);
        }

        let request = pb::RegisterApplicationMasterRequest {
            host: Some(String::new()),
            rpc_port: Some(-1),
            tracking_url: Some(String::new()),
        };
        match self
            .client
            .call("registerApplicationMaster", &request)
            .await
        {
            // `AlreadyRegistered` means that the response to an earlier call was lost.
            Ok(()) | Err(CallError::AlreadyRegistered) => Ok(*self.response_id.insert(0)),
            Err(error) => Err(error),
        }
    }

    async fn send_heartbeat(&mut self) -> Result<(), CallError> {
        let request = pb::AllocateRequest {
            response_id: Some(self.ensure_registered().await?),
            progress: Some(0.0),
        };
        let result = self.client.call("allocate", &request).await;
        let response: pb::AllocateResponse =
            result.inspect_err(|error| self.handle_error(error))?;

        self.response_id = Some(response.response_id());
        if let Some(token) = response.am_rm_token {
            self.client.replace_token(token);
        }
        Ok(())
    }

    async fn send_result(
        &mut self,
        request: &pb::FinishApplicationMasterRequest,
    ) -> Result<(), CallError> {
        self.ensure_registered().await?;
        let result = self.client.call("finishApplicationMaster", request).await;
        let response: pb::FinishApplicationMasterResponse =
            result.inspect_err(|error| self.handle_error(error))?;

        if !response.is_unregistered() {
            let cause = "the ResourceManager has not stored the result";
            return Err(CallError::Transient(cause.to_owned()));
        }
        Ok(())
    }

    fn handle_error(&mut self, error: &CallError) {
        if matches!(error, CallError::NotRegistered) {
            self.response_id = None;
        }
    }
}

/// Repeats `call` until it succeeds, the attempt has ended, or `RETRY_TIMEOUT` has elapsed.
async fn retry_call(mut call: impl AsyncFnMut() -> Result<(), CallError>) -> Result<(), CallError> {
    let deadline = Instant::now() + RETRY_TIMEOUT;
    let mut delay = INITIAL_RETRY_DELAY;
    loop {
        let result = call().await;
        if matches!(result, Ok(()) | Err(CallError::AttemptEnded(_))) || Instant::now() > deadline {
            return result;
        }

        sleep(delay).await;
        delay = HEARTBEAT_INTERVAL.min(delay * 2);
    }
}
