//! Updates, boosts and rollbacks of the queue configuration through the API.

use std::fs;

use futures_util::future::join_all;
use schedgate::pb::{self, JobState, QueueRevisionKind};
use tonic::{Code, Status};
use tonic_types::StatusExt;

use super::support::{
    TWO_QUEUES, assert_code, build_duration, build_task_in_queue, get_job_state, get_queue,
    start_with_two_queues,
};
use crate::{
    harness::{TestGateway, build_queue_xml, get_postgres_url, wait_until},
    server::client::Client,
};

const QUEUE_FILE: &str = "capacity-scheduler.xml";
const ETL_75: [(&str, &str); 2] = [("root.etl.capacity", "75"), ("root.default.capacity", "25")];

fn build_request(properties: &[(&str, &str)]) -> pb::UpdateQueuesRequest {
    let pairs = properties
        .iter()
        .map(|(key, value)| (key.to_string(), value.to_string()));
    pb::UpdateQueuesRequest {
        properties: pairs.collect(),
        ..Default::default()
    }
}

fn build_files_request(content: String) -> pb::UpdateQueuesRequest {
    let file = pb::ConfigFile {
        name: QUEUE_FILE.into(),
        content: content.into(),
    };
    pb::UpdateQueuesRequest {
        files: vec![file],
        ..Default::default()
    }
}

fn extend_queue_xml(properties: &[(&str, &str)]) -> String {
    let mut all_properties = TWO_QUEUES.to_vec();
    all_properties.retain(|(key, _)| properties.iter().all(|(other_key, _)| other_key != key));
    all_properties.extend(properties);
    build_queue_xml(&all_properties)
}

async fn update_queues(
    gateway: &TestGateway,
    request: pb::UpdateQueuesRequest,
) -> Result<pb::UpdateQueuesResponse, Status> {
    Ok(gateway
        .queue_client()
        .update_queues(request)
        .await?
        .into_inner())
}

async fn roll_back_queues(
    gateway: &TestGateway,
    revision: i64,
    etag: &str,
) -> Result<pb::RollbackQueuesResponse, Status> {
    let request = pb::RollbackQueuesRequest {
        revision,
        etag: etag.into(),
        ..Default::default()
    };
    Ok(gateway
        .queue_client()
        .rollback_queues(request)
        .await?
        .into_inner())
}

async fn list_revisions(gateway: &TestGateway) -> pb::ListQueueRevisionsResponse {
    let request = pb::ListQueueRevisionsRequest::default();
    gateway
        .queue_client()
        .list_queue_revisions(request)
        .await
        .unwrap()
        .into_inner()
}

async fn export_queues(
    gateway: &TestGateway,
    page_token: &str,
) -> Result<pb::ExportQueuesResponse, Status> {
    let request = pb::ExportQueuesRequest {
        revision: 0,
        page_token: page_token.into(),
    };
    Ok(gateway
        .queue_client()
        .export_queues(request)
        .await?
        .into_inner())
}

async fn get_etl_capacity(gateway: &TestGateway) -> f32 {
    get_queue(gateway, "etl").await.partitions[0].absolute_capacity
}

/// Sends a boost that expires immediately.
async fn send_shortest_boost(
    gateway: &TestGateway,
    properties: &[(&str, &str)],
) -> pb::UpdateQueuesResponse {
    let request = pb::UpdateQueuesRequest {
        ttl: Some(prost_types::Duration {
            seconds: 0,
            nanos: 1,
        }),
        ..build_request(properties)
    };
    update_queues(gateway, request).await.unwrap()
}

async fn wait_for_no_boost(gateway: &TestGateway) {
    wait_until("the boosts to be reverted", async || {
        list_revisions(gateway)
            .await
            .boosts
            .is_empty()
            .then_some(())
    })
    .await;
}

async fn wait_for_expired_count(gateway: &TestGateway, expected_count: usize) {
    let expected_line = format!("\nschedgate_queue_expired_boosts {expected_count}\n");
    wait_until(&expected_line, async || {
        let (_, metrics) = Client::new(gateway.address.parse().unwrap())
            .get_page("/metrics")
            .await;
        metrics.contains(&expected_line).then_some(())
    })
    .await;
}

