//! Watching job events.

use schedgate::pb::{self, JobState, job_service_client::JobServiceClient};
use tonic::{Code, Streaming, transport::Endpoint};

use super::support::{ONE_GIB, assert_code, start_with_capacity, submit_task};
use crate::harness::{TestGateway, build_task, calls, with_timeout};

type EventStream = Streaming<pb::WatchJobsResponse>;

/// Opens a watch, and consumes its first message, which has no events.
async fn open_watch(gateway: &TestGateway, request: pb::WatchJobsRequest) -> EventStream {
    let response = gateway.job_client().watch_jobs(request).await.unwrap();
    let mut stream = response.into_inner();
    assert_eq!(stream.message().await.unwrap().unwrap().events, []);
    stream
}

async fn read_events(stream: &mut EventStream, min_count: usize) -> Vec<pb::JobEvent> {
    let mut events = Vec::new();
    while events.len() < min_count {
        let message = with_timeout("job events", stream.message()).await;
        events.extend(message.unwrap().unwrap().events);
    }
    events
}

#[tokio::test]
async fn watch_filters_by_user_and_resumes_after_restart() {
    let mut gateway = start_with_capacity(1).await;
    let mut request = pb::WatchJobsRequest {
        user: "bob".into(),
        ..Default::default()
    };
    let mut stream = open_watch(&gateway, request.clone()).await;
    let other_job = submit_task(&gateway, "alice").await;
    let watched_job = submit_task(&gateway, "bob").await;
    let events = read_events(&mut stream, 1).await;
    assert_eq!(events.len(), 1);
    assert_eq!(events[0].job_id, watched_job.id);

    gateway.restart().await;
    gateway.cancel_job(&other_job.id).await;
    request.cursor = Some(events[0].cursor);
    let mut stream = open_watch(&gateway, request).await;
    gateway.cancel_job(&watched_job.id).await;
    let events = read_events(&mut stream, 2).await;
    let states: Vec<_> = events.iter().map(pb::JobEvent::state).collect();
    assert_eq!(states, [JobState::Assigned, JobState::Cancelled]);

    let future_cursor_request = pb::WatchJobsRequest {
        cursor: Some(1000),
        ..Default::default()
    };
    let result = gateway.job_client().watch_jobs(future_cursor_request).await;
    assert_code(result, Code::OutOfRange);
}

#[tokio::test]
async fn stalled_watcher_blocks_no_other_watcher_and_misses_no_event() {
    let gateway = TestGateway::start("").await;
    // A separate connection with a small flow-control window, which the server soon fills.
    let endpoint = Endpoint::new(format!("http://{}", gateway.address)).unwrap();
    let channel = endpoint.initial_stream_window_size(1000).connect_lazy();
    let response = JobServiceClient::new(channel)
        .watch_jobs(pb::WatchJobsRequest::default())
        .await;
    let mut stalled_stream = response.unwrap().into_inner();
    let mut active_stream = open_watch(&gateway, Default::default()).await;

    let long_user_name = "a".repeat(200);
    for _ in 0..18 {
        calls::submit_copies(&gateway, build_task(&long_user_name, ONE_GIB), 1000).await;
        assert_eq!(read_events(&mut active_stream, 1000).await.len(), 1000);
    }

    let events = read_events(&mut stalled_stream, 18_000).await;
    assert!(events.iter().map(|event| event.cursor).eq(1..=18_000));
}

#[tokio::test]
async fn watch_filters_by_labels_and_splits_large_events_between_responses() {
    let mut gateway = TestGateway::start("").await;
    let mut job = build_task("alice", ONE_GIB);
    job.labels = (0..200)
        .map(|index| (format!("label-{index}"), "x".repeat(2000)))
        .collect();
    job.labels.insert("sweep".into(), "1".into());
    let mut request = pb::WatchJobsRequest {
        labels: [("sweep".into(), "1".into())].into(),
        ..Default::default()
    };
    let mut live_stream = open_watch(&gateway, request.clone()).await;

    submit_task(&gateway, "alice").await;
    let job_ids = calls::submit_copies(&gateway, job.clone(), 15).await;
    let live_events = read_events(&mut live_stream, job_ids.len()).await;

    assert!(live_events.iter().map(|event| &event.job_id).eq(&job_ids));
    assert!(live_events.iter().all(|event| event.labels == job.labels));

    // After a restart, the labels are read from the store.
    gateway.restart().await;
    request.cursor = Some(0);
    let mut replayed_stream = open_watch(&gateway, request).await;
    assert!(read_events(&mut replayed_stream, job_ids.len()).await == live_events);
}
