//! The benchmarks of the RPCs that aggregate or rank queues, users or jobs. Entry point: [`measure_reports`].

use schedgate::pb;

use crate::{
    operations::{cancel_jobs_by_name, pause_queue, resume_queue, submit_custom_batch},
    suite::Suite,
};

const PAGE_SIZE: usize = 10;

pub async fn measure_reports(suite: &mut Suite<'_>) {
    measure_rankings(suite).await;
    measure_totals(suite).await;
    measure_pending_reasons(suite).await;
}

async fn measure_rankings(suite: &mut Suite<'_>) {
    let build_request = |_| pb::GetLoadSummaryRequest::default();
    let has_data = |response: &pb::GetLoadSummaryResponse| response.top_users.len() == PAGE_SIZE;
    suite
        .measure_query(
            "GetLoadSummary",
            "QueueService/GetLoadSummary",
            build_request,
            has_data,
        )
        .await;

    let has_data = |response: &pb::ListQueuesResponse| response.queues.len() == PAGE_SIZE;
    let build_request = |_| pb::ListQueuesRequest {
        page_size: PAGE_SIZE as i32,
        metric: Some(pb::LoadMetric::default()),
        order_by_usage: true,
        ..Default::default()
    };
    suite
        .measure_query(
            "ListQueues, 10 by usage",
            "QueueService/ListQueues",
            build_request,
            has_data,
        )
        .await;

    let build_request = |_| pb::ListQueuesRequest {
        page_size: PAGE_SIZE as i32,
        path_contains: ".q".into(),
        ..Default::default()
    };
    suite
        .measure_query(
            "ListQueues, 10 by path",
            "QueueService/ListQueues",
            build_request,
            has_data,
        )
        .await;

    let build_request = |_| pb::ListUserLimitsRequest {
        page_size: PAGE_SIZE as i32,
        order_by_usage: true,
        ..Default::default()
    };
    let has_data = |response: &pb::ListUserLimitsResponse| response.limits.len() == PAGE_SIZE;
    suite
        .measure_query(
            "ListUserLimits, 10 by usage",
            "QueueService/ListUserLimits",
            build_request,
            has_data,
        )
        .await;
}

/// The totals are those of the sample jobs. The section `Usage` measures a large report.
async fn measure_totals(suite: &mut Suite<'_>) {
    let build_request = |_| pb::ListUsageRequest {
        group_by: vec![pb::UsageDimension::User.into()],
        page_size: PAGE_SIZE as i32,
        ..Default::default()
    };
    let has_data = |response: &pb::ListUsageResponse| response.rows.len() == PAGE_SIZE;
    suite
        .measure_query(
            "ListUsage, 10 by user",
            "QueueService/ListUsage",
            build_request,
            has_data,
        )
        .await;

    let build_request = |_| pb::ReportObservationsRequest::default();
    let has_data = |response: &pb::ReportObservationsResponse| !response.observations.is_empty();
    suite
        .measure_query(
            "ReportObservations",
            "JobService/ReportObservations",
            build_request,
            has_data,
        )
        .await;
}

/// The small deployment has no backlog, so a paused leaf receives `JOB_COUNT` jobs, the sample size of one call.
async fn measure_pending_reasons(suite: &mut Suite<'_>) {
    const NAME: &str = "CountPendingReasons";
    const PAUSED_QUEUE: &str = "root.p0.q0";
    const JOB_NAME: &str = "paused";
    const JOB_COUNT: u64 = 1000;
    if !suite.is_selected(NAME) {
        return;
    }
    let deployment = suite.deployment();
    let client = deployment.get_client();

    pause_queue(client, PAUSED_QUEUE).await;
    let build_job = |sequence_number| pb::JobDefinition {
        name: JOB_NAME.into(),
        queue: PAUSED_QUEUE.into(),
        ..deployment.workload.build_job(sequence_number)
    };
    submit_custom_batch(client, JOB_COUNT, build_job).await;

    let build_request = |_| pb::CountPendingReasonsRequest::default();
    let has_data = |response: &pb::CountPendingReasonsResponse| response.sampled_jobs > 0;
    suite
        .measure_query(
            NAME,
            "QueueService/CountPendingReasons",
            build_request,
            has_data,
        )
        .await;

    cancel_jobs_by_name(client, JOB_NAME).await;
    resume_queue(client, PAUSED_QUEUE).await;
}
