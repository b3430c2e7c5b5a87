//! Dispatch of the jobs that Hadoop clients submit, whose bytes and application id are the client's.

use prost::Message;
use schedgate::{
    pb::JobState,
    testing::hadoop::{ApplicationId, pb},
};
use serde_json::json;

use super::fixture::{Transport, YarnFixture, YarnFixtureBuilder};
use crate::{
    fakes::resource_manager::{HaState, InjectedFault, YarnState},
    harness::{HADOOP_RPC_SETTINGS, calls},
};

/// Field 99 of a request, with the value 7.
const UNKNOWN_FIELD: [u8; 3] = [0x98, 0x06, 0x07];

fn create_builder() -> YarnFixtureBuilder {
    YarnFixture::builder()
        .with_transport(Transport::Rpc)
        .with_gateway_settings(HADOOP_RPC_SETTINGS)
}

async fn create_application_id(fixture: &YarnFixture) -> ApplicationId {
    let mut client = fixture.gateway.connect_hadoop("alice").await;
    let response: pb::GetNewApplicationResponse =
        client.call("getNewApplication", &()).await.unwrap();
    response.application_id.unwrap().into()
}

fn encode_submission(application_id: ApplicationId) -> Vec<u8> {
    let context = Some(pb::ApplicationSubmissionContext {
        application_id: Some(application_id.into()),
        resource: Some(pb::Resource {
            memory_mb: Some(1024),
            virtual_cores: Some(1),
            ..Default::default()
        }),
        am_container_spec: Some(pb::ContainerLaunchContext {
            command: vec!["master".into()],
            ..Default::default()
        }),
        tags: vec!["nightly".into()],
        ..Default::default()
    });
    let request = pb::SubmitApplicationRequest { context }.encode_to_vec();
    [&request[..], &UNKNOWN_FIELD].concat()
}

/// Returns the job's id.
async fn submit_application(fixture: &YarnFixture, application_id: ApplicationId) -> String {
    let mut client = fixture.gateway.connect_hadoop("alice").await;
    let request = encode_submission(application_id);
    client
        .call_raw("submitApplication", &request)
        .await
        .unwrap();
    let job = fixture.gateway.get_job(&application_id.to_string()).await;
    job.id
}

#[tokio::test]
async fn original_bytes_are_sent_with_queue_tag_and_addresses_appended() {
    let fixture = create_builder()
        .with_ha_states(&[HaState::Standby, HaState::Active])
        .with_cluster_settings(
            "queue_names = { 'root.default' = 'root.batch' }\n\
             scheduler_addresses = ['standby.invalid:8030', 'active.invalid:8030']",
        )
        .with_setup(|state| state.add_queue("batch", "RUNNING"))
        .start()
        .await;
    let east = fixture.east();
    let application_id = create_application_id(&fixture).await;

    let job_id = submit_application(&fixture, application_id).await;
    fixture.wait_for_state(&job_id, JobState::Running).await;

    let call = east.with_state(|state| state.rpc_calls.last().cloned().unwrap());
    assert!(call.request.starts_with(&encode_submission(application_id)));
    let app = east.with_state(|state| state.launched_apps[0].clone());
    assert_eq!(app.id, application_id.to_string());
    assert_eq!(app.queue, "root.batch");
    assert_eq!(app.list_tags(), ["nightly", &format!("schedgate-{job_id}")]);
    assert!(app.submission["priority"].is_null());

    let environment = &app.submission["am-container-spec"]["environment"];
    let web_address = east.urls[1].trim_start_matches("http://");
    for (name, expected_value) in [
        ("SCHEDGATE_SCHEDULER_ADDRESS", "active.invalid:8030"),
        ("SCHEDGATE_SCHEDULER_ADDRESS_2", "standby.invalid:8030"),
        ("SCHEDGATE_WEBAPP_ADDRESS", web_address),
    ] {
        assert_eq!(environment[name], expected_value, "{name}");
    }
}

