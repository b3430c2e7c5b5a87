//! Determines the state of a job that may have been sent, and then resends, kills or finishes it.
//!
//! `dispatch` has the at-most-once argument that these steps implement.

use prost::Message;
use tokio::time::sleep;

use super::{
    application::Application,
    cluster::YarnCluster,
    connection::ActiveConnection,
    driver_state::YarnDriverState,
    fencing::{
        FenceOutcome, fence_application_id, is_unfinished_fencing_application,
        kill_fencing_application,
    },
    rest::{MAX_STATUS_CHECKS, create_status_check_backoff},
    status::{get_kill_request, is_job_application, to_job_update},
    transport::JobSubmission,
};
use crate::{
    clusters::runtime::{AssignedJob, DriverError, DriverResult, ErrorKind},
    job::{JobUpdate, Outcome, StatusChange},
    pb::JobState,
};

/// After this many submissions that created no application, the job counts as rejected.
const MAX_SEND_COUNT: u32 = 5;

pub async fn reconcile_dispatched_job(
    cluster: &YarnCluster,
    assigned: AssignedJob<'_>,
) -> DriverResult<()> {
    let application_id = &assigned.assignment.external_id;
    let mut connection = cluster.pool.acquire_connection().await?;
    let mut reconciler = Reconciler {
        cluster,
        connection: &mut connection,
        assigned,
        driver_state: YarnDriverState::from_assignment(assigned.assignment),
        rejection: None,
    };

    let mut backoff = create_status_check_backoff();
    for _ in 0..MAX_STATUS_CHECKS {
        let next_step = match reconciler
            .connection
            .find_application(application_id)
            .await?
        {
            Some(app) => reconciler.handle_existing_application(&app).await?,
            None => reconciler.handle_missing_application().await?,
        };

        match next_step {
            NextStep::StoreUpdate(update) => {
                drop(connection);
                cluster.runtime.update_job(*update).await?;
                return Ok(());
            }
            NextStep::WaitForPoll => return Ok(()),
            NextStep::CheckAfterDelay => sleep(backoff.next_delay()).await,
            NextStep::CheckImmediately => {}
        }
    }

    let message = format!("{application_id} has not finished yet");
    Err(DriverError::new(ErrorKind::Indeterminate, message))
}

enum NextStep {
    StoreUpdate(Box<JobUpdate>),
    WaitForPoll,
    CheckAfterDelay,
    CheckImmediately,
}

/// The state of one call of [`reconcile_dispatched_job`].
struct Reconciler<'a> {
    cluster: &'a YarnCluster,
    connection: &'a mut ActiveConnection,
    assigned: AssignedJob<'a>,
    driver_state: YarnDriverState,
    /// The error that prevents resending the job. It is stored only after the id is fenced, because an earlier
    /// request may still arrive.
    rejection: Option<DriverError>,
}

