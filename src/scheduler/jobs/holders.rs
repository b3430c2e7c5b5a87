//! The usage of the active jobs by cluster, queue and user, for listing the largest users of a resource.

use std::{cmp::Reverse, collections::hash_map::Entry};

use foldhash::HashMap;

use crate::{
    job::Job,
    queue_path::is_within,
    resources::Resources,
    scheduler::{
        decision::{Holder, Holders},
        limits::{LimitCheck, LimitKind},
        state::{Cluster, SchedulingState},
    },
};

const MAX_LISTED_HOLDERS: usize = 3;

#[derive(PartialEq, Eq, Hash)]
struct HolderKey {
    queue: String,
    user: String,
    partition: String,
}

/// A [`Holder`] on one cluster.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct HolderRef<'a> {
    queue: &'a str,
    user: &'a str,
    is_external: bool,
}

#[derive(Default)]
pub struct HolderIndex {
    usage_by_cluster: HashMap<String, HashMap<HolderKey, Resources>>,
}

impl HolderIndex {
    /// A `sign` of -1 subtracts the job's usage.
    pub fn add_job(&mut self, job: &Job, sign: i64) {
        let holders = self
            .usage_by_cluster
            .entry(job.cluster().to_owned())
            .or_default();

        for (partition, usage) in job.iter_quota_usage() {
            let key = HolderKey {
                queue: job.queue.clone(),
                user: job.user.clone(),
                partition: partition.to_owned(),
            };
            let mut entry = match holders.entry(key) {
                Entry::Occupied(entry) => entry,
                Entry::Vacant(entry) => entry.insert_entry(Resources::ZERO),
            };
            *entry.get_mut() += &usage.multiply_by(sign);
            if entry.get().is_zero() {
                entry.remove();
            }
        }
    }

    /// The largest holders of the first resource in which `check` has a shortfall, if it checks a
    /// cluster's capacity or a queue's maximum. The cost grows with the number of users who have
    /// active jobs there.
    pub fn find_holders(&self, state: &SchedulingState, check: &LimitCheck) -> Option<Holders> {
        let (clusters, queue): (Vec<&Cluster>, _) = match check.kind {
            LimitKind::ClusterCapacity => (vec![state.clusters.get(&check.subject)?], None),
            LimitKind::QueueMaximum => (state.clusters.iter().collect(), Some(&check.subject)),
            _ => return None,
        };
        let shortfall = check.compute_shortfall();
        let resource = shortfall.iter_nonzero_names().next()?;
        let partition = check.partition.as_deref()?;

        let mut amounts = HashMap::<HolderRef, i64>::default();
        for cluster in clusters {
            for (holder, name, used) in self.iter_usage(cluster) {
                let is_counted = match queue {
                    Some(queue) => name == partition && is_within(holder.queue, queue),
                    None => cluster.uses_nodes_of(name, partition),
                };
                let amount = used.get_amount(resource);
                if is_counted && amount > 0 {
                    let sum = amounts.entry(holder).or_default();
                    *sum = sum.saturating_add(amount);
                }
            }
        }

        let mut ranked: Vec<_> = amounts
            .into_iter()
            .map(|(holder, sum)| (Reverse(sum), holder))
            .collect();
        if ranked.len() > MAX_LISTED_HOLDERS {
            ranked.select_nth_unstable(MAX_LISTED_HOLDERS);
            ranked.truncate(MAX_LISTED_HOLDERS);
        }
        ranked.sort_unstable();

        let largest = ranked.iter().map(|(Reverse(amount), holder)| Holder {
            user: holder.user.to_owned(),
            queue: holder.queue.to_owned(),
            amount: *amount,
            is_external: holder.is_external,
        });
        (!ranked.is_empty()).then(|| Holders {
            resource: resource.to_owned(),
            largest: largest.collect(),
        })
    }

    /// Each holder on `cluster`, with a partition and its usage there.
    fn iter_usage<'a>(
        &'a self,
        cluster: &'a Cluster,
    ) -> impl Iterator<Item = (HolderRef<'a>, &'a str, &'a Resources)> {
        let own_entries = self
            .usage_by_cluster
            .get(cluster.id())
            .into_iter()
            .flatten();
        let own_usage = own_entries.map(|(key, used)| {
            let holder = HolderRef {
                queue: &key.queue,
                user: &key.user,
                is_external: false,
            };
            (holder, key.partition.as_str(), used)
        });

        let external_usage = cluster.get_external_usage().iter().map(|entry| {
            let holder = HolderRef {
                queue: &entry.queue,
                user: &entry.user,
                is_external: true,
            };
            (holder, entry.partition.as_str(), &entry.used)
        });
        own_usage.chain(external_usage)
    }
}
