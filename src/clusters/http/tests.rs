//! Requests are sent only to configured URLs, and an error states whether one can have reached the server.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    http::{Method, StatusCode, Uri, header},
    response::IntoResponse,
};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket};

use super::{FailoverClient, Request};
use crate::clusters::{ClusterSettings, runtime::ErrorKind};

const LONG_TIMEOUT: Duration = Duration::from_secs(60);

struct FakeServer {
    url: String,
    request_log: Arc<Mutex<Vec<String>>>,
}

/// Starts a server that records each request. It redirects to `redirect_url`, if there is one.
async fn start_server(redirect_url: Option<String>) -> FakeServer {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = FakeServer {
        url: format!("http://{}", listener.local_addr().unwrap()),
        request_log: Arc::default(),
    };

    let request_log = server.request_log.clone();
    let handler = async move |method: Method, uri: Uri, body: String| {
        request_log.lock().push(format!("{method} {uri} {body}"));
        match redirect_url {
            Some(url) => (StatusCode::FOUND, [(header::LOCATION, url)]).into_response(),
            None => "done".into_response(),
        }
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(handler)).into_future());
    server
}

fn create_client(urls: &[&str], request_timeout: Duration) -> FailoverClient {
    let settings = ClusterSettings {
        urls: urls.iter().map(|url| (*url).to_owned()).collect(),
        request_timeout,
        ..ClusterSettings::default()
    };
    FailoverClient::new(&settings).unwrap()
}

#[tokio::test]
async fn send_request_follows_a_redirect_with_its_body_and_only_to_a_configured_url() {
    let leader = start_server(None).await;
    let standby = start_server(Some(format!("{}/any", leader.url))).await;
    let unrelated = start_server(None).await;
    let request = Request::new(Method::POST, &["jobs", "a/b?c"])
        .with_query("user", "x&y=z")
        .with_json_body("{}");

    let client = create_client(&[&standby.url], LONG_TIMEOUT);
    let error = client.send_request(&request).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotSent);
    assert!(error.to_string().contains("not in urls"), "{error}");
    assert!(leader.request_log.lock().is_empty());

    let leader_url = format!("{}/base/", leader.url);
    let client = create_client(&[&standby.url, &unrelated.url, &leader_url], LONG_TIMEOUT);
    let response = client.send_request(&request).await.unwrap();
    assert_eq!(response.body, "done");
    assert_eq!(
        *leader.request_log.lock(),
        ["POST /base/jobs/a%2Fb%3Fc?user=x%26y%3Dz {}"]
    );
    assert!(unrelated.request_log.lock().is_empty());
}

#[tokio::test]
async fn send_request_fails_over_only_if_the_request_was_not_sent() {
    let fallback = start_server(None).await;
    let request = Request::new(Method::POST, &["jobs"]);
    let closed_socket = TcpSocket::new_v4().unwrap();
    closed_socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let closed_url = format!("http://{}", closed_socket.local_addr().unwrap());
    let unresponsive_listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let unresponsive_url = format!("http://{}", unresponsive_listener.local_addr().unwrap());

    let client = create_client(&[&closed_url], LONG_TIMEOUT);
    let error = client.send_request(&request).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotSent);

    let client = create_client(
        &[&unresponsive_url, &fallback.url],
        Duration::from_millis(500),
    );
    let error = client.send_request(&request).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Indeterminate);
    assert!(error.to_string().contains("timed out"), "{error}");
    assert!(fallback.request_log.lock().is_empty());

    let client = create_client(&[&closed_url, &fallback.url], LONG_TIMEOUT);
    let response = client.send_request(&request).await.unwrap();
    assert_eq!(response.body, "done");
}
