//! The gRPC client of the commands. It fails over between replicas, and retries the calls that are safe to retry.

mod error;
mod retry;
mod rpcs;

use std::{
    cell::{Cell, RefCell},
    time::{Duration, Instant},
};

use anyhow::bail;
pub use error::{CallError, has_omitted_violations, is_rejected_with, is_transient};
use error::{is_load_shed, is_tls_error, is_transport_error};
use http::uri::PathAndQuery;
use retry::RetryPolicy;
use rpcs::Rpc;
pub use rpcs::{MAX_BATCH_ITEMS, MAX_PAGE_SIZE, PaginatedRpc};
use tonic::{
    Request, Response, Status, Streaming,
    client::Grpc,
    transport::{Channel, Endpoint},
};
use tonic_prost::ProstCodec;

use super::{connection::ConnectionArgs, output};

const MAX_RESPONSE_BYTES: usize = 256 << 20;

/// Generates a random `request_id`.
pub fn generate_request_id() -> String {
    format!("{:032x}", rand::random::<u128>())
}

/// The result of one attempt on one replica, unless it failed permanently.
enum Attempt<T> {
    Succeeded(T),
    Failed { delivery: Delivery, message: String },
}

/// The delivery status of a failed attempt's request.
#[derive(Clone, Copy, PartialEq)]
enum Delivery {
    /// No connection was established.
    NotSent,
    /// The gateway rejected the request because of its load, and did not apply it.
    LoadShed,
    /// The request may have been applied.
    Indeterminate,
}

pub struct Client {
    pub connection: ConnectionArgs,
    /// One for each replica. Never empty.
    endpoints: Vec<Endpoint>,
    /// The endpoint of `channel`, or the one to connect to next.
    endpoint_index: Cell<usize>,
    channel: RefCell<Option<Channel>>,
    /// Whether any gateway has responded to this client, with a message or an error status.
    has_received_response: Cell<bool>,
}

impl Client {
    /// Validates the flags in `connection`. The client connects on its first call.
    pub fn new(connection: ConnectionArgs) -> anyhow::Result<Self> {
        let endpoints = connection.build_endpoints()?;

        Ok(Self {
            connection,
            endpoints,
            endpoint_index: Cell::new(0),
            channel: RefCell::default(),
            has_received_response: Cell::new(false),
        })
    }

    /// Makes a call for an interactive command. A request that may have been applied is retried only if its RPC is
    /// idempotent.
    pub async fn call<R: Rpc>(&self, request: &R) -> anyhow::Result<R::Response> {
        self.call_unary(request, RetryPolicy::Interactive).await
    }

    /// Retries a call until a gateway responds or `timeout` has elapsed. The caller guarantees that `request` is safe
    /// to repeat.
    pub async fn call_with_retry<R: Rpc>(
        &self,
        request: &R,
        timeout: Duration,
    ) -> anyhow::Result<R::Response> {
        self.call_unary(request, RetryPolicy::UntilTimeout(timeout))
            .await
    }

    /// Fetches every page of a list, and concatenates them into one response.
    pub async fn list_all_pages<R: PaginatedRpc>(&self, request: R) -> anyhow::Result<R::Response> {
        let request = request.with_max_page_size();
        let mut response = self.call(&request).await?;

        while let Some(next_request) = request.build_next_request(&response) {
            let page = self.call(&next_request).await?;
            R::append_page(&mut response, page);
        }
        Ok(response)
    }

    /// Opens a response stream. Once a gateway has responded to any call, it retries with no timeout.
    pub async fn open_stream<R: Rpc>(&self, request: &R) -> anyhow::Result<Streaming<R::Response>> {
        let policy = if self.has_received_response.get() {
            RetryPolicy::UntilTimeout(Duration::MAX)
        } else {
            RetryPolicy::Interactive
        };

        self.send_with_failover(request, policy, async |mut grpc, request, path| {
            grpc.server_streaming(request, path, ProstCodec::default())
                .await
        })
        .await
    }

    async fn call_unary<R: Rpc>(
        &self,
        request: &R,
        policy: RetryPolicy,
    ) -> anyhow::Result<R::Response> {
        self.send_with_failover(request, policy, async |mut grpc, request, path| {
            grpc.unary(request, path, ProstCodec::default()).await
        })
        .await
    }

