//! Kills a submitter's applications on request, and finishes its job when none of them runs.

use std::time::Instant;

use tokio::time::sleep;
use url::Url;

use super::status::{build_job_update, compute_final_result, is_submitter_application};
use crate::{
    clusters::{
        runtime::{AssignedJob, DriverError, DriverResult, ErrorKind},
        yarn::{
            application::Application,
            cluster::YarnCluster,
            rest::{
                MAX_STATUS_CHECKS, UsageDetail, build_list_request, create_status_check_backoff,
            },
        },
    },
    job::{Job, StatusChange},
};

/// The applications that have one job's tag, under any user.
struct TaggedApplications {
    apps: Vec<Application>,
    /// They were also listed as the job's user, so none of that user's is omitted.
    is_complete: bool,
    manager_url: Url,
}

/// If `assigned` has a command outcome, the list is requested after the command finished, and so
/// contains every application that the command started.
pub async fn reconcile_submitter_job(
    cluster: &YarnCluster,
    assigned: AssignedJob<'_>,
) -> DriverResult<()> {
    let started_at = Instant::now();
    let mut backoff = create_status_check_backoff();

    for _ in 0..MAX_STATUS_CHECKS {
        let tagged = list_tagged_applications(cluster, assigned.job).await?;
        let (apps, foreign_apps): (Vec<_>, Vec<_>) = tagged
            .apps
            .iter()
            .partition(|app| is_submitter_application(app, assigned));
        let has_unfinished_app = apps.iter().any(|app| app.is_unfinished());
        let update = build_job_update(
            assigned,
            &apps,
            &cluster.get_queue_resolver(),
            &tagged.manager_url,
        );

        if !has_unfinished_app && assigned.is_submitter_done() {
            if !tagged.is_complete {
                verify_list_is_complete(cluster, assigned.job, started_at).await?;
            }

            let result = compute_final_result(assigned, &apps, &foreign_apps);
            let mut update =
                update.unwrap_or_else(|| assigned.build_update(StatusChange::Unchanged));
            update.status = StatusChange::Finished(result.outcome);
            update.diagnostics = result.diagnostics;
            update.measurement = result.measurement;
            cluster.runtime.update_job(update).await?;
            return Ok(());
        }

        match &assigned.assignment.stop_request {
            Some(stop_request) if has_unfinished_app => {
                kill_unfinished_applications(cluster, assigned, &apps, &stop_request.reason)
                    .await?;
                sleep(backoff.next_delay()).await;
            }
            _ => {
                // A poll does not list these applications if the ResourceManager filters its list.
                if let Some(update) = update {
                    cluster.runtime.update_job(update).await?;
                }
                return Ok(());
            }
        }
    }

    Err(DriverError::new(
        ErrorKind::Indeterminate,
        "the job's applications have not finished yet",
    ))
}

async fn kill_unfinished_applications(
    cluster: &YarnCluster,
    assigned: AssignedJob<'_>,
    apps: &[&Application],
    reason: &str,
) -> DriverResult<()> {
    let mut connection = cluster.pool.acquire_connection().await?;
    for app in apps {
        if app.is_unfinished() {
            cluster
                .kill_job_application(&mut connection, app, assigned, reason)
                .await?;
        }
    }
    Ok(())
}

/// Lists by tag as the gateway and as the job's user, since the ResourceManager may filter its list by user.
async fn list_tagged_applications(
    cluster: &YarnCluster,
    job: &Job,
) -> DriverResult<TaggedApplications> {
    let request =
        build_list_request(UsageDetail::Totals).with_query("applicationTags", job.id().to_tag());
    let mut connection = cluster.pool.acquire_connection().await?;

    let mut apps = connection.list_applications(request.clone()).await?;
    connection.verify_active().await?;

    let user_apps = connection.list_applications_as(request, &job.user).await?;
    let is_complete = user_apps.is_some();
    if let Some(user_apps) = user_apps {
        connection.verify_active().await?;
        apps.retain(|app| user_apps.iter().all(|user_app| user_app.id != app.id));
        apps.extend(user_apps);
    }

    Ok(TaggedApplications {
        apps,
        is_complete,
        manager_url: connection.base_url().clone(),
    })
}

/// Waits for a poll that started after `since`, and fails if its list omitted any unfinished application.
async fn verify_list_is_complete(
    cluster: &YarnCluster,
    job: &Job,
    since: Instant,
) -> DriverResult<()> {
    let mut receiver = cluster.visibility.subscribe();
    let latest = receiver
        .wait_for(|latest| {
            latest
                .as_ref()
                .is_some_and(|visibility| visibility.polled_at > since)
        })
        .await;

    if let Ok(Some(visibility)) = latest.as_deref()
        && !visibility.omits_applications
    {
        return Ok(());
    }

    let message = format!(
        "the ResourceManager hides applications from the gateway, which may not list them as {:?}: \
         add the gateway's user to yarn.admin.acl",
        job.user
    );
    Err(DriverError::new(ErrorKind::Unauthorized, message))
}