#[tokio::test]
async fn reported_usage_and_result_belong_to_the_job() {
    let fixture = create_builder().start().await;
    let east = fixture.east();
    let application_id = create_application_id(&fixture).await;
    let job_id = submit_application(&fixture, application_id).await;
    fixture.wait_for_state(&job_id, JobState::Running).await;

    east.with_state(|state| {
        state.apps.last_mut().unwrap().submission["resource"]["memory"] = 4096.into();
    });
    east.wait_for_complete_poll().await;
    assert_eq!(fixture.get_quota_usage_mb("east").await, 4096);
    assert_eq!(fixture.get_external_usage_mb("east").await, 0);

    let app_id = application_id.to_string();
    east.with_state(|state| state.finish_app(&app_id, "FINISHED", "SUCCEEDED", ""));
    fixture.wait_for_state(&job_id, JobState::Succeeded).await;
}

#[tokio::test]
async fn job_moves_to_another_cluster_if_its_id_is_unusable() {
    for is_id_occupied in [false, true] {
        let fixture = create_builder().with_two_clusters().start().await;
        let east = fixture.east();
        let application_id = create_application_id(&fixture).await;
        let app_id = application_id.to_string();
        if is_id_occupied {
            let submission = json!({ "application-id": app_id, "unmanaged-AM": true });
            east.with_state(|state| state.submit_app("bob", submission));
        }

        fixture.inject_faults(&[InjectedFault::Rejected("Queue root.default is STOPPED")]);
        calls::cordon_cluster(&fixture.gateway, "west", "").await;
        let job_id = submit_application(&fixture, application_id).await;
        east.wait_until(|state| state.injected_faults.is_empty())
            .await;
        calls::uncordon_cluster(&fixture.gateway, "west").await;

        let job = fixture.wait_for_state(&job_id, JobState::Running).await;
        assert_eq!((job.cluster.as_str(), &job.external_id), ("west", &app_id));
        let messages = fixture.get_event_messages(&job_id).await;
        assert!(messages.contains("east rejected the job"), "{messages}");
        let expected_state = if is_id_occupied { "ACCEPTED" } else { "FAILED" };
        assert_eq!(east.get_app_state(&app_id), expected_state);
        assert_eq!(fixture.list_launched_job_ids(), [job_id]);
    }
}

#[tokio::test]
async fn application_lost_in_crash_is_resent_under_the_same_id() {
    let fixture = create_builder().start().await;
    let east = fixture.east();
    fixture.inject_faults(&[InjectedFault::NotPersisted]);
    let application_id = create_application_id(&fixture).await;
    let job_id = submit_application(&fixture, application_id).await;
    east.wait_until(|state| state.injected_faults.is_empty())
        .await;

    east.with_state(|state| state.restart(&[HaState::Active]));

    let job = fixture.wait_for_state(&job_id, JobState::Running).await;
    assert_eq!(job.external_id, application_id.to_string());
    assert_eq!(fixture.list_launched_job_ids(), [job_id]);
}

/// After a restart, a ResourceManager evicts applications in the order of their ids.
#[tokio::test]
async fn retained_application_with_higher_id_does_not_prove_that_job_never_ran() {
    let fixture = create_builder().start().await;
    let east = fixture.east();
    let application_id = create_application_id(&fixture).await;
    let higher_id = ApplicationId {
        sequence_number: i32::MAX,
        ..application_id
    };
    let submission = json!({ "application-id": higher_id.to_string(), "queue": "missing" });
    east.with_state(|state| state.submit_app("bob", submission));
    east.wait_for_complete_poll().await;

    fixture.inject_faults(&[InjectedFault::ResponseLost]);
    let job_id = submit_application(&fixture, application_id).await;
    east.wait_until(|state| state.is_unresponsive).await;
    east.with_state(|state| {
        state.apps.retain(|app| app.id == higher_id.to_string());
        state.restart(&[HaState::Active]);
    });

    fixture.wait_for_state(&job_id, JobState::Lost).await;
    assert_eq!(fixture.list_launched_job_ids(), [job_id]);
}

#[tokio::test]
async fn cancel_during_dispatch_fences_the_clients_id() {
    let fixture = create_builder().start().await;
    let east = fixture.east();
    fixture.inject_faults(&[InjectedFault::DelayedThenUnresponsive]);
    let job_id = submit_application(&fixture, create_application_id(&fixture).await).await;
    east.wait_until(|state| state.is_unresponsive).await;

    fixture.gateway.cancel_job(&job_id).await;
    east.with_state(|state| state.restart(&[HaState::Active]));
    fixture.wait_for_state(&job_id, JobState::Cancelled).await;
    east.with_state(YarnState::deliver_delayed_submissions);

    assert_eq!(fixture.list_launched_job_ids(), [""; 0]);
}