#[tokio::test]
async fn update_assigns_pending_jobs_and_can_be_rolled_back() {
    let gateway = start_with_two_queues().await;
    let limit_request = build_request(&[("root.default.max-parallel-apps", "1")]);
    let first_etag = update_queues(&gateway, limit_request).await.unwrap().etag;
    gateway
        .submit_job(build_task_in_queue("alice", "default"))
        .await;
    let pending_job = gateway
        .submit_job(build_task_in_queue("bob", "default"))
        .await;

    let mut request = pb::UpdateQueuesRequest {
        remove_properties: vec!["root.default.max-parallel-apps".into()],
        etag: first_etag.clone(),
        comment: "month end".into(),
        validate_only: true,
        ..build_request(&ETL_75)
    };
    let dry_run = update_queues(&gateway, request.clone()).await.unwrap();
    assert_eq!((dry_run.revision, &dry_run.etag), (2, &first_etag));
    assert_eq!(
        get_job_state(&gateway, &pending_job.id).await,
        JobState::Queued
    );

    request.validate_only = false;
    let response = update_queues(&gateway, request.clone()).await.unwrap();
    assert_eq!(
        (response.revision, &response.changes),
        (3, &dry_run.changes)
    );
    let ceiling_change = response
        .changes
        .iter()
        .find(|change| change.field == "user_ceiling");
    assert!(ceiling_change.is_some(), "{response:?}");
    gateway
        .wait_for_state(&pending_job.id, JobState::Assigned)
        .await;
    gateway.wait_for_log("month end").await;

    assert_code(update_queues(&gateway, request).await, Code::Aborted);
    assert_code(
        roll_back_queues(&gateway, 0, &first_etag).await,
        Code::Aborted,
    );
    assert_code(roll_back_queues(&gateway, 9, "").await, Code::NotFound);
    roll_back_queues(&gateway, 0, &response.etag).await.unwrap();
    assert_eq!(get_etl_capacity(&gateway).await, 0.5);

    let revisions = list_revisions(&gateway).await.revisions;
    let entries: Vec<_> = revisions
        .iter()
        .map(|entry| (entry.revision, entry.kind(), entry.comment.as_str()))
        .collect();
    let expected_entries = [
        (4, QueueRevisionKind::Rollback, "rollback to revision 2"),
        (3, QueueRevisionKind::Update, "month end"),
        (2, QueueRevisionKind::Update, ""),
        (1, QueueRevisionKind::Start, ""),
    ];
    assert_eq!(entries, expected_entries);
}

#[tokio::test]
async fn invalid_update_reports_every_error_and_changes_nothing() {
    let gateway = start_with_two_queues().await;
    let mut request = build_request(&[
        ("root.etl.user-limit-factor", "x"),
        ("root.default.state", "y"),
    ]);
    request.properties.extend(build_request(&ETL_75).properties);

    let status = update_queues(&gateway, request).await.unwrap_err();
    let violations = status.get_details_bad_request().unwrap().field_violations;
    assert_eq!(violations.len(), 2, "{status}");

    for seconds in [-1, 0, 367 * 86400] {
        let request = pb::UpdateQueuesRequest {
            ttl: build_duration(seconds),
            ..build_request(&ETL_75)
        };
        assert_code(
            update_queues(&gateway, request).await,
            Code::InvalidArgument,
        );
    }
    assert_code(
        roll_back_queues(&gateway, 0, "").await,
        Code::FailedPrecondition,
    );
    assert_eq!(list_revisions(&gateway).await.revisions.len(), 1);
    assert_eq!(get_etl_capacity(&gateway).await, 0.5);
}

#[tokio::test]
async fn list_violations_returns_all_violations_and_applies_no_change() {
    let gateway = start_with_two_queues().await;
    let mut request = pb::UpdateQueuesRequest {
        list_violations: true,
        ..build_request(&ETL_75)
    };
    let response = update_queues(&gateway, request.clone()).await.unwrap();
    assert_eq!((response.revision, response.violations.len()), (1, 0));

    request
        .properties
        .extend((0..200).map(|index| (format!("user.user{index}.max-parallel-apps"), "x".into())));
    let response = update_queues(&gateway, request).await.unwrap();
    assert_eq!(response.violations.len(), 200);
    assert_eq!(get_etl_capacity(&gateway).await, 0.5);
}

#[tokio::test]
async fn concurrent_updates_are_all_applied_and_listed_in_pages() {
    let gateway = start_with_two_queues().await;
    let updates = (0..8).map(async |index| {
        let key = format!("user.user{index}.max-parallel-apps");
        update_queues(&gateway, build_request(&[(&key, "1")]))
            .await
            .unwrap();
    });
    join_all(updates).await;
    assert_eq!(list_revisions(&gateway).await.overrides.len(), 8);

    let mut request = pb::ListQueueRevisionsRequest {
        page_size: 5,
        page_token: String::new(),
    };
    for expected_revisions in [&[9, 8, 7, 6, 5][..], &[4, 3, 2, 1]] {
        let page = gateway
            .queue_client()
            .list_queue_revisions(request.clone())
            .await
            .unwrap()
            .into_inner();
        let revisions: Vec<_> = page.revisions.iter().map(|entry| entry.revision).collect();
        assert_eq!(revisions, expected_revisions);
        request.page_token = page.next_page_token;
    }
    assert_eq!(request.page_token, "");
}

