//! Cancels a pending application that requires its client, once that client has stopped polling. Such clients
//! exit without killing their application.

use std::{sync::Arc, time::Duration};

use tracing::debug;

use crate::{
    error::Result,
    gateway::{
        Batch, Gateway, Role,
        client_polls::{IdleTimes, is_awaited_by_client},
    },
    job::JobId,
};

/// A Tez session that receives no query within this timeout terminates itself.
pub const DEFAULT_ABANDONMENT_TIMEOUT: Duration = Duration::from_mins(5);
/// A sweep reads every unfinished application, so the number of sweeps per timeout is fixed, not their interval.
const SWEEPS_PER_TIMEOUT: u32 = 20;

pub async fn run_abandonment_loop(gateway: Arc<Gateway>, timeout: Duration) {
    // Each sweep adds `interval` to the idle times even if it is delayed, which excludes process suspensions.
    let interval = timeout / SWEEPS_PER_TIMEOUT;
    let mut idle_times = IdleTimes::default();
    let mut epoch = 0;

    loop {
        tokio::time::sleep(interval).await;
        let polled_jobs = gateway.client_polls.take_polled_jobs();
        let snapshot = gateway.get_snapshot();
        if snapshot.role != Role::Leader || snapshot.epoch != epoch {
            idle_times = IdleTimes::default();
            epoch = snapshot.epoch;
        }

        let applications = snapshot.state.applications.iter();
        let job_ids = applications
            .filter(|job| is_awaited_by_client(job))
            .map(|job| job.id());
        let abandoned_jobs = idle_times.sweep_jobs(job_ids, &polled_jobs, interval, timeout);
        drop(snapshot);

        if !abandoned_jobs.is_empty()
            && let Err(error) = cancel_abandoned_jobs(&gateway, abandoned_jobs, timeout).await
        {
            debug!(%error, "cannot cancel the abandoned applications");
        }
    }
}

async fn cancel_abandoned_jobs(
    gateway: &Gateway,
    job_ids: Vec<JobId>,
    timeout: Duration,
) -> Result<()> {
    let reason = format!(
        "the application needs its client, which has not requested its status for {} (abandoned_after)",
        humantime::format_duration(timeout)
    );
    let cancel_slice = move |batch: &mut Batch, job_ids: Vec<JobId>| {
        for job_id in job_ids {
            // The job may have been dispatched since the sweep.
            if let Some(job) = batch.scheduler.find_job(job_id)
                && is_awaited_by_client(&job)
            {
                batch.scheduler.cancel_job(job, &reason, "");
            }
        }
        Ok(Vec::<()>::new())
    };

    gateway
        .run_sliced_command(job_ids, |_| 1, cancel_slice)
        .await?;
    Ok(())
}
