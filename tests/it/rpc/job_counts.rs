//! Counting jobs by state, and the name filter.

use schedgate::pb::{self, JobFilter, JobState};
use tonic::Code;

use super::support::{ONE_GIB, assert_code, list_jobs, start_with_capacity, wait_for_lease};
use crate::harness::{TestGateway, build_task, calls};

fn build_named_task(user: &str, name: &str) -> pb::JobDefinition {
    pb::JobDefinition {
        name: name.into(),
        labels: [("owner".into(), user.into())].into(),
        ..build_task(user, ONE_GIB)
    }
}

async fn count_by_state(gateway: &TestGateway, filter: JobFilter) -> Vec<(JobState, i64)> {
    let request = pb::CountJobsRequest {
        filter: Some(filter),
        ..Default::default()
    };
    let response = gateway.job_client().count_jobs(request).await.unwrap();
    let response = response.into_inner();

    assert!(!response.truncated);
    let counts = response.counts.iter();
    counts.map(|entry| (entry.state(), entry.count)).collect()
}

#[tokio::test]
async fn counts_apply_every_filter_and_are_updated_when_a_lost_job_finishes() {
    use JobState::{Assigned, Cancelled, Failed, Lost, Queued};

    let mut gateway = start_with_capacity(1).await;
    let alice_ids = calls::submit_copies(&gateway, build_named_task("alice", "load"), 5).await;
    let lease = wait_for_lease(&gateway, "only").await;
    calls::declare_lost(&gateway, &alice_ids[0]).await;
    gateway.cancel_job(&alice_ids[4]).await;
    calls::submit_copies(&gateway, build_named_task("bob", "load"), 2).await;
    gateway.submit_job(build_named_task("bob", "report")).await;
    let expected = [(Queued, 5), (Assigned, 1), (Cancelled, 1), (Lost, 1)];
    assert_eq!(
        count_by_state(&gateway, JobFilter::default()).await,
        expected
    );

    calls::report_job(&gateway, &lease, Failed).await;
    gateway.restart().await;

    let count_with = async |update: fn(&mut JobFilter)| {
        let mut filter = JobFilter::default();
        update(&mut filter);
        count_by_state(&gateway, filter).await
    };
    let expected = [(Queued, 5), (Assigned, 1), (Failed, 1), (Cancelled, 1)];
    assert_eq!(count_with(|_| {}).await, expected);
    assert_eq!(
        count_with(|filter| filter.queue = "default".into()).await,
        expected
    );
    assert_eq!(
        count_with(|filter| filter.push_states(Failed)).await,
        [(Failed, 1)]
    );
    assert_eq!(
        count_with(|filter| filter.user = "bob".into()).await,
        [(Queued, 3)]
    );
    assert_eq!(
        count_with(|filter| filter.name = "report".into()).await,
        [(Queued, 1)]
    );
    assert_eq!(count_with(|filter| filter.name = "loa".into()).await, []);

    let counts = count_with(|filter| {
        filter.name = "load".into();
        filter.labels.insert("owner".into(), "bob".into());
    });
    assert_eq!(counts.await, [(Queued, 2)]);
}

#[tokio::test]
async fn list_filters_by_name_and_rejects_the_token_of_another_filter() {
    let gateway = start_with_capacity(1).await;
    let mut load_ids = calls::submit_copies(&gateway, build_named_task("alice", "load"), 3).await;
    gateway
        .submit_job(build_named_task("alice", "report"))
        .await;
    let mut request = pb::ListJobsRequest {
        name: "load".into(),
        page_size: 2,
        ..Default::default()
    };

    let jobs = list_jobs(&gateway, request.clone()).await;
    load_ids.reverse();
    assert_eq!(Vec::from_iter(jobs.into_iter().map(|job| job.id)), load_ids);

    let response = gateway.job_client().list_jobs(request.clone()).await;
    request.page_token = response.unwrap().into_inner().next_page_token;
    request.name = "report".into();
    let result = gateway.job_client().list_jobs(request).await;
    assert_code(result, Code::InvalidArgument);
}

#[tokio::test]
async fn count_is_truncated_at_max_examined_jobs() {
    let gateway = start_with_capacity(1).await;
    calls::submit_copies(&gateway, build_named_task("alice", "load"), 5).await;

    for (max_examined_jobs, expected) in [(3, (3, true)), (6, (5, false))] {
        let filter = JobFilter {
            user: "alice".into(),
            ..Default::default()
        };
        let request = pb::CountJobsRequest {
            filter: Some(filter),
            max_examined_jobs,
        };
        let response = gateway.job_client().count_jobs(request).await.unwrap();
        let response = response.into_inner();

        let total: i64 = response.counts.iter().map(|entry| entry.count).sum();
        assert_eq!((total, response.truncated), expected);
    }
}