#[tokio::test]
async fn start_publishes_only_changed_files_and_retains_overrides() {
    let mut gateway = start_with_two_queues().await;
    let mut request = build_files_request(extend_queue_xml(&ETL_75));
    request.properties = build_request(&[("root.etl.maximum-applications", "7")]).properties;
    update_queues(&gateway, request).await.unwrap();

    gateway.restart().await;
    assert_eq!(get_etl_capacity(&gateway).await, 0.75);

    let commented_xml =
        extend_queue_xml(&[]).replace("<configuration>", "<configuration><!--\n-->");
    fs::write(gateway.get_path(QUEUE_FILE), commented_xml).unwrap();
    gateway.restart().await;
    assert_eq!(get_etl_capacity(&gateway).await, 0.75);

    let changed_xml =
        extend_queue_xml(&[("root.etl.capacity", "25"), ("root.default.capacity", "75")]);
    fs::write(gateway.get_path(QUEUE_FILE), changed_xml).unwrap();
    gateway.restart().await;
    // A replica never publishes its files to a store that has queues.
    if get_postgres_url().is_some() {
        assert_eq!(get_etl_capacity(&gateway).await, 0.75);
        let request = pb::ReloadQueuesRequest::default();
        gateway.queue_client().reload_queues(request).await.unwrap();
    }
    assert_eq!(get_etl_capacity(&gateway).await, 0.25);
    assert_eq!(get_queue(&gateway, "etl").await.max_applications, Some(7));

    roll_back_queues(&gateway, 0, "").await.unwrap();
    gateway.restart().await;
    assert_eq!(get_etl_capacity(&gateway).await, 0.75);
}

#[tokio::test]
async fn start_with_files_that_conflict_with_overrides_retains_the_stored_queues() {
    let mut gateway = start_with_two_queues().await;
    update_queues(&gateway, build_request(&ETL_75))
        .await
        .unwrap();
    let conflicting_xml = extend_queue_xml(&[
        ("root.queues", "default,etl,web"),
        ("root.etl.capacity", "25"),
        ("root.web.capacity", "25"),
    ]);
    fs::write(gateway.get_path(QUEUE_FILE), conflicting_xml).unwrap();

    gateway.restart().await;

    gateway
        .wait_for_log("the stored queues remain active")
        .await;
    assert_eq!(get_etl_capacity(&gateway).await, 0.75);

    // The files are valid without the overrides, but have not changed since the last start read them.
    let mut request = build_files_request(extend_queue_xml(&ETL_75));
    request.remove_properties = ETL_75.map(|(key, _)| key.to_owned()).into();
    update_queues(&gateway, request).await.unwrap();
    gateway.restart().await;
    assert_eq!(get_etl_capacity(&gateway).await, 0.75);
}

#[tokio::test]
async fn request_reads_neither_the_disk_nor_the_environment_and_stores_no_other_property() {
    let mut gateway = start_with_two_queues().await;
    let mut command = gateway.directory.build_serve_command(&gateway.address);
    command.env("QUEUE_USER", "from-environment");
    gateway.restart_as(command).await;
    let rules_path = gateway.get_path("rules.json");
    fs::write(
        &rules_path,
        r#"{"rules": [{"type": "user", "matches": "from-disk", "policy": "defaultQueue"}]}"#,
    )
    .unwrap();

    let include_xml = format!(
        r#"<configuration xmlns:xi="http://www.w3.org/2001/XInclude"><xi:include href="{}"/></configuration>"#,
        gateway.get_path(QUEUE_FILE).display()
    );
    let status = update_queues(&gateway, build_files_request(include_xml))
        .await
        .unwrap_err();
    assert!(status.message().contains("INCLUDE_NOT_ALLOWED"), "{status}");

    let rule_properties = [
        ("mapping-rule-format", "json"),
        ("mapping-rule-json-file", rules_path.to_str().unwrap()),
    ];
    for request in [
        build_request(&rule_properties),
        build_files_request(extend_queue_xml(&rule_properties)),
    ] {
        let status = update_queues(&gateway, request).await.unwrap_err();
        assert!(
            status.message().contains("mapping-rule-json-file"),
            "{status}"
        );
    }

    let xml = extend_queue_xml(&[("root.etl.acl_submit_applications", "${env.QUEUE_USER}")])
        .replace(
            "</configuration>",
            r#"<property name="ssl.password" value="from-site"/></configuration>"#,
        );
    let mut request = build_files_request(xml);
    request.properties =
        build_request(&[("root.default.acl_submit_applications", "${env.QUEUE_USER}")]).properties;
    update_queues(&gateway, request).await.unwrap();

    let xml = export_queues(&gateway, "").await.unwrap().xml;
    assert_eq!(xml.matches("${env.QUEUE_USER}").count(), 2, "{xml}");
    assert!(!xml.contains("from-"), "{xml}");
}

