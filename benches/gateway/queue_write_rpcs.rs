//! The benchmarks of the RPCs that change queues. Entry point: [`measure_queue_writes`].

use std::time::Duration;

use schedgate::pb;

use crate::{
    h2_client::H2Client,
    operations::{pause_queue, resume_queue, update_queues},
    suite::{SERIAL_LOAD, Suite},
};

const OVERRIDE_KEY: &str = "root.p0.q0.user-limit-factor";
/// No boost expires during the benchmark.
const BOOST_TTL: Duration = Duration::from_hours(1);

pub async fn measure_queue_writes(suite: &mut Suite<'_>) {
    measure_queue_pause(suite).await;
    measure_overrides(suite).await;
    suite.measure_reload("ReloadQueues, each queue").await;
}

async fn measure_queue_pause(suite: &mut Suite<'_>) {
    let deployment = suite.deployment();

    let pause_and_resume = async |client: &H2Client, sequence_number: u64| {
        let path = deployment.workload.select_queue(sequence_number);
        pause_queue(client, &path).await;
        resume_queue(client, &path).await;
        1
    };
    suite
        .measure_operation("Pause and resume a leaf", SERIAL_LOAD, pause_and_resume)
        .await;
}

/// Each operation makes two revisions, of which the second reverts the first.
async fn measure_overrides(suite: &mut Suite<'_>) {
    let set_request = pb::UpdateQueuesRequest {
        properties: [(OVERRIDE_KEY.into(), "2".into())].into(),
        ..Default::default()
    };

    let set_and_unset = async |client: &H2Client, _| {
        update_queues(client, set_request.clone()).await;
        let unset_request = pb::UpdateQueuesRequest {
            remove_properties: vec![OVERRIDE_KEY.into()],
            ..Default::default()
        };
        update_queues(client, unset_request).await;
        1
    };
    suite
        .measure_operation(
            "UpdateQueues, set and unset a leaf's property",
            SERIAL_LOAD,
            set_and_unset,
        )
        .await;

    let boost_and_roll_back = async |client: &H2Client, _| {
        let boost_request = pb::UpdateQueuesRequest {
            ttl: Some(BOOST_TTL.try_into().unwrap()),
            ..set_request.clone()
        };
        update_queues(client, boost_request).await;

        let request = pb::RollbackQueuesRequest::default();
        let response: pb::RollbackQueuesResponse = client
            .call_rpc("QueueService/RollbackQueues", &request)
            .await;
        assert!(!response.changes.is_empty(), "{response:?}");
        1
    };
    suite
        .measure_operation(
            "Boost a leaf, and RollbackQueues",
            SERIAL_LOAD,
            boost_and_roll_back,
        )
        .await;
}
