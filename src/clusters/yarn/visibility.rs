//! Detects applications that the ResourceManager hides from the gateway, by comparing its list with its metrics.
//!
//! ACLs hide an application's allocation from a reader who is not an administrator. With
//! `yarn.webapp.filter-entity-list-by-user`, the list omits the whole application.

use std::time::Instant;

use super::{application::Application, rest_types::ClusterMetrics};
use crate::{job::Job, pb::JobState, resources::Resources};

/// The applications and usage that were hidden from one poll.
#[derive(Clone, Debug)]
pub struct Visibility {
    /// When the poll started.
    pub polled_at: Instant,
    /// The metrics count more unfinished applications than the list contains.
    pub omits_applications: bool,
    /// The list omits applications, or their allocations.
    pub hides_usage: bool,
    /// The allocation in the metrics that no listed application accounts for. Zero unless `hides_usage`.
    hidden_usage: Resources,
}

impl Visibility {
    /// Compares `metrics` with `apps`, which were listed afterwards. An application that finished after
    /// `previous_finish_time_ms` may still be counted in `metrics`.
    pub fn new(
        polled_at: Instant,
        metrics: Option<&ClusterMetrics>,
        apps: &[Application],
        previous_finish_time_ms: i64,
    ) -> Self {
        let listed_count = apps
            .iter()
            .filter(|app| app.is_unfinished() || app.finished_time > previous_finish_time_ms)
            .count();
        let omits_applications =
            metrics.is_some_and(|metrics| metrics.count_unfinished_apps() > listed_count);
        let hides_usage = omits_applications || apps.iter().any(|app| app.started_time == 0);

        let mut hidden_usage = Resources::ZERO;
        if hides_usage && let Some(metrics) = metrics {
            hidden_usage = metrics.get_allocated();
            for app in apps {
                hidden_usage = subtract_usage(&hidden_usage, &app.compute_total_usage());
            }
        }

        Self {
            polled_at,
            omits_applications,
            hides_usage,
            hidden_usage,
        }
    }

    /// Returns the hidden usage that is not that of `hidden_jobs`: the gateway's jobs with no listed allocation.
    pub fn compute_external_usage<'a>(
        &self,
        hidden_jobs: impl Iterator<Item = &'a Job>,
    ) -> Resources {
        let mut external_usage = self.hidden_usage.clone();

        for job in hidden_jobs {
            let Some(assignment) = &job.assignment else {
                continue;
            };

            // ACLs also hide the allocation of an application that is read by its id.
            if job.requirements.launch().is_yarn_application() && job.state() == JobState::Running {
                external_usage = subtract_usage(&external_usage, &job.get_quota_usage());
            } else {
                external_usage = subtract_usage(&external_usage, &assignment.reported_usage);
            }
        }
        external_usage
    }
}

fn subtract_usage(total: &Resources, used: &Resources) -> Resources {
    total.zip_with(used, |total, used| (total - used).max(0))
}
