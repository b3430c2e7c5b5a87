//! Lists a collection and then watches it, and tracks whether the result is current.
//!
//! `kube::runtime::watcher` does not report when a watch is established or has stalled, so its
//! consumer cannot detect that its data is stale. Here the server ends each watch request after
//! [`WATCH_TIMEOUT`], and a request that does not end is a failure.

use std::{io, sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt};
use http::{Method, StatusCode};
use http_body_util::BodyExt;
use kube::core::Status;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};
use url::form_urlencoded;

use super::pod_object::deserialize_nullable;
use crate::clusters::{
    kubernetes::client::{ApiClient, ApiError, ApiRequest},
    runtime::{Backoff, DriverError, DriverResult, ErrorKind},
};

const PAGE_SIZE: &str = "500";
const WATCH_TIMEOUT: Duration = Duration::from_secs(10);
/// The minimum by which the client's timeout of a watch exceeds the server's.
const MIN_TIMEOUT_MARGIN: Duration = Duration::from_secs(5);
/// A watch from a version that the server has not reached, as after a restore of etcd, never fails, so an
/// idle watch is replaced by a list.
const MAX_IDLE_TIME: Duration = Duration::from_mins(5);
const MAX_LIST_WAIT: Duration = Duration::from_secs(30);
const MIN_RETRY_DELAY: Duration = Duration::from_millis(200);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(5);
const MAX_EVENT_BYTES: usize = 16 << 20;

/// Receives the objects of one collection.
pub trait WatchHandler: Sync {
    type Object: DeserializeOwned + Send;

    /// Every object that exists is then passed to `apply_object`. A failed list is not finished.
    fn begin_list(&self);

    /// The objects that have not been applied since `begin_list` have been deleted.
    fn finish_list(&self);

    fn apply_object(&self, object: Self::Object);

    fn delete_object(&self, object: Self::Object);
}

/// One page of a list.
#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
pub struct ObjectList<T> {
    metadata: VersionMetadata,
    #[serde(deserialize_with = "deserialize_nullable")]
    pub items: Vec<T>,
}

