//! Requests to a ResourceManager that is known to be active.
//!
//! A ResourceManager that is starting responds as if it had no applications, and exits if it is
//! sent one that it is about to recover. Every request therefore uses an [`ActiveConnection`]: a
//! connection on which `/info` has returned `ACTIVE`.

use std::time::{Duration, Instant};

use http::{Method, StatusCode};
use serde::de::DeserializeOwned;
use url::Url;

use super::{
    application::{Application, ApplicationListResponse, ApplicationResponse},
    auth::Auth,
    knox::is_knox_url,
    release::Release,
    rest::{
        API_ROOT, UNUSED_APP_FIELDS, build_error, build_method_error, build_request,
        get_error_text, is_method_forbidden, parse_response, truncate_response_text,
    },
    rest_types::{ClusterMetrics, ErrorResponse, InfoResponse, MetricsResponse},
    user::check_hadoop_user,
};
use crate::clusters::{
    http::{Connection, Request, Response, is_gateway_auth_error},
    runtime::{DriverError, DriverResult, ErrorKind},
};

/// Below a server's idle timeout, with a safety margin.
const MAX_IDLE_TIME: Duration = Duration::from_secs(4);

pub struct ActiveConnection {
    connection: Connection,
    auth: Auth,
    /// Hadoop's cluster timestamp, which changes with each restart and failover.
    cluster_timestamp: Option<i64>,
    release: Release,
    /// When the last request completed. `None` during a request, and after one that failed.
    idle_since: Option<Instant>,
}

impl ActiveConnection {
    /// Fails unless the ResourceManager is active and has `expected_timestamp`, if that is given.
    pub async fn from_connection(
        connection: Connection,
        auth: Auth,
        expected_timestamp: Option<i64>,
    ) -> DriverResult<Self> {
        let mut active_connection = Self {
            connection,
            auth,
            cluster_timestamp: expected_timestamp,
            release: Release::LATEST,
            idle_since: None,
        };
        active_connection.verify_active().await?;
        Ok(active_connection)
    }

    pub fn base_url(&self) -> &Url {
        self.connection.base_url()
    }

    pub fn cluster_timestamp(&self) -> i64 {
        self.cluster_timestamp.unwrap_or_default()
    }

    pub fn release(&self) -> Release {
        self.release
    }

    /// Whether the last request failed, or was cancelled before its response.
    pub fn has_failed(&self) -> bool {
        self.idle_since.is_none()
    }

    /// Whether another request is likely to reach the server.
    pub fn is_reusable(&self) -> bool {
        !self.connection.is_closed()
            && self
                .idle_since
                .is_some_and(|since| since.elapsed() < MAX_IDLE_TIME)
    }

    /// Sends `request` as `user`, or else as the gateway.
    ///
    /// A redirect is never followed: the next poll finds the active ResourceManager among the
    /// configured URLs.
    pub async fn send_request(
        &mut self,
        mut request: Request,
        user: Option<&str>,
    ) -> DriverResult<Response> {
        if let Some(Err(error)) = user.map(check_hadoop_user) {
            return Err(DriverError::new(ErrorKind::NotSent, error.to_string()));
        }

        if is_knox_url(self.base_url()) {
            request = request.without_path_prefix(API_ROOT);
        }

        self.idle_since = None;
        let response = self
            .auth
            .send_request(&mut self.connection, request, user)
            .await?;

        if response.status.is_redirection() {
            let message = match response.status {
                StatusCode::TEMPORARY_REDIRECT => format!("{} is on standby", self.base_url()),
                status => format!(
                    "{} returned {status}, and redirects are not followed",
                    self.base_url()
                ),
            };
            return Err(DriverError::new(ErrorKind::NotSent, message));
        }

        self.idle_since = Some(Instant::now());
        Ok(response)
    }

