//! Running sums of the usage that one cluster counts against the limits of its own queues.

use std::{collections::BTreeMap, sync::Arc};

use imbl::OrdMap;

use crate::{
    job::Job,
    queue_path::iter_ancestors,
    resources::{Resources, get_by_partition},
    scheduler::cluster_report::ExternalUsage,
};

/// The usage of a set of applications.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ApplicationUsage {
    application_count: i64,
    /// The resources of all containers, by partition. It has no zero entries.
    total: BTreeMap<String, Resources>,
    /// The resources of the ApplicationMasters, by partition. It has no zero entries.
    masters: BTreeMap<String, Resources>,
}

static NO_USAGE: ApplicationUsage = ApplicationUsage {
    application_count: 0,
    total: BTreeMap::new(),
    masters: BTreeMap::new(),
};
static NO_RESOURCES: Resources = Resources::ZERO;

impl ApplicationUsage {
    pub fn application_count(&self) -> i64 {
        self.application_count
    }

    pub fn get_total(&self, partition: &str) -> &Resources {
        get_by_partition(&self.total, partition).unwrap_or(&NO_RESOURCES)
    }

    pub fn get_masters(&self, partition: &str) -> &Resources {
        get_by_partition(&self.masters, partition).unwrap_or(&NO_RESOURCES)
    }

    fn from_job(job: &Job) -> Self {
        let requirements = &job.requirements;
        let mut usage = Self {
            application_count: 1,
            ..Self::default()
        };

        for (partition, amounts) in job.iter_quota_usage() {
            add_amount(&mut usage.total, partition, &amounts);
        }
        add_amount(
            &mut usage.masters,
            requirements.get_first_stage_partition(),
            &requirements.master_container,
        );
        usage
    }

    fn from_external(external: &ExternalUsage) -> Self {
        let mut usage = Self {
            application_count: external.application_count,
            ..Self::default()
        };
        add_amount(&mut usage.total, &external.partition, &external.used);
        add_amount(&mut usage.masters, &external.partition, &external.masters);
        usage
    }

    /// A `sign` of -1 subtracts `other`.
    fn add_usage(&mut self, other: &Self, sign: i64) {
        self.application_count += other.application_count * sign;
        for (partition, amount) in &other.total {
            add_amount(&mut self.total, partition, &amount.multiply_by(sign));
        }
        for (partition, amount) in &other.masters {
            add_amount(&mut self.masters, partition, &amount.multiply_by(sign));
        }
    }
}

fn add_amount(by_partition: &mut BTreeMap<String, Resources>, partition: &str, amount: &Resources) {
    let sum = by_partition.entry(partition.to_owned()).or_default();
    *sum += amount;
    if sum.is_zero() {
        by_partition.remove(partition);
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
struct QueueEntry {
    /// Includes the queue's descendants.
    usage: ApplicationUsage,
    /// Empty for a parent queue.
    users: OrdMap<Arc<str>, Arc<ApplicationUsage>>,
}

/// The usage of the gateway's active jobs and of external applications, by global queue path. Only
/// queues and users with usage have an entry. Cheap to clone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterQueueUsage {
    queues: OrdMap<Arc<str>, Arc<QueueEntry>>,
}

impl ClusterQueueUsage {
    /// The usage of the queue at `path` and of its descendants.
    pub fn get_queue(&self, path: &str) -> &ApplicationUsage {
        self.queues
            .get(path)
            .map_or(&NO_USAGE, |entry| &entry.usage)
    }

    pub fn get_user(&self, leaf: &str, user: &str) -> &ApplicationUsage {
        let usage = self
            .queues
            .get(leaf)
            .and_then(|entry| entry.users.get(user));
        usage.map_or(&NO_USAGE, |usage| usage)
    }

    /// The users who have usage in `leaf`, in order of name.
    pub fn iter_users(&self, leaf: &str) -> impl Iterator<Item = &str> {
        let entry = self.queues.get(leaf).into_iter();
        entry.flat_map(|entry| entry.users.keys().map(|user| &**user))
    }

    /// A `sign` of -1 subtracts the job's usage.
    pub(super) fn add_job(&mut self, job: &Job, sign: i64) {
        self.add_usage(
            &job.queue,
            &job.user,
            &ApplicationUsage::from_job(job),
            sign,
        );
    }

    /// A `sign` of -1 subtracts `entries`.
    pub(super) fn add_external(&mut self, entries: &[ExternalUsage], sign: i64) {
        for entry in entries.iter().filter(|entry| !entry.queue.is_empty()) {
            let usage = ApplicationUsage::from_external(entry);
            self.add_usage(&entry.queue, &entry.user, &usage, sign);
        }
    }

    fn add_usage(&mut self, leaf: &str, user: &str, usage: &ApplicationUsage, sign: i64) {
        for path in iter_ancestors(leaf) {
            let entry = Arc::make_mut(self.queues.entry(path.into()).or_default());
            entry.usage.add_usage(usage, sign);

            if path.len() == leaf.len() {
                let user_usage = Arc::make_mut(entry.users.entry(user.into()).or_default());
                user_usage.add_usage(usage, sign);
                if *user_usage == NO_USAGE {
                    entry.users.remove(user);
                }
            }
            if entry.usage == NO_USAGE {
                self.queues.remove(path);
            }
        }
    }
}
