//! The queue tree, indexed by id, by full path and by short name.

use std::{borrow::Cow, collections::BTreeMap, iter, sync::Arc};

use imbl::OrdMap;

use super::{
    children::{Children, Grouping},
    label_capacity::LabelCapacity,
    limits::{MAX_LEVELS, MAX_PATH_BYTES, MAX_QUEUES},
    persistent_map::PersistentMap,
    queue::{Queue, QueueId},
    short_names::{NameMatch, ShortNameIndex},
};
use crate::{error::truncate_for_message, queue_path::iter_ancestors};

pub const ROOT_ID: QueueId = 0;
/// Auto-created queues are stored by id, so their ids must not depend on the number of declared queues.
pub const FIRST_AUTO_CREATED_ID: QueueId = 1 << 16;
const _: () = assert!(MAX_QUEUES <= FIRST_AUTO_CREATED_ID);

/// Cheap to clone. Adding or removing a queue takes logarithmic time.
#[derive(Clone, Debug)]
pub struct QueueTree {
    /// The declared queues, each before its children, followed by the auto-created queues.
    by_id: OrdMap<QueueId, Arc<Queue>>,
    by_path: PersistentMap<Arc<Queue>>,
    short_names: ShortNameIndex,
    /// By the id of the parent.
    children: OrdMap<QueueId, Arc<Children>>,
    grouping: Grouping,
    next_auto_created_id: QueueId,
}

/// A child queue and its configured capacity for one label.
#[derive(Clone, Copy)]
pub struct ChildCapacity<'a> {
    pub queue: &'a Queue,
    pub capacity: &'a LabelCapacity,
}

/// The leaf that a job is placed in.
pub enum TargetQueue<'a> {
    Existing(&'a Queue),
    /// The full path of a leaf that must be auto-created.
    New(String),
}

impl QueueTree {
    pub fn new(grouping: Grouping) -> Self {
        Self {
            by_id: OrdMap::new(),
            by_path: PersistentMap::default(),
            short_names: ShortNameIndex::default(),
            children: OrdMap::new(),
            grouping,
            next_auto_created_id: FIRST_AUTO_CREATED_ID,
        }
    }

    /// Appends `queue`. Its parent must be in the tree, and its id must exceed every id in the tree.
    pub fn push_queue(&mut self, queue: Queue) {
        if let Some(parent_id) = queue.parent_id {
            let siblings = self.children.entry(parent_id).or_default();
            Arc::make_mut(siblings).push_child(&queue, self.grouping);
            self.short_names.add_queue(&queue);
        }
        self.next_auto_created_id = self.next_auto_created_id.max(queue.id + 1);

        let queue = Arc::new(queue);
        self.by_path.insert(queue.path.clone(), queue.clone());
        self.by_id.insert(queue.id, queue);
    }

    /// Removes the queue `id`, if it exists, and its descendants. Returns their paths. `MAX_LEVELS` bounds the recursion.
    pub fn remove_subtree(&mut self, id: QueueId) -> Vec<Arc<str>> {
        let Some(queue) = self.by_id.remove(&id) else {
            return Vec::new();
        };
        self.by_path.remove(&queue.path);
        self.short_names.remove_queue(&queue);

        if let Some(parent_id) = queue.parent_id
            && let Some(siblings) = self.children.get_mut(&parent_id)
        {
            Arc::make_mut(siblings).remove_child(&queue);
        }

        let mut removed_paths = vec![queue.path.clone()];
        if let Some(children) = self.children.remove(&id) {
            for &child_id in children.ids() {
                removed_paths.extend(self.remove_subtree(child_id));
            }
        }
        removed_paths
    }

    /// Exceeds the id of every queue that was ever added to this tree.
    pub fn next_auto_created_id(&self) -> QueueId {
        self.next_auto_created_id
    }

    pub fn count_queues(&self) -> usize {
        self.by_id.len()
    }

    /// Iterates in the order of ids, so each queue is after its parent.
    pub fn iter_queues(&self) -> impl Iterator<Item = &Queue> {
        self.iter_queues_from(ROOT_ID)
    }

    pub fn iter_queues_from(&self, first_id: QueueId) -> impl Iterator<Item = &Queue> {
        self.by_id.range(first_id..).map(|(_, queue)| &**queue)
    }

    pub fn get_root(&self) -> &Queue {
        &self.by_id[&ROOT_ID]
    }

