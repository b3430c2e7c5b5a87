//! The sizes of the benchmarked deployments, and the configuration and requests that are derived from them.
//!
//! Each `select_*` and `build_*` method is a pure function of its `sequence_number`.

use std::{collections::BTreeMap, fmt::Write, hash::BuildHasher};

use schedgate::pb::{self, job_definition::Launch, stage::Size};

/// Selects an independent hash function for each value that is derived from a sequence number.
#[derive(Clone, Copy)]
enum HashSeed {
    ParentQueue = 1,
    LeafQueue = 2,
    User = 3,
    RequestIdHigh = 4,
    RequestIdLow = 5,
    LeaseCluster = 6,
}

fn hash_sequence(sequence_number: u64, seed: HashSeed) -> u64 {
    foldhash::quality::FixedState::with_seed(seed as u64).hash_one(sequence_number)
}

/// The leaf queues are `root.p<i>.q<j>`, and the clusters are `c<i>`.
#[derive(Clone, Copy)]
pub struct Workload {
    pub parent_count: u64,
    pub leaves_per_parent: u64,
    pub user_count: u64,
    pub cluster_count: u64,
    /// The capacity of each cluster, in jobs.
    pub jobs_per_cluster: u64,
    pub policy_count: u64,
    pub pending_job_count: u64,
    pub finished_job_count: u64,
}

impl Workload {
    /// Matches the Hadoop benchmark. Every job is assigned immediately.
    pub const SMALL: Self = Self {
        parent_count: 2,
        leaves_per_parent: 5,
        user_count: 64,
        cluster_count: 2,
        jobs_per_cluster: 10_000_000,
        policy_count: 100,
        pending_job_count: 0,
        finished_job_count: 0,
    };

    pub const LARGE: Self = Self {
        parent_count: 50,
        leaves_per_parent: 100,
        user_count: 100_000,
        cluster_count: 100,
        jobs_per_cluster: 100,
        policy_count: 10_000,
        pending_job_count: 1_000_000,
        finished_job_count: 1_000_000,
    };

    /// Replaces `LARGE` under `--quick`.
    pub const LARGE_QUICK: Self = Self {
        jobs_per_cluster: 20,
        policy_count: 1000,
        pending_job_count: 5000,
        finished_job_count: 5000,
        ..Self::LARGE
    };

    /// A large backlog on the two clusters of `SMALL`.
    pub const DEEP_BACKLOG: Self = Self {
        parent_count: 10,
        leaves_per_parent: 100,
        user_count: 10_000,
        jobs_per_cluster: 5000,
        pending_job_count: 1_000_000,
        ..Self::SMALL
    };

    pub fn count_leaves(&self) -> usize {
        (self.parent_count * self.leaves_per_parent) as usize
    }

    /// Counts the leaves, their parents and the root.
    pub fn count_queues(&self) -> usize {
        self.count_leaves() + self.parent_count as usize + 1
    }

    pub fn select_queue(&self, sequence_number: u64) -> String {
        let parent_index =
            hash_sequence(sequence_number, HashSeed::ParentQueue) % self.parent_count;
        let leaf_index =
            hash_sequence(sequence_number, HashSeed::LeafQueue) % self.leaves_per_parent;
        format!("root.p{parent_index}.q{leaf_index}")
    }

    pub fn select_user(&self, sequence_number: u64) -> String {
        let user_index = hash_sequence(sequence_number, HashSeed::User) % self.user_count;
        format!("user{user_index}")
    }

    pub fn select_cluster(&self, sequence_number: u64) -> String {
        format!("c{}", sequence_number % self.cluster_count)
    }

    pub fn select_lease_cluster(&self, sequence_number: u64) -> String {
        self.select_cluster(hash_sequence(sequence_number, HashSeed::LeaseCluster))
    }

    /// Returns the queue of a stored policy. It is not in the queue tree, so the policy does not affect routing.
    pub fn select_policy_queue(&self, sequence_number: u64) -> String {
        format!("root.other{}", sequence_number % self.policy_count)
    }

    /// One job in 100 has a `pipeline` label.
    pub fn build_job(&self, sequence_number: u64) -> pb::JobDefinition {
        let resources = pb::Resources {
            memory_mb: 1024,
            vcores: 1.0,
            ..Default::default()
        };
        let stage = pb::Stage {
            instances: 1,
            size: Some(Size::Resources(resources)),
            ..Default::default()
        };
        let task = pb::TaskLaunch {
            command: vec!["true".into()],
            ..Default::default()
        };

        let mut job = pb::JobDefinition {
            name: format!("load-{sequence_number}"),
            user: self.select_user(sequence_number),
            queue: self.select_queue(sequence_number),
            stages: vec![stage],
            launch: Some(Launch::Task(task)),
            ..Default::default()
        };
        if sequence_number.is_multiple_of(100) {
            job.labels.insert(
                "pipeline".into(),
                format!("p{}", sequence_number / 100 % 10),
            );
        }
        job
    }

