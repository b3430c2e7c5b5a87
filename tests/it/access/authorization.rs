//! Authorization that depends on a job's owner, a queue's ACLs or an agent's cluster.

use schedgate::pb;
use serde_json::{Value, json};
use tonic::Code;

use super::{
    calls::{assert_denied, submit_task},
    fixture::{AccessFixture, stop_and_parse_log, submit_json},
};
use crate::server::client::{SECRET, build_report_json, build_task_json, get_error_reason};

#[tokio::test]
async fn submission_requires_own_user_or_service_role_and_queue_acl() {
    let fixture = AccessFixture::start().await;

    let own_job = submit_task(&fixture.alice, "", "etl").await.unwrap();
    assert_eq!(own_job.user, "alice");
    let impersonated_job = submit_task(&fixture.service, "alice", "etl").await.unwrap();
    assert_eq!(impersonated_job.user, "alice");

    for client in [&fixture.bob, &fixture.administrator, &fixture.east_agent] {
        assert_denied(submit_json(client, build_task_json("alice", "etl")).await);
    }
    let batch = json!({"requests": [{"job": build_task_json("alice", "etl")}]});
    let response = fixture
        .bob
        .call_json("JobService/SubmitJobs", batch)
        .await
        .unwrap();
    assert_eq!(
        response["results"][0]["refusal"]["reason"],
        "PERMISSION_DENIED"
    );

    // For a service, the queue's ACL applies to the impersonated user.
    for (client, user, queue) in [
        (&fixture.alice, "", "web"),
        (&fixture.service, "carol", "etl"),
    ] {
        let status = submit_task(client, user, queue).await.unwrap_err();
        assert_eq!(status.code(), Code::InvalidArgument, "{status:?}");
        assert_eq!(get_error_reason(&status), "QUEUE_ACCESS_DENIED");
    }

    let response = fixture
        .administrator
        .call_json("JobService/ListJobs", json!({}))
        .await
        .unwrap();
    assert_eq!(response["jobs"].as_array().unwrap().len(), 2);

    let log = stop_and_parse_log(fixture.gateway).await;
    let denied_users: Vec<_> = log
        .iter()
        .filter(|line| line["outcome"] == "denied")
        .map(|line| line["user"].clone())
        .collect();
    assert_eq!(
        denied_users,
        ["bob", "root", "east-agent", "bob", "alice", "portal"]
    );
}