#[tokio::test]
async fn boost_expires_across_a_restart_and_a_longer_one_remains() {
    let mut gateway = start_with_two_queues().await;
    for (properties, seconds) in [
        (&[("root.etl.maximum-applications", "7")][..], 3600),
        (&ETL_75, 1),
    ] {
        let request = pb::UpdateQueuesRequest {
            ttl: build_duration(seconds),
            ..build_request(properties)
        };
        assert!(
            update_queues(&gateway, request)
                .await
                .unwrap()
                .expire_time
                .is_some()
        );
    }

    gateway.restart().await;
    wait_until("the shorter boost to expire", async || {
        (get_etl_capacity(&gateway).await == 0.5).then_some(())
    })
    .await;

    assert_eq!(get_queue(&gateway, "etl").await.max_applications, Some(7));
    let history = list_revisions(&gateway).await;
    assert_eq!(history.revisions[0].kind(), QueueRevisionKind::Expiry);
    assert_eq!(history.revisions[0].comment, "expiry of revision 3");
    assert_eq!(history.boosts.len(), 1);
    assert_code(
        roll_back_queues(&gateway, 0, "").await,
        Code::FailedPrecondition,
    );
}

#[tokio::test]
async fn boost_that_adds_a_queue_is_reverted_on_expiry() {
    let gateway = start_with_two_queues().await;
    let new_queue = [
        ("root.queues", "default,etl,web"),
        ("root.etl.capacity", "25"),
        ("root.web.capacity", "25"),
    ];

    let response = send_shortest_boost(&gateway, &new_queue).await;
    assert_eq!(response.findings, []);

    wait_for_no_boost(&gateway).await;
    assert_eq!(get_etl_capacity(&gateway).await, 0.5);
}

#[tokio::test]
async fn boost_whose_revert_is_invalid_remains_active_and_blocks_no_other_revert() {
    let gateway = start_with_two_queues().await;
    let etl_capacity = [("root.etl.capacity", "75")];
    // Each attempt races with the expiry, which makes the permanent update invalid if it occurs first.
    wait_until("a permanent update during the boost", async || {
        let request = pb::UpdateQueuesRequest {
            ttl: build_duration(1),
            ..build_request(&ETL_75)
        };
        update_queues(&gateway, request).await.unwrap();
        update_queues(&gateway, build_request(&etl_capacity))
            .await
            .ok()
    })
    .await;
    wait_for_expired_count(&gateway, 1).await;

    let response = send_shortest_boost(&gateway, &[("root.etl.maximum-applications", "7")]).await;
    assert_eq!(response.findings[0].reason, "REVERT_INVALID");
    let boosts = wait_until("the second boost to be reverted", async || {
        Some(list_revisions(&gateway).await.boosts).filter(|boosts| boosts.len() == 1)
    })
    .await;
    assert!(
        boosts[0].revert_error.contains("CAPACITY_SUM"),
        "{boosts:?}"
    );
    assert_eq!(get_etl_capacity(&gateway).await, 0.75);

    let request = build_files_request(extend_queue_xml(&ETL_75));
    update_queues(&gateway, request).await.unwrap();
    wait_for_no_boost(&gateway).await;
    wait_for_expired_count(&gateway, 0).await;
}

#[tokio::test]
async fn large_export_has_pages_of_one_revision() {
    let gateway = start_with_two_queues().await;
    let users = "é".repeat(2 << 20);
    let xml = extend_queue_xml(&[("root.etl.acl_submit_applications", &users)]);
    update_queues(&gateway, build_files_request(xml))
        .await
        .unwrap();

    let first_page = export_queues(&gateway, "").await.unwrap();
    let last_page = export_queues(&gateway, &first_page.next_page_token)
        .await
        .unwrap();
    assert_eq!(last_page.next_page_token, "");
    assert!((first_page.xml + &last_page.xml).contains(&users));

    update_queues(&gateway, build_request(&ETL_75))
        .await
        .unwrap();
    assert_code(
        export_queues(&gateway, &first_page.next_page_token).await,
        Code::InvalidArgument,
    );
}