    /// Sends `request` as the gateway, and parses the response.
    pub async fn get_json<T: DeserializeOwned + Send + 'static>(
        &mut self,
        request: Request,
    ) -> DriverResult<T> {
        let response = self.send_request(request, None).await?;
        parse_response(response).await
    }

    /// Like [`Self::get_json`], but returns `None` for a permanent 4xx, as from a proxy that does not serve the path.
    pub async fn get_optional_json<T: DeserializeOwned + Send + 'static>(
        &mut self,
        request: Request,
    ) -> DriverResult<Option<T>> {
        let response = self.send_request(request, None).await?;
        let may_be_transient = matches!(
            response.status,
            StatusCode::UNAUTHORIZED | StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS
        );
        if response.status.is_client_error() && !may_be_transient {
            return Ok(None);
        }
        parse_response(response).await.map(Some)
    }

    /// Fails unless the ResourceManager is active, and has been since the previous call.
    pub async fn verify_active(&mut self) -> DriverResult<()> {
        let response: InfoResponse = self.get_json(build_request(Method::GET, &["info"])).await?;
        let info = response.cluster_info;

        let failure = if info.ha_state != "ACTIVE" {
            format!("is {}", truncate_response_text(&info.ha_state))
        } else if self
            .cluster_timestamp
            .is_some_and(|timestamp| timestamp != info.cluster_timestamp)
        {
            "has restarted".to_owned()
        } else {
            self.cluster_timestamp = Some(info.cluster_timestamp);
            self.release = Release::parse_version(&info.version).unwrap_or(Release::LATEST);
            return Ok(());
        };

        self.idle_since = None;
        Err(DriverError::new(
            ErrorKind::Indeterminate,
            format!("{} {failure}", self.base_url()),
        ))
    }

    pub async fn list_applications(&mut self, request: Request) -> DriverResult<Vec<Application>> {
        let response: ApplicationListResponse = self.get_json(request).await?;
        Ok(response.into_applications())
    }

    /// Lists applications as `user`, who may always read their own. Returns `None` if the gateway may
    /// not impersonate `user`.
    pub async fn list_applications_as(
        &mut self,
        request: Request,
        user: &str,
    ) -> DriverResult<Option<Vec<Application>>> {
        if check_hadoop_user(user).is_err() {
            return Ok(None);
        }

        let response = self.send_request(request, Some(user)).await?;
        if matches!(
            response.status,
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN
        ) {
            return Ok(None);
        }
        let list: ApplicationListResponse = parse_response(response).await?;
        Ok(Some(list.into_applications()))
    }

    /// Returns `None` only if the 404 is from the ResourceManager itself, and it is still active.
    pub async fn find_application(
        &mut self,
        application_id: &str,
    ) -> DriverResult<Option<Application>> {
        let request = build_request(Method::GET, &["apps", application_id])
            .with_query("deSelects", UNUSED_APP_FIELDS);
        let response = self.send_request(request, None).await?;

        if response.status == StatusCode::NOT_FOUND
            && response.parse_json::<ErrorResponse>().is_ok()
        {
            self.verify_active().await?;
            return Ok(None);
        }
        let body: ApplicationResponse = parse_response(response).await?;
        Ok(Some(body.app))
    }

    /// Sends one submission as `user`, or else as the gateway.
    ///
    /// On success its application id is in use, but possibly not yet persisted. The kind of an
    /// error states whether this request can have had an effect.
    pub async fn submit_application(
        &mut self,
        body: String,
        user: Option<&str>,
    ) -> DriverResult<()> {
        if let Some(Err(error)) = user.map(check_hadoop_user) {
            return Err(DriverError::new(ErrorKind::Rejected, error.to_string()));
        }

        let request = build_request(Method::POST, &["apps"]).with_json_body(body);
        let response = self.send_request(request, user).await?;
        if response.status == StatusCode::ACCEPTED {
            return Ok(());
        }

        if is_method_forbidden(response.status) {
            return Err(build_method_error(
                ErrorKind::Unauthorized,
                &Method::POST,
                &response,
            ));
        }

        let error_text = get_error_text(&response);
        let kind = match response.status {
            StatusCode::BAD_REQUEST if error_text.contains("is already present") => return Ok(()),
            status if is_gateway_auth_error(status, &error_text, user.unwrap_or_default()) => {
                ErrorKind::Unauthorized
            }
            StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN | StatusCode::PAYLOAD_TOO_LARGE => {
                ErrorKind::Rejected
            }
            _ => ErrorKind::Indeterminate,
        };
        Err(build_error(kind, &response))
    }

    /// Requests, as its owner, that `app` be killed. Any error response is `ErrorKind::Rejected`.
    pub async fn kill_application(&mut self, app: &Application, reason: &str) -> DriverResult<()> {
        let body = serde_json::json!({ "state": "KILLED", "diagnostics": reason }).to_string();
        let request = build_request(Method::PUT, &["apps", &app.id, "state"]).with_json_body(body);

        let response = self.send_request(request, Some(&app.user)).await?;
        if !response.status.is_success() {
            // The ResourceManager itself responds with 404 if it has evicted the application.
            let error = if is_method_forbidden(response.status)
                && response.status != StatusCode::NOT_FOUND
            {
                build_method_error(ErrorKind::Rejected, &Method::PUT, &response)
            } else {
                build_error(ErrorKind::Rejected, &response)
            };
            return Err(error.with_context(&format!("cannot kill {}", app.id)));
        }
        Ok(())
    }

    /// Returns the cluster's metrics, or `None` if a proxy does not serve them.
    pub async fn get_metrics(&mut self) -> DriverResult<Option<ClusterMetrics>> {
        let request = build_request(Method::GET, &["metrics"]);
        let response: Option<MetricsResponse> = self.get_optional_json(request).await?;
        Ok(response.map(|response| response.cluster_metrics))
    }
}