#[tokio::test]
async fn only_owner_and_administrators_can_modify_job() {
    let fixture = AccessFixture::start().await;

    for (method, mut request) in [
        ("JobService/CancelJob", json!({})),
        ("JobService/UpdateJob", json!({"priority": 0})),
    ] {
        for authorized in [
            &fixture.alice,
            &fixture.queue_administrator,
            &fixture.administrator,
        ] {
            request["id"] = fixture.submit_alice_task().await;

            for unauthorized in [&fixture.bob, &fixture.east_agent] {
                assert_denied(unauthorized.call_json(method, request.clone()).await);
            }
            authorized.call_json(method, request.clone()).await.unwrap();
        }
    }

    let method = "JobService/CancelJobs";
    let request = json!({"filter": {"queue": "root.etl"}});
    let response = fixture
        .bob
        .call_json(method, request.clone())
        .await
        .unwrap();
    assert_eq!(response["ids"], Value::Null);
    let response = fixture
        .queue_administrator
        .call_json(method, request)
        .await
        .unwrap();
    assert_eq!(response["ids"].as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn only_administrators_of_queue_can_pause_or_resume_it() {
    let fixture = AccessFixture::start().await;

    for method in ["QueueService/PauseQueue", "QueueService/ResumeQueue"] {
        let etl_request = json!({"path": "etl"});
        let web_request = json!({"path": "web"});

        assert_denied(fixture.alice.call_json(method, etl_request.clone()).await);
        assert_denied(
            fixture
                .queue_administrator
                .call_json(method, web_request.clone())
                .await,
        );
        fixture
            .queue_administrator
            .call_json(method, etl_request)
            .await
            .unwrap();
        fixture
            .administrator
            .call_json(method, web_request)
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn only_agent_of_cluster_can_lease_and_report_its_jobs() {
    let fixture = AccessFixture::start().await;
    let agent = &fixture.east_agent;
    assert_denied(
        fixture
            .west_agent
            .call_json("ClusterService/ReportCluster", build_report_json("east"))
            .await,
    );
    agent
        .call_json("ClusterService/ReportCluster", build_report_json("east"))
        .await
        .unwrap();

    let job_id = fixture.submit_alice_task().await;
    let lease_request = json!({"cluster": "east", "requestId": "1", "wait": "60s"});
    let response = agent
        .call_json("LeaseService/LeaseJobs", lease_request.clone())
        .await
        .unwrap();
    let lease_token = response["leases"][0]["token"].as_str().unwrap().to_owned();
    let report_request = json!({
        "reports": [{"jobId": job_id, "token": lease_token, "state": "JOB_STATE_SUCCEEDED"}],
    });

    for client in [&fixture.west_agent, &fixture.alice, &fixture.administrator] {
        assert_denied(
            client
                .call_json("LeaseService/LeaseJobs", lease_request.clone())
                .await,
        );

        let response = client
            .call_json("LeaseService/ReportJobs", report_request.clone())
            .await
            .unwrap();
        assert_eq!(
            response["results"][0]["refusal"]["reason"],
            "PERMISSION_DENIED"
        );
    }
    let response = agent
        .call_json("LeaseService/ReportJobs", report_request)
        .await
        .unwrap();
    assert_eq!(response["results"][0]["state"], "JOB_STATE_SUCCEEDED");

    let log = stop_and_parse_log(fixture.gateway).await;
    let is_report_audited = log
        .iter()
        .any(|line| line["target"] == "audit" && line["rpc"] == "LeaseService/ReportJobs");
    assert!(is_report_audited, "{log:?}");
    assert!(!Value::from(log).to_string().contains(&lease_token));
}

#[tokio::test]
async fn only_owner_can_lease_submitter_job() {
    let fixture = AccessFixture::start().await;
    fixture
        .east_agent
        .call_json("ClusterService/ReportCluster", build_report_json("east"))
        .await
        .unwrap();

    let mut definition = build_task_json("", "etl");
    definition.as_object_mut().unwrap().remove("task");
    definition["submitter"] = json!({});
    let job = submit_json(&fixture.alice, definition).await.unwrap();
    let request = json!({"jobId": job["id"], "requestId": "1", "wait": "60s"});

    for client in [
        &fixture.bob,
        &fixture.queue_administrator,
        &fixture.administrator,
    ] {
        assert_denied(
            client
                .call_json("LeaseService/LeaseJobs", request.clone())
                .await,
        );
    }
    let response = fixture
        .alice
        .call_json("LeaseService/LeaseJobs", request)
        .await
        .unwrap();
    assert!(response["leases"][0].is_object(), "{response}");
}

#[tokio::test]
async fn only_owner_and_administrator_can_read_secrets() {
    let fixture = AccessFixture::start().await;
    let id_request = json!({"id": fixture.submit_alice_task().await});

    for client in [&fixture.alice, &fixture.administrator] {
        let response = client
            .call_json("JobService/GetJob", id_request.clone())
            .await
            .unwrap();
        assert!(response.to_string().contains(SECRET), "{response}");
    }
    for (method, request) in [
        ("JobService/GetJob", id_request.clone()),
        ("JobService/ExplainJob", id_request.clone()),
        ("JobService/ListJobs", json!({})),
    ] {
        for client in [&fixture.bob, &fixture.queue_administrator, &fixture.service] {
            let response = client.call_json(method, request.clone()).await.unwrap();
            assert!(
                !response.to_string().contains(SECRET),
                "{method}: {response}"
            );
        }
    }

    // The client asserts that an error response does not contain the secret.
    let mut invalid_definition = build_task_json("", "etl");
    invalid_definition["task"]["environment"]["PASSWORD"] = format!("{SECRET}\0").into();
    let result = submit_json(&fixture.alice, invalid_definition).await;
    assert_eq!(result, Err("invalid_argument".into()));
    fixture
        .alice
        .call_json("JobService/CancelJob", id_request)
        .await
        .unwrap();

    let (http_status, metrics) = fixture.bob.get_page("/metrics").await;
    assert_eq!(http_status, 200);
    assert!(!metrics.contains(SECRET));
    assert!(!metrics.contains("alice"));

    let log = Value::from(stop_and_parse_log(fixture.gateway).await).to_string();
    assert!(!log.contains(SECRET), "{log}");
    assert!(!log.contains("sgt_"), "{log}");
}

#[tokio::test]
async fn every_method_requires_authentication_and_returns_same_code_over_grpc_and_json() {
    let fixture = AccessFixture::start().await;
    let methods: Vec<_> = pb::POOL
        .services()
        .flat_map(|service| service.methods().collect::<Vec<_>>())
        .collect();

    for method in methods {
        let path = format!("/{}/{}", method.parent_service().full_name(), method.name());
        assert_eq!(
            fixture.unauthenticated.get_status_code(&path).await,
            Code::Unauthenticated,
            "{path}"
        );

        for client in [&fixture.alice, &fixture.administrator, &fixture.east_agent] {
            let grpc_code = client.get_status_code(&path).await;
            let is_unhandled = matches!(
                grpc_code,
                Code::Unimplemented | Code::Internal | Code::Unknown
            );
            assert!(!is_unhandled, "{path}: {grpc_code:?}");

            if !method.is_server_streaming() {
                let (_, response) = client.post_json(&path, "{}").await;
                let json_code = response["code"].as_str().unwrap_or("ok").replace('_', "");
                assert_eq!(json_code, format!("{grpc_code:?}").to_lowercase(), "{path}");
            }
        }
    }
}