#[derive(Deserialize)]
struct VersionedObject {
    metadata: VersionMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VersionMetadata {
    resource_version: String,
    #[serde(rename = "continue")]
    continue_token: String,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    event_type: EventType,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

enum WatchState {
    Listing,
    Synchronized,
    /// It remains in this state until a watch is open again.
    Failed(DriverError),
}

/// The reason for listing the collection again.
enum Interruption {
    /// The resource version is no longer usable, which is not an error.
    Expired,
    Failed(DriverError),
}

pub struct Watch {
    client: Arc<ApiClient>,
    path: String,
    label_selector: Option<String>,
    client_timeout: Duration,
    state: watch::Sender<WatchState>,
}

impl Watch {
    /// `path` is that of a collection, such as `/api/v1/pods`.
    pub fn new(
        client: Arc<ApiClient>,
        path: String,
        label_selector: Option<String>,
        request_timeout: Duration,
    ) -> Self {
        Self {
            client,
            path,
            label_selector,
            client_timeout: WATCH_TIMEOUT + request_timeout.max(MIN_TIMEOUT_MARGIN),
            state: watch::Sender::new(WatchState::Listing),
        }
    }

    /// Passes the objects and their changes to `handler`. It never returns.
    pub async fn run(&self, handler: &impl WatchHandler) {
        let mut backoff = Backoff::new(MIN_RETRY_DELAY, MAX_RETRY_DELAY);
        loop {
            let started_at = Instant::now();
            let interruption = self.list_and_watch(handler).await;
            if started_at.elapsed() > WATCH_TIMEOUT {
                backoff.reset();
            }

            let mut delay = backoff.next_delay();
            let state = match interruption {
                Interruption::Expired => WatchState::Listing,
                Interruption::Failed(error) => {
                    delay = delay.max(error.retry_delay());
                    WatchState::Failed(error.with_context(&format!("cannot watch {}", self.path)))
                }
            };
            self.state.send_replace(state);
            sleep(delay).await;
        }
    }

    /// Like [`Self::check_synchronized`], but first waits for a list that is in progress.
    pub async fn wait_until_synchronized(&self) -> DriverResult<()> {
        let mut receiver = self.state.subscribe();
        let list_end = async {
            let _ = receiver
                .wait_for(|state| !matches!(state, WatchState::Listing))
                .await;
        };
        // After a timeout the state is still `Listing`, which is an error.
        let _ = timeout(MAX_LIST_WAIT, list_end).await;
        self.check_synchronized()
    }

    /// Fails unless the handler has every object, and a watch for their changes is open.
    pub fn check_synchronized(&self) -> DriverResult<()> {
        match &*self.state.borrow() {
            WatchState::Synchronized => Ok(()),
            WatchState::Failed(error) => Err(error.clone()),
            WatchState::Listing => {
                let message = format!("the list of {} is not complete yet", self.path);
                Err(DriverError::new(ErrorKind::NotSent, message))
            }
        }
    }

    async fn list_and_watch(&self, handler: &impl WatchHandler) -> Interruption {
        let mut version = match self.list_objects(handler).await {
            Ok(version) => version,
            Err(interruption) => return interruption,
        };

        let mut version_changed_at = Instant::now();
        while version_changed_at.elapsed() < MAX_IDLE_TIME {
            let started_at = Instant::now();
            match timeout(self.client_timeout, self.watch_objects(handler, &version)).await {
                Ok(Ok(new_version)) if new_version == version => {}
                Ok(Ok(new_version)) => {
                    (version, version_changed_at) = (new_version, Instant::now());
                }
                Ok(Err(interruption)) => return interruption,
                Err(_) => {
                    let duration = humantime::format_duration(self.client_timeout);
                    return build_failure(format!(
                        "the API server did not end the watch within {duration}"
                    ))
                    .into();
                }
            }
            sleep_until(started_at + MIN_RETRY_DELAY).await;
        }
        Interruption::Expired
    }

    /// Holds one page in memory at a time. Returns the resource version of the list.
    async fn list_objects<H: WatchHandler>(&self, handler: &H) -> Result<String, Interruption> {
        handler.begin_list();
        let mut continue_token = String::new();
        loop {
            let request =
                self.build_request(&[("limit", PAGE_SIZE), ("continue", &continue_token)]);
            let page: ObjectList<H::Object> = self.client.send_request(request).await?;
            for object in page.items {
                handler.apply_object(object);
            }

            continue_token = page.metadata.continue_token;
            if continue_token.is_empty() {
                handler.finish_list();
                return Ok(page.metadata.resource_version);
            }
        }
    }

    /// Makes one watch request. Returns the resource version from which the next one resumes.
    async fn watch_objects(
        &self,
        handler: &impl WatchHandler,
        start_version: &str,
    ) -> Result<String, Interruption> {
        let request = self.build_request(&[
            ("watch", "true"),
            ("resourceVersion", start_version),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &WATCH_TIMEOUT.as_secs().to_string()),
        ]);
        let body = self.client.open_response(request).await?;
        self.state.send_replace(WatchState::Synchronized);

        let reader = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
        let mut lines = FramedRead::new(reader, LinesCodec::new_with_max_length(MAX_EVENT_BYTES));
        let mut version = start_version.to_owned();
        while let Some(line) = lines.next().await {
            let line =
                line.map_err(|error| build_failure(format!("cannot read an event: {error}")))?;
            version = apply_event(handler, &line)?;
        }
        Ok(version)
    }

    /// Omits the `parameters` whose value is empty.
    fn build_request(&self, parameters: &[(&str, &str)]) -> ApiRequest {
        let selector = (
            "labelSelector",
            self.label_selector.as_deref().unwrap_or_default(),
        );
        let pairs = parameters.iter().copied().chain([selector]);
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(pairs.filter(|(_, value)| !value.is_empty()))
            .finish();
        ApiRequest::new(Method::GET, format!("{}?{query}", self.path))
    }
}

/// Returns the resource version of the event in `line`.
fn apply_event(handler: &impl WatchHandler, line: &str) -> Result<String, Interruption> {
    let event: Event = parse_json(line)?;
    let object_json = event.object.get();

    match event.event_type {
        EventType::Added | EventType::Modified => handler.apply_object(parse_json(object_json)?),
        EventType::Deleted => handler.delete_object(parse_json(object_json)?),
        EventType::Bookmark => {}
        EventType::Error => {
            let status: Status = parse_json(object_json)?;
            let error = build_failure(format!(
                "the API server ended the watch with {}",
                status.code
            ));
            return Err(ApiError {
                status_code: StatusCode::from_u16(status.code).ok(),
                ..error.with_diagnostics(&status.message).into()
            }
            .into());
        }
    }

    let object: VersionedObject = parse_json(object_json)?;
    Ok(object.metadata.resource_version)
}

/// The error omits the parser's message, which may quote a pod's secrets.
fn parse_json<'a, T: Deserialize<'a>>(json: &'a str) -> DriverResult<T> {
    serde_json::from_str(json).map_err(|error| {
        build_failure(format!(
            "an event is not the expected JSON at column {}",
            error.column()
        ))
    })
}

fn build_failure(message: String) -> DriverError {
    DriverError::new(ErrorKind::Indeterminate, message)
}

impl From<DriverError> for Interruption {
    fn from(error: DriverError) -> Self {
        Self::Failed(error)
    }
}

impl From<ApiError> for Interruption {
    fn from(failure: ApiError) -> Self {
        match failure.status_code {
            Some(StatusCode::GONE) => Self::Expired,
            // The server's text names the cause, such as a missing permission.
            Some(_) => Self::Failed(failure.error.with_public_cause()),
            None => Self::Failed(failure.error),
        }
    }
}
