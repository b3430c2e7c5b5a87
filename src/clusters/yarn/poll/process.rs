//! Derives job updates, tasks and the cluster report from the result of a poll.

use std::{collections::HashMap, sync::Arc};

use super::{
    state::{PollResult, PollState},
    unowned::{classify_unowned_apps, is_owned_by},
};
use crate::{
    clusters::{
        runtime::{AssignedJob, DriverResult, ExternalUsageAggregator, UsageKey},
        yarn::{
            application::Application,
            cluster::YarnCluster,
            driver_state::YarnDriverState,
            status::{get_kill_request, to_job_update},
            submitter,
        },
    },
    job::{Job, JobId, JobUpdate, StatusChange},
    scheduler::{ClusterReport, ExternalApplication, ExternalUsage},
};

/// An application is listed as finished shortly after its finish time. A job whose application is
/// missed despite the overlap is looked up by its id.
const FINISH_OVERLAP_MS: i64 = 1000;
const MAX_UPDATES_PER_COMMIT: usize = 1000;

/// The listed applications, grouped by the active job that owns them.
#[derive(Default)]
struct Ownership<'a> {
    apps_by_job: HashMap<JobId, Vec<&'a Application>>,
    unowned_apps: Vec<&'a Application>,
}

impl<'a> Ownership<'a> {
    fn new(apps: &'a [Application], jobs: &HashMap<JobId, Arc<Job>>) -> Self {
        let mut ownership = Self::default();
        for app in apps {
            let owner_id = app
                .iter_tagged_job_ids()
                .find(|job_id| jobs.get(job_id).is_some_and(|job| is_owned_by(app, job)));

            match owner_id {
                Some(job_id) => ownership.apps_by_job.entry(job_id).or_default().push(app),
                None => ownership.unowned_apps.push(app),
            }
        }
        ownership
    }

    fn get_job_apps(&self, job: &Job) -> &[&'a Application] {
        self.apps_by_job.get(&job.id()).map_or(&[], Vec::as_slice)
    }
}

pub async fn process_poll(
    cluster: &YarnCluster,
    state: &mut PollState,
    result: PollResult,
) -> DriverResult<()> {
    let runtime = &cluster.runtime;
    let jobs: HashMap<JobId, Arc<Job>> = runtime
        .context
        .list_jobs()
        .into_iter()
        .map(|job| (job.id(), job))
        .collect();
    let ownership = Ownership::new(result.app_cache.apps(), &jobs);

    let mut updates = Vec::new();
    for job in jobs.values() {
        if let Some(assigned) = AssignedJob::from_job(job)
            && assigned.assignment.dispatched
        {
            let apps = ownership.get_job_apps(job);
            updates.extend(derive_job_update(cluster, assigned, apps, &result));
            if needs_task(assigned, apps, &result) {
                runtime.work_queue.enqueue_job(job, result.started_at);
            }
        }
    }

    let unowned =
        classify_unowned_apps(cluster, state, &ownership.unowned_apps, result.started_at).await?;
    updates.extend(unowned.job_updates);
    store_updates(cluster, state, updates).await?;

    let has_newly_finished_apps = result.latest_finish_time_ms > state.latest_finish_time_ms;
    state.finish_overlap_ms = if has_newly_finished_apps {
        FINISH_OVERLAP_MS
    } else {
        0
    };
    state.latest_finish_time_ms = result.latest_finish_time_ms;

    let mut external_usage = aggregate_external_usage(cluster, &unowned.external_apps);
    external_usage.extend(compute_hidden_external_usage(&result, &jobs, &ownership));
    let rejection_message = result
        .rpc_failure
        .or_else(|| cluster.dispatch_probe.describe_rejection());
    let mut external_apps = unowned.external_apps.iter();
    state.needs_master_sizes = external_apps.any(|app| app.needs_master_details());
    let queue_report = state
        .queue_cache
        .build_report(&cluster.queue_mapping, &result.capacity);
    let report = ClusterReport {
        external_usage,
        external_applications: measure_external_apps(cluster, &unowned.unaccounted_apps),
        pending_applications: count_pending_apps(result.app_cache.apps()) as i64,
        capacity: result.capacity.totals,
        non_exclusive_partitions: result.capacity.non_exclusive_partitions,
        uses_short_queue_names: cluster.get_queue_resolver().uses_short_names(),
        forbids_dispatch: rejection_message.is_some(),
        message: rejection_message
            .or(result.zero_capacity_message)
            .unwrap_or_default(),
        ..queue_report
    };

    state.app_cache = result.app_cache;
    runtime.context.report_cluster(report).await
}

