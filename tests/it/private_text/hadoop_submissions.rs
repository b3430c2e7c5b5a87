//! A Hadoop client's submission reaches only its cluster, and is in the store only while it may be sent.

use std::{fs::File, io::Read};

use flate2::read::GzDecoder;
use prost::Message;
use schedgate::{
    pb::{self as api, JobState},
    testing::{Store, hadoop::pb},
};

use super::{fixture::MARKER, requests::call_method};
use crate::{
    fakes::{otlp_collector::FakeOtlpCollector, resource_manager::InjectedFault},
    harness::{HADOOP_RPC_SETTINGS, HadoopClient, TestGateway, calls, run_blocking},
    server::client::Client,
    yarn_clients::fixture::{
        build_context, build_fixture, get_job_id, get_report, pause_root_queue, resume_root_queue,
        start_fixture, submit_context,
    },
};

/// Returns the job's id. Each private field contains [`MARKER`], and the tokens are `marker-NAME`.
async fn submit_marked_application(client: &mut HadoopClient, name: &str) -> String {
    let mut context = build_context(name);
    context.am_container_spec = Some(pb::ContainerLaunchContext {
        tokens: Some(format!("{MARKER}{name}").into()),
        command: vec![format!("{MARKER}command")],
        environment: vec![pb::EnvironmentEntry {
            key: Some("PASSWORD".into()),
            value: Some(format!("{MARKER}environment")),
        }],
        ..Default::default()
    });

    let id = submit_context(client, context).await;
    let report = get_report(client, id).await;
    assert!(
        !contains_text(&report.encode_to_vec(), MARKER),
        "{report:?}"
    );
    get_job_id(client, id).await
}

fn contains_text(bytes: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(text)
}

/// Returns the rows of a backup, and the journal, which only a shared database has.
fn read_store_rows(gateway: &TestGateway) -> Vec<u8> {
    let backup_directory = tempfile::tempdir().unwrap();
    let backup_path = backup_directory.path().join("backup");
    let output = gateway.directory.run_store_command("backup", &backup_path);
    assert!(output.status.success(), "{output:?}");
    let mut rows = Vec::new();
    let mut decoder = GzDecoder::new(File::open(backup_path).unwrap());
    decoder.read_to_end(&mut rows).unwrap();

    let database = gateway.directory.open_database();
    let journal = run_blocking(|| {
        let mut store = Store::open_reader(&*database).unwrap();
        let commit_count = store.get_leadership().unwrap().commit_count;
        store.read_journal(0, commit_count).unwrap()
    });
    rows.extend(journal.iter().flatten().flat_map(Message::encode_to_vec));
    rows
}

#[tokio::test]
async fn submission_persists_across_a_crash_and_is_deleted_when_its_job_starts_or_ends() {
    let mut fixture = start_fixture().await;
    calls::cordon_cluster(&fixture.gateway, "west", "repair").await;
    pause_root_queue(&fixture.gateway).await;
    let mut client = fixture.gateway.connect_hadoop("alice").await;
    let started_job_id = submit_marked_application(&mut client, "started").await;
    let cancelled_job_id = submit_marked_application(&mut client, "cancelled").await;

    fixture.gateway.cancel_job(&cancelled_job_id).await;
    fixture.gateway.restart().await;
    let rows = read_store_rows(&fixture.gateway);
    assert!(contains_text(&rows, "marker-started"));
    assert!(!contains_text(&rows, "marker-cancelled"));

    resume_root_queue(&fixture.gateway).await;
    fixture
        .wait_for_state(&started_job_id, JobState::Running)
        .await;
    let rpc_calls = fixture.east().with_state(|state| state.rpc_calls.clone());
    assert!(
        rpc_calls
            .iter()
            .any(|call| contains_text(&call.request, "marker-started"))
    );

    fixture.inject_faults(&[InjectedFault::Pending("the queue is full")]);
    let mut client = fixture.gateway.connect_hadoop("alice").await;
    let lost_job_id = submit_marked_application(&mut client, "lost").await;
    fixture
        .wait_for_state(&lost_job_id, JobState::Submitted)
        .await;
    calls::declare_lost(&fixture.gateway, &lost_job_id).await;

    assert!(!contains_text(&read_store_rows(&fixture.gateway), MARKER));
}

#[tokio::test]
async fn no_response_log_line_or_span_has_the_submission() {
    let collector = FakeOtlpCollector::start().await;
    let settings = format!(
        "telemetry.log_level = 'debug'\ntelemetry.otlp_endpoint = {:?}\ntelemetry.trace_ratio = 1.0\n\
         {HADOOP_RPC_SETTINGS}",
        collector.url
    );
    let fixture = build_fixture()
        .with_gateway_settings(settings.leak())
        .start()
        .await;
    let mut hadoop_client = fixture.gateway.connect_hadoop("alice").await;
    let running_job_id = submit_marked_application(&mut hadoop_client, "running").await;
    fixture
        .wait_for_state(&running_job_id, JobState::Running)
        .await;
    pause_root_queue(&fixture.gateway).await;
    let pending_job_id = submit_marked_application(&mut hadoop_client, "pending").await;

    // JSON encodes output in Base64, which would hide a marker.
    for attempt in [0, 1] {
        let output = calls::get_job_output(&fixture.gateway, &pending_job_id, attempt).await;
        assert_eq!(output.unwrap().output, "");
    }
    // Without authentication, this client is an administrator, who may read all other private text.
    let client = Client::new(fixture.gateway.address.parse().unwrap());
    let job_service = api::POOL
        .get_service_by_name("schedgate.v1.JobService")
        .unwrap();
    let methods = job_service.methods();
    for method in methods.filter(|method| !method.name().starts_with("Submit")) {
        let responses = call_method(&client, &method, &[&pending_job_id, &running_job_id]).await;
        assert!(
            !responses.contains(MARKER),
            "{}: {responses}",
            method.name()
        );
    }

    let log = fixture.gateway.stop().await;
    assert!(log.contains("DEBUG") && !log.contains(MARKER), "{log}");
    let spans = collector.get_request_bodies().concat();
    assert!(!spans.is_empty() && !contains_text(&spans, MARKER));
}
