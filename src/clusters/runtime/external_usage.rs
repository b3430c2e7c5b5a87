//! Sums the resources of work that was submitted to a cluster without the gateway.

use std::collections::BTreeMap;

use crate::{resources::Resources, scheduler::ExternalUsage};

/// The key by which external usage is summed. A field is empty if the cluster does not report it.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct UsageKey<'a> {
    pub partition: &'a str,
    /// A global queue path.
    pub queue: String,
    pub user: &'a str,
}

#[derive(Default)]
pub struct ExternalUsageAggregator<'a> {
    totals: BTreeMap<UsageKey<'a>, ExternalUsage>,
}

impl<'a> ExternalUsageAggregator<'a> {
    pub fn add_usage(&mut self, key: UsageKey<'a>, used: &Resources) {
        self.totals.entry(key).or_default().used += used;
    }

    /// Counts one application, whose ApplicationMaster has the size `master`.
    pub fn add_application(&mut self, key: UsageKey<'a>, master: &Resources) {
        let total = self.totals.entry(key).or_default();
        total.application_count += 1;
        total.masters += master;
    }

    /// Returns one total for each key, in the order of the keys.
    pub fn into_totals(self) -> Vec<ExternalUsage> {
        self.totals
            .into_iter()
            .map(|(key, total)| ExternalUsage {
                partition: key.partition.to_owned(),
                queue: key.queue,
                user: key.user.to_owned(),
                ..total
            })
            .collect()
    }
}
