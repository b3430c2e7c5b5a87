//! Occupies an application id with an application that runs nothing, so that the ResourceManager
//! ignores a delayed submission with that id.

use serde_json::json;
use tokio::time::sleep;

use super::{
    application::Application,
    cluster::YarnCluster,
    connection::ActiveConnection,
    rest::{MAX_STATUS_CHECKS, create_status_check_backoff},
    scheduler_profile::SchedulerKind,
};
use crate::{
    clusters::runtime::{DriverError, DriverResult, ErrorKind},
    job::Job,
};

/// Other versions of the gateway recognize fencing applications by this type.
pub const FENCING_APPLICATION_TYPE: &str = "schedgate-spent";
const NONEXISTENT_QUEUE: &str = "schedgate-no-such-queue";

pub enum FenceOutcome {
    /// A finished fencing application has the id, or some other application has it.
    Occupied,
    /// The cluster rejected the fencing application.
    Rejected(DriverError),
}

/// Submits a fencing application with `application_id`, and waits until the id is occupied.
pub async fn fence_application_id(
    cluster: &YarnCluster,
    connection: &mut ActiveConnection,
    application_id: &str,
    job: &Job,
) -> DriverResult<FenceOutcome> {
    let result = submit_fencing_application(cluster, connection, application_id, job).await;

    // A fencing submission has no private text.
    match result.map_err(DriverError::with_public_cause) {
        Ok(()) => {}
        Err(error) if error.is_rejection() => return Ok(FenceOutcome::Rejected(error)),
        Err(error) => return Err(error),
    }

    let mut backoff = create_status_check_backoff();
    for _ in 0..MAX_STATUS_CHECKS {
        sleep(backoff.next_delay()).await;

        match connection.find_application(application_id).await? {
            Some(app) if is_unfinished_fencing_application(&app) => {
                kill_fencing_application(connection, &app).await?;
            }
            Some(_) => return Ok(FenceOutcome::Occupied),
            None => {}
        }
    }

    let message = format!("the fencing application {application_id} has not finished yet");
    Err(DriverError::new(ErrorKind::Indeterminate, message))
}

/// Tries each queue and user in order, since placement rules or ACLs may reject a submission
/// without occupying its id. An application in the first queue fails immediately.
async fn submit_fencing_application(
    cluster: &YarnCluster,
    connection: &mut ActiveConnection,
    application_id: &str,
    job: &Job,
) -> DriverResult<()> {
    let resolver = cluster.get_queue_resolver();
    let job_queue = resolver.to_target_queue(&job.queue).name;
    let fair_queue = resolver.release().get_unusable_fair_queue();
    let job_user = Some(job.user.as_str());

    let attempts: &[(&str, Option<&str>)] = match resolver.scheduler_kind() {
        // The Fair Scheduler would create a nonexistent queue, and its placement rules may create
        // one for the gateway's user.
        SchedulerKind::Fair => &[
            (fair_queue, job_user),
            (&job_queue, job_user),
            (fair_queue, None),
        ],
        SchedulerKind::Capacity | SchedulerKind::Fifo => {
            &[(NONEXISTENT_QUEUE, None), (&job_queue, job_user)]
        }
    };

    let mut result = Ok(());
    for &(queue, user) in attempts {
        let body = build_fencing_submission(application_id, queue);
        result = connection.submit_application(body, user).await;
        if !result.as_ref().is_err_and(DriverError::is_rejection) {
            break;
        }
    }
    result
}

pub fn is_unfinished_fencing_application(app: &Application) -> bool {
    app.is_unfinished() && app.application_type == FENCING_APPLICATION_TYPE
}

pub async fn kill_fencing_application(
    connection: &mut ActiveConnection,
    app: &Application,
) -> DriverResult<()> {
    connection
        .kill_application(app, "a fencing application only occupies its id")
        .await
        .map_err(DriverError::with_public_cause)
}

/// The ApplicationMaster is unmanaged, so it is allocated no container even if `queue` accepts it.
fn build_fencing_submission(application_id: &str, queue: &str) -> String {
    let body = json!({
        "application-id": application_id,
        "application-name": "schedgate fencing application (runs nothing)",
        "application-type": FENCING_APPLICATION_TYPE,
        "queue": queue,
        "unmanaged-AM": true,
        "max-app-attempts": 1,
    });
    body.to_string()
}
