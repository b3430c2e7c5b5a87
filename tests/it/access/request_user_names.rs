//! The user mapping applies to every user name in a request, and to jobs that were stored before it was enabled.

use schedgate::pb::{self, submit_job_request::Source};
use serde_json::json;
use tonic::{Code, Request, Status};

use crate::harness::{
    TestGateway, build_lease_cluster_settings, build_submit_request, build_task, with_timeout,
};

const STRIP_DOMAINS: &str = "strip_domains = ['corp.example']\n";
const LOWERCASE_USERS: &str = "lowercase_users = true\n";
const BOTH_RULES: &str = "strip_domains = ['corp.example']\nlowercase_users = true\n";
const CAROL: &str = "Carol@CORP.example";
/// A service, which may submit and cancel any user's jobs.
const PORTAL: &str = "portal";

/// The Mantis cluster never responds, so its jobs remain pending.
struct Fixture {
    gateway: TestGateway,
    base_settings: String,
    _mantis_listener: std::net::TcpListener,
}

impl Fixture {
    async fn start(mapping_rules: &str) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let base_settings = format!(
            "{}[[clusters]]\nid = 'streams'\nkind = 'mantis'\nurls = ['http://{}']\n\
             capacity = 'memory=64Gi,vcores=64'\n\
             [auth]\ntrusted_proxy.addresses = ['127.0.0.1']\nservices = ['{PORTAL}']\n",
            build_lease_cluster_settings("east", "memory=64Gi,vcores=64"),
            listener.local_addr().unwrap(),
        );
        Self {
            gateway: TestGateway::start(&format!("{base_settings}{mapping_rules}")).await,
            base_settings,
            _mantis_listener: listener,
        }
    }

    async fn restart_with_rules(&mut self, mapping_rules: &str) {
        let settings = format!("{}{mapping_rules}", self.base_settings);
        std::fs::write(self.gateway.get_path("schedgate.toml"), settings).unwrap();
        self.gateway.restart().await;
    }

    /// Returns the job's id.
    async fn submit_job(
        &self,
        caller: &str,
        message: pb::SubmitJobRequest,
    ) -> Result<String, Status> {
        let request = build_request(caller, message);
        let response = self.gateway.job_client().submit_job(request).await?;
        Ok(response.into_inner().job.unwrap().id)
    }

    async fn submit_task(&self, user: &str) -> String {
        let message = build_task_request(user, "");
        self.submit_job(PORTAL, message).await.unwrap()
    }

    /// Reads one job for each page, and returns the ids, oldest first.
    async fn list_job_ids(&self, caller: &str, user: &str) -> Vec<String> {
        let mut message = pb::ListJobsRequest {
            user: user.into(),
            page_size: 1,
            ..Default::default()
        };
        let mut job_ids = Vec::new();
        loop {
            let request = build_request(caller, message.clone());
            let response = self.gateway.job_client().list_jobs(request).await;
            let page = response.unwrap().into_inner();
            job_ids.extend(page.jobs.into_iter().map(|job| job.id));
            if page.next_page_token.is_empty() {
                job_ids.reverse();
                return job_ids;
            }
            message.page_token = page.next_page_token;
        }
    }

    async fn get_user_usage_mb(&self, user: &str, assume: Option<pb::Assumptions>) -> i64 {
        let message = pb::GetUserLimitRequest {
            queue: "root.default".into(),
            user: user.into(),
            assume,
            ..Default::default()
        };
        let request = build_request(PORTAL, message);
        let response = self.gateway.queue_client().get_user_limit(request).await;
        response.unwrap().into_inner().used.unwrap().memory_mb
    }
}

fn build_request<T>(caller: &str, message: T) -> Request<T> {
    let mut request = Request::new(message);
    let header_value = caller.parse().unwrap();
    request
        .metadata_mut()
        .insert("x-forwarded-user", header_value);
    request
}

fn build_task_request(user: &str, request_id: &str) -> pb::SubmitJobRequest {
    build_submit_request(build_task(user, "memory=1Gi,vcores=1"), request_id)
}

