//! Listing jobs, and cancelling them by filter.

use schedgate::pb::{self, JobState, ListJobsRequest};
use tonic::Code;

use super::support::{
    assert_code, build_task_in_queue, get_job_state, list_jobs, start_with_two_clusters,
};
use crate::harness::{TestGateway, calls};

const QUEUE_TREE: [(&str, &str); 6] = [
    ("root.queues", "a,ab"),
    ("root.a.capacity", "50"),
    ("root.ab.capacity", "50"),
    ("root.a.queues", "x,y"),
    ("root.a.x.capacity", "50"),
    ("root.a.y.capacity", "50"),
];

/// Creates 30 jobs that differ in every field that a filter reads, and returns them newest first.
async fn create_sample_jobs() -> (TestGateway, Vec<pb::Job>) {
    let gateway = start_with_two_clusters(4, &QUEUE_TREE).await;
    for index in 0..30 {
        let user = ["alice", "bob"][index % 2];
        let queue = ["x", "y", "ab"][index % 3];
        let mut definition = build_task_in_queue(user, queue);
        for (name, value) in [("team", index % 4), ("day", index % 5)] {
            definition
                .labels
                .insert(name.into(), format!("{value}' OR 1=1 --"));
        }

        let job = gateway.submit_job(definition).await;
        if index % 7 == 0 {
            gateway.cancel_job(&job.id).await;
        }
    }

    let jobs = list_jobs(&gateway, ListJobsRequest::default()).await;
    assert_eq!(jobs.len(), 30);
    assert!(jobs.is_sorted_by(|newer, older| newer.id > older.id));
    (gateway, jobs)
}

fn collect_ids<'a>(jobs: impl IntoIterator<Item = &'a pb::Job>) -> Vec<&'a str> {
    jobs.into_iter().map(|job| job.id.as_str()).collect()
}

