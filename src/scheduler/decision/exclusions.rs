//! A bounded summary of why each cluster was excluded for a job.

use crate::scheduler::state::{ClusterSet, FilterReason};

const MAX_LISTED_CLUSTERS: usize = 5;

#[derive(Clone, Debug, PartialEq)]
pub struct ClusterExclusions {
    /// The id and the reason of the first `MAX_LISTED_CLUSTERS` clusters.
    pub listed: Vec<(String, FilterReason)>,
    pub unlisted_count: usize,
}

impl ClusterExclusions {
    /// `filter_results` has one entry for each of `clusters`, and all are errors.
    pub fn new(clusters: &ClusterSet, filter_results: &[Result<(), FilterReason>]) -> Self {
        let mut listed: Vec<_> = clusters
            .iter()
            .zip(filter_results)
            .filter_map(|(cluster, result)| Some((cluster.id().to_owned(), result.err()?)))
            .collect();
        // A pinned job's own cluster sorts first, so that truncation retains it.
        listed.sort_by_key(|(_, reason)| *reason == FilterReason::PinnedToOtherCluster);
        listed.truncate(MAX_LISTED_CLUSTERS);

        Self {
            listed,
            unlisted_count: filter_results.len().saturating_sub(MAX_LISTED_CLUSTERS),
        }
    }
}