#[tokio::test]
async fn retry_returns_first_job_after_mapping_rule_is_enabled() {
    for initial_rules in ["", STRIP_DOMAINS, LOWERCASE_USERS] {
        let mut fixture = Fixture::start(initial_rules).await;
        let mut submissions = Vec::new();
        for (caller, job_user, request_id) in
            [(CAROL, "", "a"), (CAROL, CAROL, "b"), (PORTAL, CAROL, "c")]
        {
            let message = build_task_request(job_user, request_id);
            let job_id = fixture.submit_job(caller, message.clone()).await.unwrap();
            submissions.push((caller, message, job_id));
        }

        fixture.restart_with_rules(BOTH_RULES).await;

        for (caller, message, first_job_id) in submissions {
            let job_id = fixture.submit_job(caller, message).await.unwrap();
            assert_eq!(job_id, first_job_id, "{caller} after {initial_rules:?}");
        }
        let different_request = build_task_request("", "b");
        let status = fixture
            .submit_job(CAROL, different_request)
            .await
            .unwrap_err();
        assert_eq!(status.code(), Code::AlreadyExists);
        assert_eq!(fixture.list_job_ids(PORTAL, "").await.len(), 3);
    }
}

#[tokio::test]
async fn mantis_unique_tag_returns_first_job_after_mapping_is_enabled() {
    let machine = json!({"cpuCores": 1, "memoryMB": 100, "networkMbps": 10});
    let job = json!({
        "name": "Clicks",
        "user": CAROL,
        "jobSla": {"durationType": "Perpetual", "userProvidedType": "nightly"},
        "schedulingInfo": {"stages": {"1": {"numberOfInstances": 1, "machineDefinition": machine}}},
    });
    let message = pb::SubmitJobRequest {
        source: Some(Source::MantisJson(job.to_string())),
        ..Default::default()
    };
    let mut fixture = Fixture::start("").await;
    let first_job_id = fixture.submit_job(PORTAL, message.clone()).await.unwrap();

    fixture.restart_with_rules(BOTH_RULES).await;

    let job_id = fixture.submit_job(PORTAL, message).await.unwrap();
    assert_eq!(job_id, first_job_id);
}

#[tokio::test]
async fn user_filters_match_mapped_and_unmapped_names() {
    let mut fixture = Fixture::start("").await;
    fixture.submit_task("carol@partner.example").await;
    let mut expected_ids = vec![
        fixture.submit_task(CAROL).await,
        fixture.submit_task("carol@corp.example").await,
    ];
    fixture.restart_with_rules(BOTH_RULES).await;
    expected_ids.push(fixture.submit_task(CAROL).await);

    assert_eq!(fixture.list_job_ids(PORTAL, CAROL).await, expected_ids);
    assert_eq!(fixture.list_job_ids(CAROL, "carol").await, expected_ids);
    assert_eq!(
        fixture.list_job_ids(PORTAL, "carol").await,
        expected_ids[1..]
    );

    let message = pb::WatchJobsRequest {
        user: CAROL.into(),
        cursor: Some(0),
        ..Default::default()
    };
    let mut client = fixture.gateway.job_client();
    let response = client.watch_jobs(build_request(PORTAL, message)).await;
    let mut stream = response.unwrap().into_inner();
    let mut watched_ids = Vec::new();
    while watched_ids.last() != expected_ids.last() {
        let response = with_timeout("an event", stream.message()).await;
        let events = response.unwrap().unwrap().events;
        watched_ids.extend(events.into_iter().map(|event| event.job_id));
        watched_ids.sort();
        watched_ids.dedup();
    }
    assert_eq!(watched_ids, expected_ids);

    let filter = pb::JobFilter {
        user: CAROL.into(),
        ..Default::default()
    };
    let message = pb::CancelJobsRequest {
        filter: Some(filter),
        ..Default::default()
    };
    let response = client.cancel_jobs(build_request(PORTAL, message)).await;
    let mut cancelled_ids = response.unwrap().into_inner().ids;
    cancelled_ids.sort();
    assert_eq!(cancelled_ids, expected_ids);
}

#[tokio::test]
async fn user_limit_and_assumed_usage_use_mapped_name() {
    let fixture = Fixture::start(BOTH_RULES).await;
    let mut message = build_task_request(CAROL, "");
    message.refuse_if_waiting = true;
    fixture.submit_job(PORTAL, message).await.unwrap();
    assert_eq!(fixture.get_user_usage_mb(CAROL, None).await, 1024);

    let usage = pb::AssumedUsage {
        queue: "root.default".into(),
        user: CAROL.into(),
        used: Some(pb::Resources {
            memory_mb: 4096,
            ..Default::default()
        }),
        ..Default::default()
    };
    let assumptions = pb::Assumptions {
        usage: vec![usage],
        ..Default::default()
    };
    assert_eq!(
        fixture.get_user_usage_mb("carol", Some(assumptions)).await,
        4096
    );
}
