//! Looks up lost jobs, to store the result of one that finished while the gateway was not tracking it.

use std::{collections::HashSet, sync::Arc};

use url::Url;

use super::{
    client::MantisClient,
    lookup::{MAX_READS_PER_POLL, UnmatchedJobs},
};
use crate::{
    clusters::runtime::{DriverResult, RuntimeHandle},
    job::{JobId, JobUpdate},
};

const POLLS_PER_PAGE: usize = 30;

/// A repeating scan of the cluster's lost jobs, from the newest to the oldest.
#[derive(Default)]
pub struct LostJobScan {
    /// The exclusive upper bound of the next page; `None` at the start of a scan.
    before_id: Option<JobId>,
}

impl LostJobScan {
    /// Looks up the next page, if one is due at `poll_count`.
    pub async fn look_up_next_page(
        &mut self,
        runtime: &RuntimeHandle,
        client: &MantisClient,
        master_url: &Url,
        poll_count: usize,
    ) -> DriverResult<Vec<JobUpdate>> {
        if poll_count % POLLS_PER_PAGE != 1 {
            return Ok(Vec::new());
        }

        let context = &runtime.context;
        let (page, next_before_id) = context
            .list_lost_jobs(self.before_id, MAX_READS_PER_POLL)
            .await?;
        self.before_id = next_before_id;

        // A job that has reappeared uses quota, so every poll tracks it.
        let page = page.into_iter().filter(|job| !job.uses_quota());
        let jobs: Vec<_> = page.map(Arc::new).collect();
        let updates = UnmatchedJobs::new(&jobs, master_url)
            .look_up_jobs(client, &HashSet::new(), poll_count)
            .await;
        Ok(updates)
    }
}
