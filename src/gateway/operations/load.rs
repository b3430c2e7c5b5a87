//! Summarizes the current load: the most utilized and the starved leaves, the top users, and the pending reasons.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    admission::CallContext,
    arguments::{parse_count, validate_single_line},
    operation::Operation,
    state_query::run_scan,
};
use crate::{
    error::Result,
    gateway::Gateway,
    job::Job,
    pb::{self, WaitReason},
    resources::MEMORY,
    scheduler::{LoadMetric, SchedulingState, explain::get_pending_reason},
};

const MAX_PARTITION_BYTES: usize = 256;
const MAX_RESOURCE_BYTES: usize = 256;
const DEFAULT_ITEM_COUNT: usize = 10;
const MAX_ITEM_COUNT: usize = 100;
/// Estimates each reason's share to within about 3 percentage points.
const MAX_SAMPLED_JOBS: usize = 1000;

pub async fn get_load_summary(
    gateway: &Gateway,
    context: &CallContext,
    request: pb::GetLoadSummaryRequest,
) -> Result<pb::GetLoadSummaryResponse> {
    context.require_operation(Operation::GetLoadSummary)?;
    let metric = parse_metric(request.metric.unwrap_or_default())?;
    let max_items = parse_count(
        "max_items",
        request.max_items,
        DEFAULT_ITEM_COUNT,
        MAX_ITEM_COUNT,
    )?;

    let snapshot = gateway.get_snapshot();
    run_scan(context, move || {
        metric.build_summary(&snapshot.state, max_items)
    })
    .await
}

pub fn parse_metric(metric: pb::LoadMetric) -> Result<LoadMetric> {
    let pb::LoadMetric {
        partition,
        resource,
    } = metric;
    validate_single_line("partition", &partition, MAX_PARTITION_BYTES)?;
    validate_single_line("resource", &resource, MAX_RESOURCE_BYTES)?;

    let resource = if resource.is_empty() {
        MEMORY.to_owned()
    } else {
        resource
    };
    Ok(LoadMetric {
        partition,
        resource,
    })
}

pub async fn count_pending_reasons(
    gateway: &Gateway,
    context: &CallContext,
) -> Result<pb::CountPendingReasonsResponse> {
    context.require_operation(Operation::CountPendingReasons)?;

    // Only the writer has the pending jobs in memory. It copies the sample, which is evaluated on another thread.
    let sample = gateway.run_command(|batch| {
        let jobs = batch.scheduler.sample_pending_jobs(MAX_SAMPLED_JOBS);
        Ok((jobs, batch.scheduler.state().clone()))
    });
    let ((jobs, state), _) = sample.await?;
    run_scan(context, move || count_reasons(&state, jobs)).await
}

fn count_reasons(state: &SchedulingState, mut jobs: Vec<Job>) -> pb::CountPendingReasonsResponse {
    jobs.sort_unstable_by_key(Job::id);

    let mut count_by_reason = BTreeMap::new();
    for job in &jobs {
        let reason = WaitReason::from(&get_pending_reason(state, job));
        let build_entry = || pb::PendingReasonCount {
            reason: reason.into(),
            count: 0,
            example_job_id: job.id().to_string(),
        };
        count_by_reason
            .entry(reason)
            .or_insert_with(build_entry)
            .count += 1;
    }

    let mut counts: Vec<_> = count_by_reason.into_values().collect();
    counts.sort_by_key(|entry| Reverse(entry.count));
    pb::CountPendingReasonsResponse {
        counts,
        waiting_jobs: state.job_counts.queued,
        sampled_jobs: jobs.len() as i64,
    }
}
