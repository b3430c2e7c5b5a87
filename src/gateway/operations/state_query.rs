//! Runs a read-only query on the committed state, or on a what-if copy of it.

use tokio_util::sync::CancellationToken;

use super::{admission::CallContext, limiter::Workload};
use crate::{
    error::Result,
    gateway::Gateway,
    pb,
    scheduler::{
        SchedulingState,
        what_if::{apply_overrides, has_overrides},
    },
};

/// Runs a task that takes milliseconds on a large installation, in the blocking pool.
pub async fn run_scan<T: Send + 'static>(
    context: &CallContext,
    task: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let pool = context.blocking_pool();
    pool.run_one_per_caller(Workload::Scans, context.usage(), task)
        .await
}

/// Like [`query_state`], for a `query` that reads every queue, and so never runs inline.
pub async fn scan_state<T: Send + 'static>(
    gateway: &Gateway,
    context: &CallContext,
    overrides: Option<pb::Assumptions>,
    query: impl FnOnce(&SchedulingState) -> Result<T> + Send + 'static,
) -> Result<T> {
    if overrides.as_ref().is_some_and(has_overrides) {
        return query_state(gateway, context, overrides, query).await;
    }
    let snapshot = gateway.get_snapshot();
    run_scan(context, move || query(&snapshot.state)).await?
}

/// Without overrides, `query` runs inline. With them it runs in the blocking pool, because applying
/// them inline could delay other calls.
pub async fn query_state<T: Send + 'static>(
    gateway: &Gateway,
    context: &CallContext,
    overrides: Option<pb::Assumptions>,
    query: impl FnOnce(&SchedulingState) -> Result<T> + Send + 'static,
) -> Result<T> {
    let snapshot = gateway.get_snapshot();
    let Some(mut overrides) = overrides.filter(has_overrides) else {
        return query(&snapshot.state);
    };

    let cancellation = CancellationToken::new();
    let _cancel_on_drop = cancellation.clone().drop_guard();
    let caller = context.caller().clone();
    let task = move || {
        for usage in &mut overrides.usage {
            usage.user = caller.map_user_name(&usage.user).into_owned();
        }

        let state = apply_overrides(&snapshot.state, &overrides, || cancellation.is_cancelled())?;
        query(&state)
    };

    context
        .blocking_pool()
        .run_or_reject(Workload::Assumptions, context.usage(), task)
        .await?
}
