//! The subqueues: each is one user's part of a job group, ordered by priority and then by age.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Index, IndexMut},
    sync::Arc,
};

use foldhash::HashMap;
use slab::Slab;

use super::{
    ids::{GroupId, NodeId, SubqueueId},
    order::{JobSortKey, LeafSortKey},
    starvation::UserInLeaf,
    summary_tree::SummaryTree,
};
use crate::{job::JobId, queues::UserLimitRule};

pub struct Subqueue {
    pub group: GroupId,
    pub owner: UserInLeaf,
    pub jobs: SummaryTree<JobSortKey>,
    /// The rule of the demands in `jobs`. It differs from the leaf's only while the subqueue is stale.
    pub user_limit_rule: UserLimitRule,
    /// The key under which its group lists it; `None` until its first refresh.
    pub listed_key: Option<LeafSortKey>,
    /// One of its jobs fits an idle fleet, which makes its user active in the user-limit formula.
    pub is_feasible: bool,
    /// The job that was found to be feasible, unless the subqueue has been stale since.
    pub feasible_job: Option<JobId>,
}

type SubqueuesOfUser = BTreeMap<(NodeId, GroupId), SubqueueId>;

#[derive(Default)]
pub struct Subqueues {
    subqueues: Slab<Subqueue>,
    ids_by_user: HashMap<Arc<str>, SubqueuesOfUser>,
    /// Those that a job's change affected. All are refreshed before the next search.
    dirty_ids: BTreeSet<SubqueueId>,
    /// Those that a change to the configuration or the capacity affected. There may be too many for
    /// one cycle.
    stale_ids: BTreeSet<SubqueueId>,
    /// Those whose user was at a limit of some cluster's own queue at their last refresh.
    restricted_ids: BTreeSet<SubqueueId>,
}

impl Subqueues {
    pub fn find_subqueue(&self, user: &str, leaf: NodeId, group: GroupId) -> Option<SubqueueId> {
        self.ids_by_user.get(user)?.get(&(leaf, group)).copied()
    }

    pub fn iter_by_user(&self, user: &str, leaf: NodeId) -> impl Iterator<Item = SubqueueId> {
        iter_in_leaf(self.ids_by_user.get(user), leaf)
    }

    /// Adds a subqueue without jobs, which counts as feasible until its first refresh.
    pub fn add_subqueue(
        &mut self,
        user: &str,
        leaf: NodeId,
        group: GroupId,
        user_limit_rule: UserLimitRule,
    ) -> SubqueueId {
        let user = match self.ids_by_user.get_key_value(user) {
            Some((name, _)) => name.clone(),
            None => Arc::from(user),
        };
        let subqueue = Subqueue {
            group,
            owner: UserInLeaf {
                leaf,
                user: user.clone(),
            },
            jobs: SummaryTree::default(),
            user_limit_rule,
            listed_key: None,
            is_feasible: true,
            feasible_job: None,
        };

        let id = SubqueueId::from_index(self.subqueues.insert(subqueue));
        let ids = self.ids_by_user.entry(user).or_default();
        ids.insert((leaf, group), id);
        id
    }

    pub fn remove_subqueue(&mut self, id: SubqueueId) -> Subqueue {
        let subqueue = self.subqueues.remove(id.to_index());
        let UserInLeaf { leaf, user } = &subqueue.owner;
        if let Some(ids) = self.ids_by_user.get_mut(user) {
            ids.remove(&(*leaf, subqueue.group));
            if ids.is_empty() {
                self.ids_by_user.remove(user);
            }
        }

        self.dirty_ids.remove(&id);
        self.stale_ids.remove(&id);
        self.restricted_ids.remove(&id);
        subqueue
    }

    pub fn mark_dirty(&mut self, id: SubqueueId) {
        self.dirty_ids.insert(id);
    }

    pub fn mark_user_dirty(&mut self, user: &str, leaf: NodeId) {
        let ids = iter_in_leaf(self.ids_by_user.get(user), leaf);
        self.dirty_ids.extend(ids);
    }

    pub fn mark_user_dirty_in_all_leaves(&mut self, user: &str) {
        let ids = self.ids_by_user.get(user).into_iter();
        self.dirty_ids.extend(ids.flat_map(BTreeMap::values));
    }

    pub fn mark_restricted_dirty(&mut self) {
        self.dirty_ids.extend(&self.restricted_ids);
    }

    pub fn mark_restricted(&mut self, id: SubqueueId) {
        self.restricted_ids.insert(id);
    }

    pub fn mark_stale(&mut self, ids: impl IntoIterator<Item = SubqueueId>) {
        self.stale_ids.extend(ids);
    }

    /// Makes every dirty subqueue stale instead, so that refreshing them may take several cycles.
    pub fn defer_dirty_subqueues(&mut self) {
        self.stale_ids.append(&mut self.dirty_ids);
    }

    pub fn has_stale_subqueues(&self) -> bool {
        !self.stale_ids.is_empty()
    }

    /// The caller must refresh the subqueue.
    pub fn pop_dirty_subqueue(&mut self) -> Option<SubqueueId> {
        let id = self.dirty_ids.pop_first()?;
        self.restricted_ids.remove(&id);
        Some(id)
    }

    /// Makes one stale subqueue dirty, and returns it.
    pub fn resume_stale_subqueue(&mut self) -> Option<SubqueueId> {
        let id = self.stale_ids.pop_first()?;
        self.subqueues[id.to_index()].feasible_job = None;
        self.dirty_ids.insert(id);
        Some(id)
    }
}

fn iter_in_leaf(ids: Option<&SubqueuesOfUser>, leaf: NodeId) -> impl Iterator<Item = SubqueueId> {
    let keys = (leaf, GroupId::from_index(0))..=(leaf, GroupId::from_index(u32::MAX as usize));
    let entries = ids.map(|ids| ids.range(keys));
    entries.into_iter().flatten().map(|(_, id)| *id)
}

impl Index<SubqueueId> for Subqueues {
    type Output = Subqueue;

    fn index(&self, id: SubqueueId) -> &Subqueue {
        &self.subqueues[id.to_index()]
    }
}

impl IndexMut<SubqueueId> for Subqueues {
    fn index_mut(&mut self, id: SubqueueId) -> &mut Subqueue {
        &mut self.subqueues[id.to_index()]
    }
}
