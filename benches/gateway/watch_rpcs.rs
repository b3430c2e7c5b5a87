//! The benchmarks of the streaming RPCs. Entry point: [`measure_watches`].

use schedgate::pb;

use crate::{
    h2_client::{H2Client, read_chunk, read_message},
    operations::submit_custom_batch,
    suite::{SERIAL_LOAD, SHORT_LOAD, Suite},
};

pub async fn measure_watches(suite: &mut Suite<'_>) {
    let workload = &suite.deployment().workload;

    let watch_policies = async |client: &H2Client, _| {
        let request = pb::WatchPoliciesRequest::default();
        let mut stream = client
            .open_stream("PolicyService/WatchPolicies", &request)
            .await;
        read_chunk(&mut stream).await.unwrap();
        1
    };
    suite
        .measure_operation(
            "WatchPolicies, until its first response",
            SHORT_LOAD,
            watch_policies,
        )
        .await;

    let watch_submission = async |client: &H2Client, sequence_number: u64| {
        let labels = [("watch".to_owned(), sequence_number.to_string())];
        let request = pb::WatchJobsRequest {
            labels: labels.clone().into(),
            ..Default::default()
        };
        let mut stream = client.open_stream("JobService/WatchJobs", &request).await;
        // The first message has no events, and shows that the watch is established.
        read_message::<pb::WatchJobsResponse>(&mut stream).await;

        let build_job = |sequence_number| pb::JobDefinition {
            labels: labels.clone().into(),
            ..workload.build_job(sequence_number)
        };
        let job_ids = submit_custom_batch(client, 1, build_job).await;
        let response: pb::WatchJobsResponse = read_message(&mut stream).await;
        assert_eq!(response.events[0].job_id, job_ids[0]);
        1
    };
    suite
        .measure_operation(
            "WatchJobs, and a submission until its event",
            SERIAL_LOAD,
            watch_submission,
        )
        .await;
}