    /// Sends `message` to each replica in round-robin order, with a delay between rounds, for as long as `policy`
    /// allows. A round that has started is completed even after the timeout.
    async fn send_with_failover<R: Rpc, T>(
        &self,
        message: &R,
        policy: RetryPolicy,
        send: impl AsyncFn(Grpc<Channel>, Request<R>, PathAndQuery) -> Result<Response<T>, Status>,
    ) -> anyhow::Result<T> {
        let method = rpcs::find_method::<R>()?;
        let can_repeat = method.is_idempotent || matches!(policy, RetryPolicy::UntilTimeout(_));
        let start_time = Instant::now();
        let mut backoff = retry::build_backoff();
        let mut was_sent = false;
        let mut attempt_count = 0_usize;

        loop {
            let request = self.build_request(message)?;
            let attempt = self
                .send_once(async |grpc| send(grpc, request, method.get_path()).await)
                .await?;
            let (delivery, error_message) = match attempt {
                Attempt::Succeeded(response) => return Ok(response),
                Attempt::Failed { delivery, message } => (delivery, message),
            };

            self.select_next_endpoint();
            attempt_count += 1;
            was_sent |= delivery != Delivery::NotSent;

            if delivery == Delivery::Indeterminate && !can_repeat {
                bail!(CallError::Indeterminate(format!(
                    "{error_message}\nThe change may have been applied: check before you retry."
                )));
            }

            let is_round_complete = attempt_count.is_multiple_of(self.endpoints.len());
            if !is_round_complete {
                continue;
            }

            if !self.can_start_round(policy, start_time.elapsed()) {
                if was_sent {
                    bail!(CallError::Indeterminate(error_message));
                }
                bail!(CallError::Unreachable(error_message));
            }

            let is_first_round = attempt_count == self.endpoints.len();
            if is_first_round {
                output::print_note(&format!("{error_message}; trying again"));
            }
            if let Some(delay) = backoff.next() {
                tokio::time::sleep(delay).await;
            }
        }
    }

    fn can_start_round(&self, policy: RetryPolicy, elapsed: Duration) -> bool {
        match policy {
            RetryPolicy::Interactive => {
                self.has_received_response.get() && elapsed < self.connection.timeout
            }
            RetryPolicy::UntilTimeout(timeout) => elapsed < timeout,
        }
    }

    fn build_request<R: Rpc>(&self, message: &R) -> anyhow::Result<Request<R>> {
        let mut request = Request::new(message.clone());
        if let Some(header) = self.connection.build_authorization_header()? {
            request.metadata_mut().insert("authorization", header);
        }
        Ok(request)
    }

    /// Makes one attempt on the current endpoint. Returns `Err` for a failure that a retry cannot fix.
    async fn send_once<T>(
        &self,
        send: impl AsyncFnOnce(Grpc<Channel>) -> Result<Response<T>, Status>,
    ) -> anyhow::Result<Attempt<T>> {
        let uri = self.endpoints[self.endpoint_index.get()].uri();
        let address = uri.authority().map_or("", |authority| authority.as_str());

        let grpc = match self.connect_channel().await {
            Ok(grpc) => grpc,
            Err(error) if is_tls_error(&error) => bail!(
                "TLS handshake with {address} failed: {}\nCheck --server and --ca-file.",
                error.root_cause()
            ),
            Err(error) => {
                return Ok(Attempt::Failed {
                    delivery: Delivery::NotSent,
                    message: format!("cannot reach {address}: {}", error.root_cause()),
                });
            }
        };

        let timeout = self.connection.timeout;
        let Ok(result) = tokio::time::timeout(timeout, send(grpc)).await else {
            let timeout = humantime::format_duration(timeout);
            return Ok(Attempt::Failed {
                delivery: Delivery::Indeterminate,
                message: format!("{address} did not respond within {timeout}"),
            });
        };

        let result = match result {
            Err(status) if is_transport_error(&status) => {
                // A gateway with TLS closes the connection of a plaintext client.
                let is_plaintext = uri.scheme_str() == Some("http");
                let hint = if is_plaintext && !self.has_received_response.get() {
                    " (it may require https://)"
                } else {
                    ""
                };
                let error = anyhow::Error::new(status);
                let cause = error.root_cause();
                return Ok(Attempt::Failed {
                    delivery: Delivery::Indeterminate,
                    message: format!("lost the connection to {address}{hint}: {cause}"),
                });
            }
            result => result,
        };
        self.has_received_response.set(true);

        let status = match result {
            Ok(response) => return Ok(Attempt::Succeeded(response.into_inner())),
            Err(status) => status,
        };
        let delivery = if is_load_shed(&status) {
            Delivery::LoadShed
        } else if is_transient(&status) {
            Delivery::Indeterminate
        } else {
            bail!(CallError::Rejected(status.into()));
        };
        Ok(Attempt::Failed {
            delivery,
            message: format!("{address} is unavailable: {}", status.message()),
        })
    }

    /// Reuses the open channel, or connects to the current endpoint.
    async fn connect_channel(&self) -> anyhow::Result<Grpc<Channel>> {
        let open_channel = self.channel.borrow().clone();
        let channel = match open_channel {
            Some(channel) => channel,
            None => self.endpoints[self.endpoint_index.get()].connect().await?,
        };
        self.channel.replace(Some(channel.clone()));

        let mut grpc = Grpc::new(channel).max_decoding_message_size(MAX_RESPONSE_BYTES);
        grpc.ready().await?;
        Ok(grpc)
    }

    /// Drops the channel, so that the next attempt connects to the next replica.
    fn select_next_endpoint(&self) {
        self.channel.take();

        let next_index = (self.endpoint_index.get() + 1) % self.endpoints.len();
        self.endpoint_index.set(next_index);
    }
}