    pub fn get(&self, path: &str) -> Option<&Queue> {
        self.by_path.get(path).map(Arc::as_ref)
    }

    pub fn get_by_id(&self, id: QueueId) -> Option<&Queue> {
        self.by_id.get(&id).map(Arc::as_ref)
    }

    pub fn get_parent(&self, queue: &Queue) -> Option<&Queue> {
        self.get_by_id(queue.parent_id?)
    }

    /// Looks up a queue by full path, or by an unambiguous short name.
    pub fn find_queue(&self, name: &str) -> Option<&Queue> {
        self.get(name)
            .or_else(|| match self.short_names.find_name(name) {
                NameMatch::Unique(id) => self.get_by_id(id),
                NameMatch::Missing | NameMatch::Ambiguous => None,
            })
    }

    /// Fails with a message if several queues have the short name `name`.
    pub fn ensure_unambiguous(&self, name: &str) -> Result<(), String> {
        match self.short_names.find_name(name) {
            NameMatch::Ambiguous => Err(format!(
                "several queues are named {:?}: use the full path, starting with root",
                truncate_for_message(name)
            )),
            NameMatch::Missing | NameMatch::Unique(_) => Ok(()),
        }
    }

    /// Replaces the first segment of `path`, which may be a short name, with that queue's full path.
    pub fn expand_path<'a>(&self, path: &'a str) -> Result<Cow<'a, str>, String> {
        let (first_segment, suffix) = path.split_at(path.find('.').unwrap_or(path.len()));
        match self.find_queue(first_segment) {
            Some(queue) if queue.is_root() => Ok(path.into()),
            Some(queue) => Ok([&queue.path, suffix].concat().into()),
            None => {
                self.ensure_unambiguous(first_segment)?;
                Err(format_missing_queue(first_segment))
            }
        }
    }

    /// Iterates from `queue` itself up to root.
    pub fn iter_ancestors<'a>(&'a self, queue: &'a Queue) -> impl Iterator<Item = &'a Queue> {
        iter::successors(Some(queue), |queue| self.get_parent(queue))
    }

    /// Returns the deepest existing queue above `path`, which need not exist. It makes at most `MAX_LEVELS` lookups.
    pub fn find_nearest_ancestor(&self, path: &str) -> Option<&Queue> {
        let (prefix_length, _) = path.match_indices('.').take(MAX_LEVELS).last()?;
        iter_ancestors(&path[..prefix_length]).find_map(|ancestor_path| self.get(ancestor_path))
    }

    /// Returns `None` if `parent` has never had a child.
    pub fn get_children(&self, parent: &Queue) -> Option<&Children> {
        self.children.get(&parent.id).map(Arc::as_ref)
    }

    pub fn iter_children(&self, parent: &Queue) -> impl Iterator<Item = &Queue> {
        let child_ids = self
            .get_children(parent)
            .into_iter()
            .flat_map(Children::ids);
        child_ids.filter_map(|&id| self.get_by_id(id))
    }

    pub fn count_children(&self, parent: &Queue) -> usize {
        self.get_children(parent)
            .map_or(0, |children| children.ids().len())
    }

    /// Returns, for each label, the children that have a capacity for it, in tree order.
    pub fn group_children_by_label(
        &self,
        parent: &Queue,
    ) -> BTreeMap<&str, Vec<ChildCapacity<'_>>> {
        let mut by_label: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for queue in self.iter_children(parent) {
            for capacity in &queue.attributes.capacities {
                by_label
                    .entry(&*capacity.label)
                    .or_default()
                    .push(ChildCapacity { queue, capacity });
            }
        }
        by_label
    }

    /// Checks that a chain of `added_count` queues from `parent` down to `path` is within the size limits.
    pub fn check_size_limits(
        &self,
        path: &str,
        parent: &Queue,
        added_count: usize,
    ) -> Result<(), String> {
        if self.count_queues() + added_count > MAX_QUEUES {
            Err(format!("a tree can have at most {MAX_QUEUES} queues"))
        } else if parent.level + added_count > MAX_LEVELS {
            Err(format!("a tree can have at most {MAX_LEVELS} levels"))
        } else if path.len() > MAX_PATH_BYTES {
            Err(format!(
                "the queue path has {} bytes; the limit is {MAX_PATH_BYTES}",
                path.len()
            ))
        } else {
            Ok(())
        }
    }
}

pub fn format_missing_queue(name: &str) -> String {
    format!("the queue {:?} does not exist", truncate_for_message(name))
}