    pub fn build_validate_request(&self, sequence_number: u64) -> pb::ValidateJobRequest {
        let source = pb::validate_job_request::Source::Job(self.build_job(sequence_number));
        pb::ValidateJobRequest {
            source: Some(source),
            ..Default::default()
        }
    }

    pub fn build_policy(&self, sequence_number: u64) -> pb::Policy {
        let first_weight = 1.0 + (sequence_number % 7) as f32;
        let router = BTreeMap::from([("c0".into(), first_weight), ("c1".into(), 1.0)]);
        let weights = pb::PolicyWeights {
            amrm: router.clone(),
            router,
            headroom_alpha: 1.0,
        };

        pb::Policy {
            queue: self.select_policy_queue(sequence_number),
            r#type: "weighted-home".into(),
            weights: Some(weights),
            ..Default::default()
        }
    }

    /// Like `build_policy`, but for a leaf queue of the tree.
    pub fn build_leaf_policy(&self, sequence_number: u64) -> pb::Policy {
        pb::Policy {
            queue: self.select_queue(sequence_number),
            ..self.build_policy(sequence_number)
        }
    }

    /// Returns the policy that routes every job, with weights from 1 to 3.
    pub fn build_default_policy(&self) -> pb::Policy {
        let router = (0..self.cluster_count)
            .map(|index| (self.select_cluster(index), 1.0 + (index % 3) as f32))
            .collect();
        let weights = pb::PolicyWeights {
            router,
            ..Default::default()
        };
        pb::Policy {
            queue: "*".into(),
            weights: Some(weights),
            ..self.build_policy(0)
        }
    }

    /// Returns a capacity-scheduler.xml. `variant` changes one setting, so that a reload is not a no-op.
    pub fn build_queue_config(&self, variant: u64) -> String {
        let mut xml = String::from("<configuration>\n");
        append_property(&mut xml, "maximum-applications", 2_000_000_000 - variant);

        append_child_queues(&mut xml, "root", 'p', self.parent_count);
        for parent_index in 0..self.parent_count {
            let parent_path = format!("root.p{parent_index}");
            append_child_queues(&mut xml, &parent_path, 'q', self.leaves_per_parent);
        }

        xml + "</configuration>\n"
    }

    /// Returns the `[[clusters]]` tables of schedgate.toml.
    pub fn build_cluster_settings(&self) -> String {
        let capacity = format!("memory={0}g,vcores={0}", self.jobs_per_cluster);
        (0..self.cluster_count)
            .map(|index| format!("[[clusters]]\nid = 'c{index}'\ncapacity = '{capacity}'\n"))
            .collect()
    }
}

/// Declares `child_count` children of `parent_path`, with equal capacities.
fn append_child_queues(xml: &mut String, parent_path: &str, name_prefix: char, child_count: u64) {
    let names: Vec<_> = (0..child_count)
        .map(|index| format!("{name_prefix}{index}"))
        .collect();
    append_property(xml, &format!("{parent_path}.queues"), names.join(","));

    let capacity_percent = 100.0 / child_count as f64;
    for name in names {
        append_property(
            xml,
            &format!("{parent_path}.{name}.capacity"),
            capacity_percent,
        );
    }
}

/// A name that does not start with `schedgate.` receives the CapacityScheduler's prefix.
pub fn append_property(xml: &mut String, name: &str, value: impl std::fmt::Display) {
    let prefix = if name.starts_with("schedgate.") {
        ""
    } else {
        "yarn.scheduler.capacity."
    };
    writeln!(
        xml,
        "<property><name>{prefix}{name}</name><value>{value}</value></property>"
    )
    .unwrap();
}

pub fn build_submit_request(job: pb::JobDefinition, sequence_number: u64) -> pb::SubmitJobRequest {
    pb::SubmitJobRequest {
        source: Some(pb::submit_job_request::Source::Job(job)),
        request_id: build_request_id(sequence_number),
        ..Default::default()
    }
}

/// Returns 128 pseudorandom bits, so that the store's index is loaded as it is by UUIDs.
pub fn build_request_id(sequence_number: u64) -> String {
    let high_bits = hash_sequence(sequence_number, HashSeed::RequestIdHigh);
    let low_bits = hash_sequence(sequence_number, HashSeed::RequestIdLow);
    format!("{high_bits:016x}{low_bits:016x}")
}
