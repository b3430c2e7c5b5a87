//! Reads the whole cluster with a fixed number of requests.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use http::Method;

use super::{
    app_cache::{ApplicationCache, StartTimeRange},
    state::{PollResult, PollState},
};
use crate::clusters::{
    runtime::DriverResult,
    yarn::{
        application::Application,
        capacity::{CapacityReader, ClusterCapacity, describe_zero_capacity},
        cluster::YarnCluster,
        connection::ActiveConnection,
        rest::{UsageDetail, build_list_request, build_request, parse_response},
        scheduler_info::SchedulerResponse,
        scheduler_profile::SchedulerProfile,
        visibility::Visibility,
    },
};

/// The queue tree is 12 kB for each queue, so not every poll reads it.
const QUEUE_REFRESH_INTERVAL: Duration = Duration::from_secs(30);
/// The metrics lag the list of finished applications by seconds, which must not cause a warning.
const HIDDEN_POLLS_BEFORE_WARNING: usize = 30;

/// On success, activates the connection pool for the ResourceManager that responded.
pub async fn read_cluster(
    cluster: &YarnCluster,
    state: &mut PollState,
) -> DriverResult<PollResult> {
    let started_at = Instant::now();
    let mut connection = connect_for_poll(cluster, state).await?;
    if state
        .queues_read_at
        .is_none_or(|read_at| read_at.elapsed() > QUEUE_REFRESH_INTERVAL)
    {
        refresh_queues(cluster, state, &mut connection).await?;
    }

    let metrics = connection.get_metrics().await?;
    let scheduler_kind = cluster.get_queue_resolver().scheduler_kind();
    let capacity = state
        .capacity_reader
        .read_capacity(&mut connection, scheduler_kind, metrics.as_ref())
        .await?;
    if state.queue_cache.is_stale_for(&capacity) {
        refresh_queues(cluster, state, &mut connection).await?;
    }

    // In this order, an application that finishes between the requests is in both lists, and not in neither.
    let ranges = state.app_cache.select_next_ranges();
    let usage_detail = select_usage_detail(state, &capacity);
    let unfinished_apps =
        list_unfinished_applications(&mut connection, &ranges, usage_detail).await?;
    let finished_apps = list_finished_applications(&mut connection, state).await?;

    cluster.sentinel.add_candidates(&finished_apps);
    let finish_times = finished_apps.iter().map(|app| app.finished_time);
    let latest_finish_time_ms = finish_times.fold(state.latest_finish_time_ms, i64::max);

    // `process_poll` restores the cache once the updates are stored. Otherwise the next poll lists all start times.
    let mut app_cache = std::mem::take(&mut state.app_cache);
    app_cache.merge_lists(&ranges, unfinished_apps, finished_apps);
    detect_new_queues(cluster, state, app_cache.apps());

    let visibility = Visibility::new(
        started_at,
        metrics.as_ref(),
        app_cache.apps(),
        state.latest_finish_time_ms,
    );
    warn_of_hidden_usage(cluster, state, &visibility);
    cluster.visibility.send_replace(Some(visibility.clone()));

    cluster
        .dispatch_probe
        .run_probe(&cluster.runtime, &cluster.client, &connection)
        .await;
    let rpc_failure = activate_rpc_client(cluster, state, &connection).await.err();
    cluster.pool.activate(&connection);
    let manager_url = connection.base_url().clone();
    state.connection = Some(connection);
    Ok(PollResult {
        started_at,
        manager_url,
        zero_capacity_message: capacity
            .is_zero()
            .then(|| describe_zero_capacity(metrics.as_ref())),
        capacity,
        rpc_failure,
        app_cache,
        latest_finish_time_ms,
        visibility,
    })
}

/// Returns a connection to the active ResourceManager. After a restart or failover, discards the state
/// that was read from the previous one.
async fn connect_for_poll(
    cluster: &YarnCluster,
    state: &mut PollState,
) -> DriverResult<ActiveConnection> {
    let connection = match state
        .connection
        .take()
        .filter(ActiveConnection::is_reusable)
    {
        Some(mut connection) => {
            connection.verify_active().await?;
            connection
        }
        None => cluster.client.connect_to_active().await?,
    };

    if state.cluster_timestamp != connection.cluster_timestamp() {
        state.cluster_timestamp = connection.cluster_timestamp();
        state.latest_finish_time_ms = 0;
        state.queues_read_at = None;
        state.queue_cache.clear_calculator();
        state.capacity_reader = CapacityReader::default();
        state.app_cache = ApplicationCache::default();
        cluster.deactivate_connections();
        cluster.sentinel.clear();
    }
    Ok(connection)
}