impl Reconciler<'_> {
    /// Handles the application that has the job's application id.
    async fn handle_existing_application(&mut self, app: &Application) -> DriverResult<NextStep> {
        let assigned = self.assigned;

        if is_job_application(app, assigned) {
            if app.is_unfinished()
                && let Some(kill_request) = get_kill_request(app, assigned)
            {
                self.cluster
                    .kill_job_application(self.connection, app, assigned, &kill_request.reason)
                    .await?;
                return Ok(NextStep::CheckAfterDelay);
            }
            return Ok(NextStep::StoreUpdate(Box::new(to_job_update(
                app, assigned,
            ))));
        }

        if is_unfinished_fencing_application(app) {
            kill_fencing_application(self.connection, app).await?;
            return Ok(NextStep::CheckAfterDelay);
        }

        // Another application occupies the id, so the job can no longer start.
        let update = if self.verify_never_ran().await? {
            self.build_never_ran_update()
        } else {
            self.build_lost_update()
        };
        Ok(NextStep::StoreUpdate(Box::new(update)))
    }

    async fn handle_missing_application(&mut self) -> DriverResult<NextStep> {
        let AssignedJob { job, assignment } = self.assigned;

        // The job's only request has already arrived, so no delayed request needs fencing.
        if job.state() != JobState::Assigned && self.driver_state.send_count == 1 {
            return Ok(NextStep::StoreUpdate(Box::new(self.build_lost_update())));
        }

        if self.rejection.is_none()
            && assignment.stop_request.is_none()
            && self.verify_never_ran().await?
        {
            return self.resend_job().await;
        }

        let application_id = &assignment.external_id;
        match fence_application_id(self.cluster, self.connection, application_id, job).await? {
            FenceOutcome::Occupied => Ok(NextStep::CheckImmediately),
            FenceOutcome::Rejected(error) => {
                Err(error.with_context(&format!("cannot fence {application_id}")))
            }
        }
    }

    /// Returns whether the job has certainly never run. Call it only after a lookup of the
    /// application id did not find the job.
    async fn verify_never_ran(&mut self) -> DriverResult<bool> {
        let job = self.assigned.job;
        let sentinel_id = &self.driver_state.sentinel_id;

        // A job that was restored from a backup may have been requeued and run on another cluster since.
        if job.state() != JobState::Assigned || job.restore_hold || sentinel_id.is_empty() {
            return Ok(false);
        }

        let sentinel = self.connection.find_application(sentinel_id).await?;
        Ok(sentinel.is_some_and(|sentinel| !sentinel.is_unfinished()))
    }

    /// Commits the incremented send count, and then sends the job with the same application id.
    async fn resend_job(&mut self) -> DriverResult<NextStep> {
        let AssignedJob { job, assignment } = self.assigned;
        let runtime = &self.cluster.runtime;
        // An outage of the RPC port must not count against `MAX_SEND_COUNT`.
        if self
            .cluster
            .client
            .rpc()
            .is_some_and(|rpc| !rpc.is_active())
        {
            return Ok(NextStep::WaitForPoll);
        }
        let submission =
            match JobSubmission::from_job(self.cluster, job, &assignment.external_id).await {
                Ok(submission) => submission,
                Err(error) if error.kind() == ErrorKind::Rejected => {
                    self.rejection = Some(error);
                    return Ok(NextStep::CheckImmediately);
                }
                Err(error) => return Err(error),
            };

        let send_count = self.driver_state.send_count.saturating_add(1);
        let driver_state = YarnDriverState {
            send_count,
            output_key: submission.output_key.clone(),
            ..self.driver_state.clone()
        };
        let intent = JobUpdate {
            driver_state: Some(driver_state.encode_to_vec()),
            ..self.assigned.build_update(StatusChange::Unchanged)
        };
        let Some(updated_job) = runtime.update_job(intent).await? else {
            return Ok(NextStep::WaitForPoll);
        };
        if updated_job.state() != JobState::Assigned || updated_job.get_stop_request().is_some() {
            return Ok(NextStep::WaitForPoll);
        }

        let can_resend = send_count < MAX_SEND_COUNT;
        let rejection = match submission
            .send_request(self.cluster, Some(self.connection))
            .await
        {
            Ok(()) if can_resend => return Ok(NextStep::WaitForPoll),
            Ok(()) => DriverError::new(
                ErrorKind::Rejected,
                format!(
                    "the ResourceManager accepted the job {MAX_SEND_COUNT} times, but created no application"
                ),
            ),
            Err(error) => match error.kind() {
                ErrorKind::Rejected => error,
                ErrorKind::NotSent | ErrorKind::Indeterminate if !can_resend => error,
                kind => {
                    if kind == ErrorKind::Unauthorized {
                        self.cluster
                            .dispatch_probe
                            .record_rejection(runtime, &error);
                    }
                    self.cluster
                        .report_submission_retry(self.assigned, &error)
                        .await?;
                    return Err(error);
                }
            },
        };

        self.rejection = Some(rejection);
        Ok(NextStep::CheckAfterDelay)
    }

    fn build_lost_update(&self) -> JobUpdate {
        let application_id = &self.assigned.assignment.external_id;
        let message = format!(
            "the ResourceManager has no record of {application_id}, and may have run and evicted it"
        );
        let outcome = Outcome::new(JobState::Lost, message);
        self.assigned.build_update(StatusChange::Finished(outcome))
    }

    /// Returns the update for a job that never ran, and whose application id is occupied.
    fn build_never_ran_update(&self) -> JobUpdate {
        let assignment = self.assigned.assignment;

        if let Some(stop_request) = &assignment.stop_request {
            return self
                .assigned
                .build_update(StatusChange::Finished(stop_request.to_outcome()));
        }
        if let Some(rejection) = &self.rejection {
            return rejection.to_rejected_update(self.assigned);
        }

        let reason = format!(
            "another application had the id {} before the job arrived",
            assignment.external_id
        );
        // A fixed id remains occupied on this cluster.
        let status = match self.assigned.job.application {
            Some(_) => StatusChange::Rejected(reason),
            None => StatusChange::Requeued(reason),
        };
        self.assigned.build_update(status)
    }
}
