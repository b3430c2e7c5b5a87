//! The jobs that were submitted to a master without the gateway, and their usage.
//!
//! A job counts until the master shows that it has finished. Absence from a list shows that only if
//! the list has another job of the same job cluster, since a job cluster is omitted as a whole.

use std::collections::{HashMap, HashSet};

use super::job_view::MantisJobView;
use crate::{
    clusters::runtime::{ExternalUsageAggregator, UsageKey},
    error::truncate_for_message,
    resources::Resources,
    scheduler::ExternalUsage,
};

#[derive(Default)]
pub struct ExternalJobs {
    jobs_by_mantis_id: HashMap<String, ExternalJob>,
}

struct ExternalJob {
    user: String,
    used: Resources,
}

impl ExternalJobs {
    pub fn contains_job(&self, mantis_id: &str) -> bool {
        self.jobs_by_mantis_id.contains_key(mantis_id)
    }

    pub fn record_job(&mut self, view: &MantisJobView) {
        let job = ExternalJob {
            user: truncate_for_message(view.user()).replace(char::is_control, " "),
            used: view.compute_usage(),
        };
        self.jobs_by_mantis_id
            .insert(view.mantis_id().to_owned(), job);
    }

    pub fn remove_job(&mut self, mantis_id: &str) {
        self.jobs_by_mantis_id.remove(mantis_id);
    }

    /// Removes the jobs that `live_ids` shows to have finished. Returns the ids of the other jobs that
    /// it omits, whose state is unknown.
    pub fn remove_finished_jobs(&mut self, live_ids: &HashSet<String>) -> Vec<String> {
        let listed_job_clusters: HashSet<_> =
            live_ids.iter().map(|id| get_job_cluster_name(id)).collect();
        self.jobs_by_mantis_id.retain(|id, _| {
            live_ids.contains(id) || !listed_job_clusters.contains(get_job_cluster_name(id))
        });

        let ids = self.jobs_by_mantis_id.keys();
        ids.filter(|id| !live_ids.contains(*id)).cloned().collect()
    }

    /// Sums the usage by user. Each of `unread_ids` counts, for no user, as the largest known job of its
    /// job cluster. Returns `None` if one of them has no such job.
    pub fn aggregate_usage(&self, unread_ids: &HashSet<String>) -> Option<Vec<ExternalUsage>> {
        let mut aggregator = ExternalUsageAggregator::default();
        let mut max_by_job_cluster = HashMap::<_, Resources>::new();

        for (id, job) in &self.jobs_by_mantis_id {
            let key = UsageKey {
                user: &job.user,
                ..UsageKey::default()
            };
            aggregator.add_usage(key, &job.used);

            let max_used = max_by_job_cluster
                .entry(get_job_cluster_name(id))
                .or_default();
            *max_used = max_used.componentwise_max(&job.used);
        }

        for id in unread_ids {
            let estimate = max_by_job_cluster.get(get_job_cluster_name(id))?;
            aggregator.add_usage(UsageKey::default(), estimate);
        }
        Some(aggregator.into_totals())
    }
}

/// A Mantis id has the form `NAME-NUMBER`.
fn get_job_cluster_name(mantis_id: &str) -> &str {
    mantis_id
        .rsplit_once('-')
        .map_or(mantis_id, |(name, _)| name)
}