/// One condition of a list request.
enum Filter<'a> {
    ParentQueue(&'a str),
    User(&'a str),
    States(&'a [JobState]),
    Cluster(&'a str),
    /// The label with this name has the same value as in this job.
    SameLabel(&'a str, &'a pb::Job),
    SubmittedSince(&'a pb::Job),
    SubmittedBefore(&'a pb::Job),
}

impl Filter<'_> {
    fn add_to_request(&self, request: &mut ListJobsRequest) {
        match *self {
            Self::ParentQueue(name) => request.queue = name.into(),
            Self::User(user) => request.user = user.into(),
            Self::States(states) => {
                request.states = states.iter().map(|&state| state.into()).collect();
            }
            Self::Cluster(cluster_id) => request.cluster = cluster_id.into(),
            Self::SameLabel(name, job) => {
                request
                    .labels
                    .insert(name.into(), get_label(job, name).into());
            }
            Self::SubmittedSince(job) => request.submitted_after = job.submit_time,
            Self::SubmittedBefore(job) => request.submitted_before = job.submit_time,
        }
    }

    fn matches_job(&self, job: &pb::Job) -> bool {
        match *self {
            Self::ParentQueue(name) => job.queue.starts_with(&format!("root.{name}.")),
            Self::User(user) => job.user == user,
            Self::States(states) => states.contains(&job.state()),
            Self::Cluster(cluster_id) => job.cluster == cluster_id,
            Self::SameLabel(name, other) => get_label(job, name) == get_label(other, name),
            Self::SubmittedSince(other) => get_submit_time(job) >= get_submit_time(other),
            Self::SubmittedBefore(other) => get_submit_time(job) < get_submit_time(other),
        }
    }
}

fn get_label<'a>(job: &'a pb::Job, name: &str) -> &'a str {
    &job.definition.as_ref().unwrap().labels[name]
}

fn get_submit_time(job: &pb::Job) -> std::time::SystemTime {
    job.submit_time.unwrap().try_into().unwrap()
}

#[tokio::test]
async fn every_combination_of_filters_selects_matching_jobs() {
    let (gateway, all_jobs) = create_sample_jobs().await;
    let filters = [
        Filter::ParentQueue("a"),
        Filter::User("bob"),
        Filter::States(&[JobState::Assigned, JobState::Cancelled]),
        Filter::Cluster("east"),
        Filter::SameLabel("team", &all_jobs[22]),
        Filter::SameLabel("day", &all_jobs[22]),
        Filter::SubmittedSince(&all_jobs[25]),
        Filter::SubmittedBefore(&all_jobs[5]),
    ];

    // Bit N of the mask enables filter N.
    for mask in 0..(1 << filters.len()) {
        let mut request = ListJobsRequest {
            page_size: 7,
            ..Default::default()
        };
        let mut expected_jobs = all_jobs.clone();
        for (index, filter) in filters.iter().enumerate() {
            if mask & (1 << index) != 0 {
                filter.add_to_request(&mut request);
                expected_jobs.retain(|job| filter.matches_job(job));
            }
        }

        let jobs = list_jobs(&gateway, request.clone()).await;
        assert_eq!(jobs, expected_jobs, "{request:?}");
    }
}

#[tokio::test]
async fn leaf_queue_and_state_filters_select_matching_jobs() {
    let (gateway, mut expected_jobs) = create_sample_jobs().await;
    expected_jobs.retain(|job| job.queue == "root.a.x" && job.state() == JobState::Assigned);
    assert!(!expected_jobs.is_empty());

    let request = ListJobsRequest {
        queue: "x".into(),
        states: vec![JobState::Assigned.into()],
        ..Default::default()
    };
    assert_eq!(list_jobs(&gateway, request).await, expected_jobs);
}

#[tokio::test]
async fn parent_queue_filter_finds_jobs_older_than_thousands_of_others() {
    let (gateway, mut expected_jobs) = create_sample_jobs().await;
    expected_jobs.retain(|job| job.queue.starts_with("root.a."));
    for _ in 0..4 {
        calls::submit_copies(&gateway, build_task_in_queue("carol", "ab"), 1000).await;
    }
    let newest_job = gateway.submit_job(build_task_in_queue("carol", "y")).await;
    expected_jobs.insert(0, newest_job);

    let request = ListJobsRequest {
        queue: "a".into(),
        page_size: 7,
        ..Default::default()
    };
    let jobs = list_jobs(&gateway, request).await;

    assert_eq!(collect_ids(&jobs), collect_ids(&expected_jobs));
}

#[tokio::test]
async fn page_token_is_stable_under_new_jobs_and_invalid_for_other_lists() {
    let (gateway, all_jobs) = create_sample_jobs().await;
    let request = ListJobsRequest {
        page_size: 10,
        ..Default::default()
    };
    let response = gateway.job_client().list_jobs(request).await.unwrap();
    let page_token = response.into_inner().next_page_token;

    gateway.submit_job(build_task_in_queue("carol", "x")).await;
    let request = ListJobsRequest {
        page_token: page_token.clone(),
        ..Default::default()
    };
    let remaining_jobs = list_jobs(&gateway, request).await;
    assert_eq!(collect_ids(&remaining_jobs), collect_ids(&all_jobs[10..]));

    let request = pb::ListClustersRequest {
        page_token,
        ..Default::default()
    };
    let result = gateway.cluster_client().list_clusters(request).await;
    assert_code(result, Code::InvalidArgument);
}

#[tokio::test]
async fn invalid_list_request_is_rejected() {
    let gateway = start_with_two_clusters(4, &QUEUE_TREE).await;
    let list_with = async |update: fn(&mut ListJobsRequest)| {
        let mut request = ListJobsRequest::default();
        update(&mut request);
        gateway.job_client().list_jobs(request).await
    };

    let result = list_with(|request| request.page_token = "garbage".into()).await;
    assert_code(result, Code::InvalidArgument);
    let result = list_with(|request| request.page_size = -1).await;
    assert_code(result, Code::InvalidArgument);
    let result = list_with(|request| request.states = vec![99]).await;
    assert_code(result, Code::InvalidArgument);
    let result = list_with(|request| request.user = "a\0".into()).await;
    assert_code(result, Code::InvalidArgument);
    let result = list_with(|request| request.queue = "typo".into()).await;
    assert_code(result, Code::NotFound);
}

#[tokio::test]
async fn cancel_jobs_requires_filter_and_supports_dry_run() {
    let (gateway, mut matching_jobs) = create_sample_jobs().await;
    matching_jobs.retain(|job| job.user == "bob" && job.state() != JobState::Cancelled);

    let unfiltered_request = pb::CancelJobsRequest::default();
    let result = gateway.job_client().cancel_jobs(unfiltered_request).await;
    assert_code(result, Code::InvalidArgument);

    for validate_only in [true, false] {
        let filter = pb::JobFilter {
            user: "bob".into(),
            ..Default::default()
        };
        let request = pb::CancelJobsRequest {
            filter: Some(filter),
            validate_only,
            ..Default::default()
        };
        let response = gateway.job_client().cancel_jobs(request).await.unwrap();

        assert_eq!(response.into_inner().ids, collect_ids(&matching_jobs));
        let state = get_job_state(&gateway, &matching_jobs[0].id).await;
        assert_eq!(state == JobState::Cancelled, !validate_only, "{state:?}");
    }
}
