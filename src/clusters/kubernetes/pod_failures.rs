//! Reads the errors with which the Job controller fails to create a Job's pods.
//!
//! The API server accepts a Job whose pods a quota or an admission rule rejects. Only `FailedCreate`
//! events show that, so they are listed for each namespace in which a Job awaits a pod.

use std::{
    collections::{BTreeSet, HashMap},
    time::{Duration, Instant},
};

use http::Method;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::sleep;
use url::form_urlencoded::byte_serialize;

use super::client::{ApiClient, ApiRequest};
use crate::clusters::runtime::{DriverResult, truncate_diagnostics};

const EVENT_QUERY: &str =
    "fieldSelector=reason%3DFailedCreate%2CinvolvedObject.kind%3DJob&limit=500";
const MAX_PAGES: usize = 40;
/// The delay after listing all namespaces, as a multiple of the time spent. The API server has no cache of events.
const DELAY_FACTOR: u32 = 9;

#[derive(Default)]
pub struct PodCreateFailures {
    requested_namespaces: Mutex<BTreeSet<String>>,
    /// The message of the latest event, by namespace and by the Job's UID.
    messages: Mutex<HashMap<String, HashMap<String, String>>>,
    /// The namespaces in which the latest list was rejected.
    forbidden_namespaces: Mutex<BTreeSet<String>>,
}

impl PodCreateFailures {
    pub fn find_message(&self, namespace: &str, job_uid: &str) -> Option<String> {
        self.messages.lock().get(namespace)?.get(job_uid).cloned()
    }

    pub fn is_forbidden(&self, namespace: &str) -> bool {
        self.forbidden_namespaces.lock().contains(namespace)
    }

    /// Sets the namespaces whose events are listed, and drops the messages of the others.
    pub fn set_namespaces(&self, namespaces: BTreeSet<String>) {
        self.messages
            .lock()
            .retain(|namespace, _| namespaces.contains(namespace));
        *self.requested_namespaces.lock() = namespaces;
    }

    /// Never returns.
    pub async fn run_list_loop(&self, client: &ApiClient, min_delay: Duration) {
        loop {
            let started_at = Instant::now();
            let namespaces = self.requested_namespaces.lock().clone();

            for namespace in namespaces {
                match list_messages(client, &namespace).await {
                    Ok(messages) => {
                        self.forbidden_namespaces.lock().remove(&namespace);
                        self.messages.lock().insert(namespace, messages);
                    }
                    Err(error) if error.is_rejection() => {
                        let is_new = self.forbidden_namespaces.lock().insert(namespace.clone());
                        if is_new {
                            tracing::warn!(namespace, %error, "cannot list events, which report the cause when a Job has no pod");
                        }
                    }
                    Err(_) => {}
                }
            }
            sleep(min_delay.max(started_at.elapsed() * DELAY_FACTOR)).await;
        }
    }
}

/// The events of one Job are listed in the order of their creation.
async fn list_messages(
    client: &ApiClient,
    namespace: &str,
) -> DriverResult<HashMap<String, String>> {
    let mut messages = HashMap::new();
    let mut page_token = String::new();

    for _ in 0..MAX_PAGES {
        let path =
            format!("/api/v1/namespaces/{namespace}/events?{EVENT_QUERY}&continue={page_token}");
        let page: EventList = client
            .send_request(ApiRequest::new(Method::GET, path))
            .await?;
        for event in page.items {
            let message = truncate_diagnostics(&event.message);
            messages.insert(event.involved_object.uid, message);
        }

        page_token = byte_serialize(page.metadata.page_token.as_bytes()).collect();
        if page_token.is_empty() {
            break;
        }
    }
    Ok(messages)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct EventList {
    metadata: ListMetadata,
    items: Vec<Event>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ListMetadata {
    #[serde(rename = "continue")]
    page_token: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    involved_object: ObjectReference,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ObjectReference {
    uid: String,
}
