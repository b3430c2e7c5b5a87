//! Lists a master's unfinished jobs, and determines whether the result can be incomplete.
//!
//! A master omits from a list every job cluster that does not respond within 500 ms, and still
//! returns 200. The full list is expensive, so that is common; for the list of ids it is rare. In
//! both, the only indicator of an omission is the response time.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use url::Url;

use super::{
    client::{JobList, MantisClient},
    job_view::MantisJobView,
};
use crate::clusters::runtime::DriverResult;

/// The time for which a master waits for each job cluster.
const JOB_CLUSTER_TIMEOUT: Duration = Duration::from_millis(500);
/// A full list that omits more ids than this is assumed to overload the master.
const MAX_OMITTED_JOBS: usize = 32;
/// The number of polls without a full list, after one that overloaded the master.
const FULL_LIST_BACKOFF_POLLS: usize = 10;

pub struct Listing {
    /// The views of some or all of `live_ids`.
    pub views: Vec<MantisJobView>,
    /// The Mantis ids in either list.
    pub live_ids: HashSet<String>,
    /// False if `live_ids` may omit a job cluster.
    pub is_complete: bool,
    pub master_url: Url,
}

impl Listing {
    fn add_views(&mut self, views: Vec<MantisJobView>) {
        let ids = views.iter().map(|view| view.mantis_id().to_owned());
        self.live_ids.extend(ids);
        self.views = views;
    }
}

#[derive(Default)]
pub struct JobLister {
    remaining_backoff_polls: usize,
    /// The shortest measured duration of a request that involves no job cluster.
    min_latency: Option<Duration>,
}

impl JobLister {
    pub async fn list_unfinished_jobs(&mut self, client: &MantisClient) -> DriverResult<Listing> {
        // The ids are requested first, because the full list loads the job clusters.
        let started_at = Instant::now();
        let Some(id_list) = client.list_unfinished_job_ids().await? else {
            return self.list_without_ids(client).await;
        };
        let duration = started_at.elapsed();
        let mut listing = Listing {
            views: Vec::new(),
            is_complete: self.is_complete(client, id_list.ids.len(), duration).await,
            live_ids: id_list.ids,
            master_url: id_list.master_url,
        };

        if self.remaining_backoff_polls > 0 || !listing.is_complete {
            self.remaining_backoff_polls = self.remaining_backoff_polls.saturating_sub(1);
            return Ok(listing);
        }

        // A failure equals an empty list: the poll then reads the jobs by id.
        match client.list_unfinished_jobs().await {
            Ok(list) => listing.add_views(list.views),
            Err(error) => tracing::debug!(%error, "cannot read the full list of Mantis jobs"),
        }
        if listing.live_ids.len() > listing.views.len() + MAX_OMITTED_JOBS {
            self.remaining_backoff_polls = FULL_LIST_BACKOFF_POLLS;
        }
        Ok(listing)
    }

    async fn list_without_ids(&mut self, client: &MantisClient) -> DriverResult<Listing> {
        let started_at = Instant::now();
        let JobList { views, master_url } = client.list_unfinished_jobs().await?;

        let mut listing = Listing {
            views: Vec::new(),
            live_ids: HashSet::new(),
            is_complete: self
                .is_complete(client, views.len(), started_at.elapsed())
                .await,
            master_url,
        };
        listing.add_views(views);
        Ok(listing)
    }

    /// Whether a list of `job_count` jobs that took `duration` was too fast for a job cluster to
    /// have timed out.
    async fn is_complete(
        &mut self,
        client: &MantisClient,
        job_count: usize,
        duration: Duration,
    ) -> bool {
        if duration < JOB_CLUSTER_TIMEOUT {
            return true;
        }
        // An overloaded master also delays the request that measures the latency.
        if job_count == 0 {
            return false;
        }

        // Network latency can account for the duration.
        let started_at = Instant::now();
        if client.check_ready().await.is_ok() {
            let latency = started_at.elapsed();
            self.min_latency = Some(self.min_latency.map_or(latency, |min| min.min(latency)));
        }
        let processing_time = duration.saturating_sub(self.min_latency.unwrap_or_default());
        processing_time < JOB_CLUSTER_TIMEOUT / 2
    }
}