/// An error is the cluster's message while no job can be sent by RPC.
async fn activate_rpc_client(
    cluster: &YarnCluster,
    state: &mut PollState,
    connection: &ActiveConnection,
) -> Result<(), String> {
    let Some(client) = cluster.client.rpc() else {
        return Ok(());
    };

    let (base_url, timestamp) = (connection.base_url(), connection.cluster_timestamp());
    let result = state
        .rpc_locator
        .activate_client(client, base_url, timestamp)
        .await;
    result.map_err(|cause| format!("cannot submit jobs: {cause}"))
}

fn select_usage_detail(state: &PollState, capacity: &ClusterCapacity) -> UsageDetail {
    let has_custom_resources = capacity
        .totals
        .values()
        .any(|total| !total.custom.is_empty());
    if capacity.totals.len() > 1 || has_custom_resources || state.needs_master_sizes {
        UsageDetail::ByPartition
    } else {
        UsageDetail::Totals
    }
}

async fn list_unfinished_applications(
    connection: &mut ActiveConnection,
    ranges: &[StartTimeRange],
    usage_detail: UsageDetail,
) -> DriverResult<Vec<Application>> {
    let mut apps = Vec::new();
    for range in ranges {
        let request = build_list_request(usage_detail)
            .with_query("states", "NEW,NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING")
            .with_query("startedTimeBegin", range.start().to_string())
            .with_query("startedTimeEnd", range.end().to_string());
        apps.extend(connection.list_applications(request).await?);
    }
    Ok(apps)
}

/// Lists the applications that finished since the previous poll.
async fn list_finished_applications(
    connection: &mut ActiveConnection,
    state: &PollState,
) -> DriverResult<Vec<Application>> {
    let begin_time_ms = state
        .latest_finish_time_ms
        .saturating_sub(state.finish_overlap_ms)
        .max(0);
    let request = build_list_request(UsageDetail::Totals)
        .with_query("states", "FINISHED,FAILED,KILLED")
        .with_query("finishedTimeBegin", begin_time_ms.to_string());
    connection.list_applications(request).await
}

/// If the queues cannot be read, the previous ones remain in effect until the next refresh.
async fn refresh_queues(
    cluster: &YarnCluster,
    state: &mut PollState,
    connection: &mut ActiveConnection,
) -> DriverResult<()> {
    let result = read_queues(cluster, state, connection).await;
    state.queues_read_at = Some(Instant::now());
    state.has_failed_queue_read = result.is_err();
    let Err(error) = result else {
        return Ok(());
    };

    tracing::warn!(cluster = cluster.runtime.cluster_id, %error, "cannot read queues");
    if cluster.get_queue_resolver().release() != connection.release() {
        cluster.replace_queue_resolver(connection.release(), SchedulerProfile::default());
    }
    if !connection.is_reusable() {
        let timestamp = Some(connection.cluster_timestamp());
        let client = &cluster.client;
        *connection = client
            .open_connection(connection.base_url(), timestamp)
            .await?;
    }
    Ok(())
}

async fn read_queues(
    cluster: &YarnCluster,
    state: &mut PollState,
    connection: &mut ActiveConnection,
) -> DriverResult<()> {
    let request = build_request(Method::GET, &["scheduler"]);
    let response = connection.send_request(request, None).await?;

    cluster.replace_queue_resolver(
        connection.release(),
        parse_response(response.clone()).await?,
    );
    let tree: SchedulerResponse = parse_response(response).await?;
    state.queue_cache.replace_list(tree.into_queue_list());
    Ok(())
}

/// Makes the next poll read the queues if an application runs in one that was created since the last read.
fn detect_new_queues(cluster: &YarnCluster, state: &mut PollState, apps: &[Application]) {
    let resolver = cluster.get_queue_resolver();
    let unresolved_names: HashSet<_> = apps
        .iter()
        .filter(|app| app.is_unfinished() && app.has_started())
        .filter(|app| resolver.resolve_path(&app.queue).is_none())
        .map(|app| app.queue.clone())
        .collect();

    if !unresolved_names.is_subset(&state.unresolved_queue_names) {
        state.queues_read_at = None;
    }
    state.unresolved_queue_names = unresolved_names;
}

fn warn_of_hidden_usage(cluster: &YarnCluster, state: &mut PollState, visibility: &Visibility) {
    if !visibility.hides_usage {
        state.hidden_poll_count = 0;
        return;
    }
    state.hidden_poll_count += 1;

    let should_warn =
        !visibility.omits_applications || state.hidden_poll_count >= HIDDEN_POLLS_BEFORE_WARNING;
    if should_warn && !state.has_logged_acl_warning {
        state.has_logged_acl_warning = true;
        tracing::warn!(
            cluster = cluster.runtime.cluster_id,
            "ACLs hide the usage of applications, so it counts against no queue or user: \
             add the gateway's user to yarn.admin.acl"
        );
    }
}
