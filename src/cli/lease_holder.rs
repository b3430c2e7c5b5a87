//! The fields of a lease that `run` and the agent retain in order to report on its job.

use std::time::Duration;

use crate::pb::{self, JobState};

/// The response to a renewal also carries a cancellation, so renewals are more frequent than the lease requires.
const MAX_RENEWAL_INTERVAL: Duration = Duration::from_secs(2);
const MIN_RENEWALS_PER_LEASE: u32 = 4;

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct LeaseHolder {
    job_id: String,
    token: String,
    renewal_interval: Duration,
}

impl LeaseHolder {
    pub fn new(lease: &pb::Lease) -> Self {
        let renewal_interval = match lease.duration.map(Duration::try_from) {
            Some(Ok(duration)) if !duration.is_zero() => {
                MAX_RENEWAL_INTERVAL.min(duration / MIN_RENEWALS_PER_LEASE)
            }
            _ => MAX_RENEWAL_INTERVAL,
        };

        Self {
            job_id: lease.job.as_ref().map_or("", |job| &job.id).to_owned(),
            token: lease.token.clone(),
            renewal_interval,
        }
    }

    pub fn job_id(&self) -> &str {
        &self.job_id
    }

    pub fn renewal_interval(&self) -> Duration {
        self.renewal_interval
    }

    pub fn build_report(&self, state: JobState) -> pb::JobReport {
        pb::JobReport {
            job_id: self.job_id.clone(),
            token: self.token.clone(),
            state: state.into(),
            ..Default::default()
        }
    }
}
