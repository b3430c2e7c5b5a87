//! Sends single requests to the API server, each once and within the request timeout.

use std::time::Duration;

use http::{Method, Response, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use kube::{client::Body, core::Status};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::{sync::Semaphore, time::timeout};

use super::transport::{create_kube_client, to_driver_error};
use crate::clusters::{
    runtime::{DriverError, DriverResult, ErrorKind},
    settings::ClusterSettings,
};

/// The client uses HTTP/1.1, so this is also the number of its connections, apart from watches.
const MAX_CONCURRENT_REQUESTS: usize = 32;
const MAX_RESPONSE_BYTES: usize = 64 << 20;

pub struct ApiRequest {
    method: Method,
    path_and_query: String,
    body: Vec<u8>,
}

impl ApiRequest {
    pub fn new(method: Method, path_and_query: impl Into<String>) -> Self {
        Self {
            method,
            path_and_query: path_and_query.into(),
            body: Vec::new(),
        }
    }

    /// The body of a `PATCH` is a JSON patch.
    pub fn with_json_body(self, body: &Value) -> Self {
        Self {
            body: body.to_string().into_bytes(),
            ..self
        }
    }
}

/// A failed request. The API server's text is in the diagnostics of `error`.
#[derive(Debug)]
pub struct ApiError {
    pub error: DriverError,
    /// `None` if there was no complete response.
    pub status_code: Option<StatusCode>,
    /// The API server itself reported that the object does not exist. A 404 for an unknown path, as
    /// from a proxy or a server that is starting, names no object.
    pub is_object_missing: bool,
}

impl From<DriverError> for ApiError {
    fn from(error: DriverError) -> Self {
        Self {
            error,
            status_code: None,
            is_object_missing: false,
        }
    }
}

impl From<ApiError> for DriverError {
    fn from(api_error: ApiError) -> Self {
        api_error.error
    }
}

pub struct ApiClient {
    kube_client: kube::Client,
    request_timeout: Duration,
    request_permits: Semaphore,
}

impl ApiClient {
    /// Must be called inside a runtime. It reads no file and sends no request.
    pub fn new(settings: &ClusterSettings) -> Self {
        let kubeconfig = settings.kubernetes.kubeconfig.clone();
        Self {
            kube_client: create_kube_client(kubeconfig, settings.request_timeout),
            request_timeout: settings.request_timeout,
            request_permits: Semaphore::new(MAX_CONCURRENT_REQUESTS),
        }
    }

    /// Sends `request` when a connection is available, and parses the response.
    pub async fn send_request<T: DeserializeOwned>(
        &self,
        request: ApiRequest,
    ) -> Result<T, ApiError> {
        let _permit = self.request_permits.acquire().await;
        self.send_immediately(request).await
    }

    /// Fails unless the API server responds. A watch cannot detect that, because it may be idle.
    pub async fn check_reachable(&self) -> DriverResult<()> {
        let request = ApiRequest::new(Method::GET, "/version");
        match self.send_immediately::<IgnoredAny>(request).await {
            Ok(_) => Ok(()),
            Err(failure) => Err(failure.error.with_public_cause()),
        }
    }

    /// Deletes the object at `path` and its dependents, unless it is absent or has another UID.
    pub async fn delete_object(&self, path: &str, uid: &str) -> DriverResult<()> {
        match self
            .delete_with_preconditions(path, json!({ "uid": uid }))
            .await
        {
            Err(failure)
                if !failure.is_object_missing
                    && failure.status_code != Some(StatusCode::CONFLICT) =>
            {
                Err(failure.error)
            }
            _ => Ok(()),
        }
    }

    /// Deletes the object at `path` and its dependents. Fails with 409 unless `preconditions` hold.
    pub async fn delete_with_preconditions(
        &self,
        path: &str,
        preconditions: Value,
    ) -> Result<(), ApiError> {
        let options = json!({ "preconditions": preconditions, "propagationPolicy": "Background" });
        let request = ApiRequest::new(Method::DELETE, path).with_json_body(&options);
        self.send_request::<IgnoredAny>(request).await?;
        Ok(())
    }

    /// Sends `request` with no timeout, and returns the body of a successful response.
    pub async fn open_response(&self, request: ApiRequest) -> Result<Body, ApiError> {
        let content_type = match request.method {
            Method::PATCH => "application/json-patch+json",
            _ => "application/json",
        };
        let http_request = http::Request::builder()
            .method(request.method)
            .uri(request.path_and_query)
            .header(header::CONTENT_TYPE, content_type)
            .header(header::USER_AGENT, "schedgate")
            .body(Body::from(request.body))
            .map_err(|error| DriverError::new(ErrorKind::NotSent, error.to_string()))?;

        let send_result = self.kube_client.send(http_request).await;
        let response = send_result.map_err(to_driver_error)?;
        if !response.status().is_success() {
            return Err(read_error_response(response).await);
        }
        Ok(response.into_body())
    }

    async fn send_immediately<T: DeserializeOwned>(
        &self,
        request: ApiRequest,
    ) -> Result<T, ApiError> {
        let exchange = async {
            let body = read_body(self.open_response(request).await?).await?;
            serde_json::from_slice(&body).map_err(|error| {
                let message = "the API server's response is not the expected JSON";
                DriverError::new(ErrorKind::Indeterminate, message)
                    .with_diagnostics(&error.to_string())
                    .into()
            })
        };

        timeout(self.request_timeout, exchange).await.map_err(|_| {
            let duration = humantime::format_duration(self.request_timeout);
            let message = format!("the API server did not respond within {duration}");
            DriverError::new(ErrorKind::Indeterminate, message)
        })?
    }
}

/// Converts a response whose status is not a success.
async fn read_error_response(response: Response<Body>) -> ApiError {
    let (parts, body) = response.into_parts();
    let body = read_body(body).await.unwrap_or_default();
    // The body of a 429 is plain text.
    let status = serde_json::from_slice(&body)
        .unwrap_or_else(|_| Status::failure(&String::from_utf8_lossy(&body), ""));

    let kind = match parts.status {
        StatusCode::UNAUTHORIZED => ErrorKind::Unauthorized,
        StatusCode::TOO_MANY_REQUESTS => ErrorKind::NotSent,
        StatusCode::REQUEST_TIMEOUT => ErrorKind::Indeterminate,
        code if code.is_client_error() => ErrorKind::Rejected,
        _ => ErrorKind::Indeterminate,
    };
    let retry_after = parts.headers.get(header::RETRY_AFTER);
    let retry_seconds = retry_after.and_then(|value| value.to_str().ok()?.parse().ok());
    let names_object = status
        .details
        .is_some_and(|details| !details.name.is_empty());

    ApiError {
        error: DriverError::new(kind, format!("the API server returned {}", parts.status))
            .with_diagnostics(&status.message)
            .with_retry_delay(Duration::from_secs(retry_seconds.unwrap_or(0))),
        status_code: Some(parts.status),
        is_object_missing: parts.status == StatusCode::NOT_FOUND && names_object,
    }
}

async fn read_body(body: Body) -> DriverResult<bytes::Bytes> {
    match Limited::new(body, MAX_RESPONSE_BYTES).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) => {
            let message = format!("cannot read the API server's response: {error}");
            Err(DriverError::new(ErrorKind::Indeterminate, message))
        }
    }
}