fn derive_job_update(
    cluster: &YarnCluster,
    assigned: AssignedJob,
    apps: &[&Application],
    result: &PollResult,
) -> Option<JobUpdate> {
    let first_app = apps.first()?;

    if apps.iter().all(|app| app.is_stale) {
        // A cached report may be stale, but the job must not time out while it awaits its resync
        // page. Only unfinished applications are cached.
        return Some(assigned.build_update(StatusChange::Unchanged));
    }

    if assigned.job.requirements.launch().is_submitter() {
        submitter::build_job_update(
            assigned,
            apps,
            &cluster.get_queue_resolver(),
            &result.manager_url,
        )
    } else {
        Some(to_job_update(first_app, assigned))
    }
}

/// Whether a dispatched job with these listed `apps` needs requests of its own.
fn needs_task(assigned: AssignedJob, apps: &[&Application], result: &PollResult) -> bool {
    let has_unfinished_app = apps.iter().any(|app| app.is_unfinished());

    if !assigned.job.requirements.launch().is_submitter() {
        return match apps.first() {
            Some(app) => has_unfinished_app && get_kill_request(app, assigned).is_some(),
            None => true,
        };
    }
    if has_unfinished_app {
        return assigned.assignment.stop_request.is_some();
    }

    // Only a request as the job's user finds an application that the list omits.
    assigned.is_submitter_done()
        || result.visibility.omits_applications
        || !YarnDriverState::from_assignment(assigned.assignment)
            .unfinished_app_ids
            .is_empty()
}

async fn store_updates(
    cluster: &YarnCluster,
    state: &mut PollState,
    mut updates: Vec<JobUpdate>,
) -> DriverResult<()> {
    // The cause of a rejection may be a queue that was stopped or removed.
    if updates
        .iter()
        .any(|update| matches!(update.status, StatusChange::Rejected(_)))
    {
        state.queues_read_at = None;
    }

    // Oldest first, so that rejected jobs become pending in their original order.
    updates.sort_by_key(|update| update.job_id);
    for batch in updates.chunks(MAX_UPDATES_PER_COMMIT) {
        cluster.runtime.context.update_jobs(batch.to_vec()).await?;
    }
    Ok(())
}

fn count_pending_apps(apps: &[Application]) -> usize {
    apps.iter()
        .filter(|app| app.is_unfinished() && !app.has_started())
        .count()
}

fn aggregate_external_usage(
    cluster: &YarnCluster,
    external_apps: &[&Application],
) -> Vec<ExternalUsage> {
    let queue_resolver = cluster.get_queue_resolver();
    let mut aggregator = ExternalUsageAggregator::default();

    for app in external_apps {
        let global_queues = queue_resolver.to_global_queues(&app.queue);
        let queue = global_queues.into_iter().next().unwrap_or_default();
        let build_key = |partition| UsageKey {
            partition,
            queue: queue.clone(),
            user: &app.user,
        };

        for usage in app.list_partition_usage() {
            if !usage.used.is_zero() {
                aggregator.add_usage(build_key(usage.partition), &usage.used);
            }
        }
        if app.is_runnable() {
            let master = app.get_master_usage();
            aggregator.add_application(build_key(master.partition), &master.used);
        }
    }

    let mut totals = aggregator.into_totals();
    for total in &mut totals {
        total.is_measured = true;
    }
    totals
}

/// Omits the applications whose usage ACLs hide.
fn measure_external_apps(cluster: &YarnCluster, apps: &[&Application]) -> Vec<ExternalApplication> {
    let queue_resolver = cluster.get_queue_resolver();
    let measure_app = |app: &&Application| {
        let global_queues = queue_resolver.to_global_queues(&app.queue);
        let partitions = app.list_partition_usage().into_iter();
        let largest = partitions.max_by_key(|usage| usage.used.memory_mb);
        let (partition, allocation) = largest.map_or_default(|usage| (usage.partition, usage.used));

        Some(ExternalApplication {
            usage: app.get_measured_usage()?,
            id: app.id.clone(),
            user: app.user.clone(),
            queue: global_queues.into_iter().next().unwrap_or_default(),
            partition: partition.to_owned(),
            allocation,
            container_count: app.running_containers,
            start_time_ms: app.get_launch_time_ms(),
            finish_time_ms: if app.is_unfinished() {
                0
            } else {
                app.finished_time.max(1)
            },
            has_job_tag: app.iter_tagged_job_ids().next().is_some(),
        })
    };
    apps.iter().filter_map(measure_app).collect()
}

/// Returns the external usage that ACLs hide, which has no known queue or user.
fn compute_hidden_external_usage(
    result: &PollResult,
    jobs: &HashMap<JobId, Arc<Job>>,
    ownership: &Ownership,
) -> Option<ExternalUsage> {
    if !result.visibility.hides_usage {
        return None;
    }

    let hidden_jobs = jobs.values().map(Arc::as_ref).filter(|job| {
        let apps = ownership.get_job_apps(job);
        apps.iter().all(|app| app.compute_total_usage().is_zero())
    });
    let used = result.visibility.compute_external_usage(hidden_jobs);
    if used.is_zero() {
        return None;
    }
    Some(ExternalUsage {
        used,
        ..ExternalUsage::default()
    })
}
