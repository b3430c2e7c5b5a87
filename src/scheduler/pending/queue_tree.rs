//! For each partition, a tree of the queues that have pending jobs in it.
//!
//! A node lists only the children that have a job which their own limits admit, so a search never
//! reads a queue that is idle, paused or at its maximum.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    ops::{Index, IndexMut},
    sync::Arc,
};

use foldhash::HashMap;
use slab::Slab;
use smallvec::SmallVec;

use super::{
    demand_set::DemandSet,
    ids::{GroupId, NodeId},
    order::{LeafSortKey, QueueSortKey, SchedulingOrder},
    summary_tree::SummaryTree,
};
use crate::{job::JobId, queue_path::get_parent, resources::is_same_partition};

pub struct QueueNode {
    pub queue: Arc<str>,
    pub partition: Arc<str>,
    pub parent: Option<NodeId>,
    depth: usize,
    child_count: usize,
    pub group_ids: BTreeSet<GroupId>,
    /// A node has both groups and children only while a leaf that became a parent drains.
    pub groups: SummaryTree<(LeafSortKey, GroupId)>,
    pub children: SummaryTree<(QueueSortKey, NodeId)>,
    /// The key under which its parent lists it.
    pub listed_key: Option<QueueSortKey>,
    pub last_assigned_job: JobId,
    /// Usage in another partition can change which of its jobs are admissible.
    pub depends_on_other_partitions: bool,
}

/// The result of the last search of a partition's tree.
pub struct Nomination {
    pub job_id: JobId,
    pub order: SchedulingOrder,
}

pub struct PartitionTree {
    pub root: NodeId,
    /// The demands that pass every queue's limits.
    pub admitted_demands: DemandSet,
    /// Covers every job in the tree, regardless of the limits. Only a full refresh removes demands.
    pub all_demands: DemandSet,
    /// One of its jobs has had a stage in another partition.
    pub has_mixed_jobs: bool,
}

#[derive(Default)]
pub struct QueueTree {
    nodes: Slab<QueueNode>,
    /// A queue has one node for each partition in which it has pending jobs.
    nodes_by_queue: HashMap<Arc<str>, SmallVec<NodeId, 1>>,
    partitions: BTreeMap<Arc<str>, PartitionTree>,
    /// Deepest first, because a node's entry depends on those of its children.
    dirty_nodes: BTreeSet<(Reverse<usize>, NodeId)>,
    /// The partitions whose nomination may be stale.
    unsearched_partitions: BTreeSet<Arc<str>>,
    nominations: BTreeMap<Arc<str>, Nomination>,
}

impl QueueTree {
    pub fn list_nodes(&self, queue: &str) -> &[NodeId] {
        self.nodes_by_queue.get(queue).map_or(&[], |ids| ids)
    }

    pub fn find_node(&self, queue: &str, partition: &str) -> Option<NodeId> {
        let mut ids = self.list_nodes(queue).iter().copied();
        ids.find(|id| is_same_partition(&self[*id].partition, partition))
    }

    /// The nodes of `queue` whose jobs are checked against usage in `partition`.
    pub fn list_affected_nodes(&self, queue: &str, partition: &str) -> SmallVec<NodeId, 4> {
        let ids = self.list_nodes(queue).iter().copied();
        ids.filter(|id| {
            self[*id].depends_on_other_partitions
                || is_same_partition(&self[*id].partition, partition)
        })
        .collect()
    }

    pub fn iter_ids(&self) -> impl Iterator<Item = NodeId> {
        self.nodes
            .iter()
            .map(|(index, _)| NodeId::from_index(index))
    }

