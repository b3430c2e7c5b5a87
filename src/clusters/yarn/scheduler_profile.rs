//! Reads from `/scheduler` the properties that affect a submission: the scheduler's kind and its leaf queues.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::rest_types::Number;
use crate::queue_path::get_short_name;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum SchedulerKind {
    #[serde(rename = "fairScheduler")]
    Fair,
    #[serde(rename = "fifoScheduler")]
    Fifo,
    /// Hadoop's default, which is also assumed for an unknown scheduler.
    #[default]
    #[serde(other)]
    Capacity,
}

#[derive(Debug, Default, Deserialize)]
#[serde(from = "SchedulerResponse")]
pub struct SchedulerProfile {
    pub kind: SchedulerKind,
    /// The Capacity Scheduler's leaves, by short name. Several can have the same one.
    leaves: BTreeMap<String, Vec<LeafQueue>>,
}

#[derive(Debug)]
pub struct LeafQueue {
    pub path: String,
    /// The queue's `default-application-priority`.
    pub default_priority: i32,
}

impl SchedulerProfile {
    /// Returns the leaf with the full path `name`, or the only leaf with that short name.
    pub fn find_leaf(&self, name: &str) -> Option<&LeafQueue> {
        let short_name = get_short_name(name);
        match self.leaves.get(short_name)?.as_slice() {
            [leaf] if name == short_name => Some(leaf),
            leaves => leaves.iter().find(|leaf| leaf.path == name),
        }
    }

    pub fn has_ambiguous_short_name(&self) -> bool {
        self.leaves.values().any(|leaves| leaves.len() > 1)
    }

    /// The JSON parser limits the depth of the recursion.
    fn add_leaves(&mut self, parent_path: &str, parent: QueueInfo) {
        for queue in parent.queues.unwrap_or_default().queue {
            let path = format!("{parent_path}.{}", queue.queue_name);
            if queue.max_applications.is_none() {
                self.add_leaves(&path, queue);
                continue;
            }

            let leaf = LeafQueue {
                path,
                default_priority: queue.default_priority.0 as i32,
            };
            self.leaves.entry(queue.queue_name).or_default().push(leaf);
        }
    }
}

impl From<SchedulerResponse> for SchedulerProfile {
    fn from(response: SchedulerResponse) -> Self {
        let info = response.scheduler.scheduler_info;
        let mut profile = Self {
            kind: info.kind,
            leaves: BTreeMap::new(),
        };
        profile.add_leaves("root", info);
        profile
    }
}

#[derive(Deserialize)]
struct SchedulerResponse {
    scheduler: Scheduler,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Scheduler {
    scheduler_info: QueueInfo,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QueueInfo {
    /// Meaningful only for the root.
    #[serde(rename = "type")]
    kind: SchedulerKind,
    queue_name: String,
    queues: Option<ChildQueues>,
    /// Only a leaf has this field.
    max_applications: Option<Number>,
    default_priority: Number,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ChildQueues {
    queue: Vec<QueueInfo>,
}