    /// `id` itself, then its parent, and so on up to the root.
    pub fn iter_ancestors(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(id), |id| self[*id].parent)
    }

    pub fn iter_partitions(&self) -> impl Iterator<Item = (&str, &PartitionTree)> {
        self.partitions.iter().map(|(name, tree)| (&**name, tree))
    }

    pub fn get_partition(&self, name: &str) -> &PartitionTree {
        &self.partitions[name]
    }

    pub fn get_partition_mut(&mut self, name: &str) -> &mut PartitionTree {
        self.partitions
            .get_mut(name)
            .expect("a partition has a tree while it has a node")
    }

    pub fn get_or_insert_node(&mut self, queue: &str, partition: &str) -> NodeId {
        if let Some(id) = self.find_node(queue, partition) {
            return id;
        }

        let parent = get_parent(queue).map(|path| self.get_or_insert_node(path, partition));
        let node = QueueNode {
            queue: queue.into(),
            partition: parent.map_or_else(|| partition.into(), |id| self[id].partition.clone()),
            parent,
            depth: parent.map_or(0, |id| self[id].depth + 1),
            child_count: 0,
            group_ids: BTreeSet::new(),
            groups: SummaryTree::default(),
            children: SummaryTree::default(),
            listed_key: None,
            last_assigned_job: JobId(0),
            depends_on_other_partitions: false,
        };
        let (queue, partition) = (node.queue.clone(), node.partition.clone());
        let id = NodeId::from_index(self.nodes.insert(node));

        self.nodes_by_queue.entry(queue).or_default().push(id);
        if let Some(parent) = parent {
            self[parent].child_count += 1;
        } else {
            let tree = PartitionTree {
                root: id,
                admitted_demands: DemandSet::default(),
                all_demands: DemandSet::default(),
                has_mixed_jobs: false,
            };
            self.partitions.insert(partition, tree);
        }
        id
    }

    /// Removes the node if it has neither groups nor children, and then its ancestors likewise.
    pub fn remove_if_empty(&mut self, id: NodeId) {
        if self[id].child_count > 0 || !self[id].group_ids.is_empty() {
            self.mark_dirty(id);
            return;
        }

        let node = self.nodes.remove(id.to_index());
        self.dirty_nodes.remove(&(Reverse(node.depth), id));
        if let Some(ids) = self.nodes_by_queue.get_mut(&node.queue) {
            ids.retain(|other| *other != id);
            if ids.is_empty() {
                self.nodes_by_queue.remove(&node.queue);
            }
        }

        let Some(parent) = node.parent else {
            self.partitions.remove(&node.partition);
            self.unsearched_partitions.remove(&node.partition);
            self.nominations.remove(&node.partition);
            return;
        };
        if let Some(key) = node.listed_key {
            self[parent].children.remove((key, id));
        }
        self[parent].child_count -= 1;
        self.remove_if_empty(parent);
    }

    pub fn mark_dirty(&mut self, id: NodeId) {
        self.dirty_nodes.insert((Reverse(self[id].depth), id));
    }

    /// Marks the nodes of `queue` in every partition.
    pub fn mark_queue_dirty(&mut self, queue: &str) {
        for id in self.nodes_by_queue.get(queue).into_iter().flatten() {
            self.dirty_nodes
                .insert((Reverse(self.nodes[id.to_index()].depth), *id));
        }
    }

    /// The caller must refresh the node, which marks its parent dirty or its partition unsearched.
    pub fn pop_dirty_node(&mut self) -> Option<NodeId> {
        self.dirty_nodes.pop_first().map(|(_, id)| id)
    }

    /// Marks the nodes that their parents list, and the roots.
    pub fn mark_listed_nodes_dirty(&mut self) {
        let mut ids: Vec<_> = self.partitions.values().map(|tree| tree.root).collect();
        while let Some(id) = ids.pop() {
            self.mark_dirty(id);
            ids.extend(self[id].children.iter_keys().map(|(_, child)| child));
        }
    }

    /// Marks every node, and clears the sets of demands that refreshing the nodes rebuilds.
    pub fn mark_all_nodes_dirty(&mut self) {
        let keys = self.nodes.iter();
        self.dirty_nodes = keys
            .map(|(index, node)| (Reverse(node.depth), NodeId::from_index(index)))
            .collect();
        for tree in self.partitions.values_mut() {
            tree.all_demands = DemandSet::default();
        }
    }

    /// Marks the partitions that have a job which may use the nodes of `partition`.
    pub fn mark_partition_unsearched(&mut self, partition: &str) {
        for (name, tree) in &self.partitions {
            if tree.has_mixed_jobs || is_same_partition(name, partition) {
                self.unsearched_partitions.insert(name.clone());
            }
        }
    }

    pub fn mark_all_partitions_unsearched(&mut self) {
        self.unsearched_partitions
            .extend(self.partitions.keys().cloned());
    }

    pub fn iter_unsearched_partitions(&self) -> impl Iterator<Item = &PartitionTree> {
        let names = self.unsearched_partitions.iter();
        names.map(|name| &self.partitions[name])
    }

    /// Also removes the partition's nomination.
    pub fn pop_unsearched_partition(&mut self) -> Option<Arc<str>> {
        let partition = self.unsearched_partitions.pop_first()?;
        self.nominations.remove(&partition);
        Some(partition)
    }

    pub fn set_nomination(&mut self, partition: Arc<str>, nomination: Nomination) {
        self.nominations.insert(partition, nomination);
    }

    pub fn has_nomination(&self) -> bool {
        !self.nominations.is_empty()
    }

    /// The nominated job that is first in the overall order.
    pub fn get_first_nomination(&self) -> Option<JobId> {
        let first = self.nominations.values().reduce(|first, other| {
            if other.order.precedes(&first.order) {
                other
            } else {
                first
            }
        });
        first.map(|nomination| nomination.job_id)
    }
}

impl Index<NodeId> for QueueTree {
    type Output = QueueNode;

    fn index(&self, id: NodeId) -> &QueueNode {
        &self.nodes[id.to_index()]
    }
}

impl IndexMut<NodeId> for QueueTree {
    fn index_mut(&mut self, id: NodeId) -> &mut QueueNode {
        &mut self.nodes[id.to_index()]
    }
}
