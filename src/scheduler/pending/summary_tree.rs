//! An ordered map from keys to demands, in which each subtree stores the union of its demands.
//!
//! It is a treap whose priorities are hashes of the keys, so its shape does not depend on the order
//! of updates. An update, and finding the next matching entry, read O(log n) nodes.

use std::{
    cmp::Ordering,
    hash::{BuildHasher, Hash},
};

use foldhash::quality::FixedState;
use smallvec::SmallVec;

use super::demand_set::DemandSet;

type Link<K> = Option<Box<Node<K>>>;

struct Node<K> {
    key: K,
    demands: DemandSet,
    /// Covers `demands` and the summaries of both children.
    summary: DemandSet,
    left: Link<K>,
    right: Link<K>,
}

pub struct SummaryTree<K> {
    root: Link<K>,
}

impl<K> Default for SummaryTree<K> {
    fn default() -> Self {
        Self { root: None }
    }
}

impl<K: Copy + Ord + Hash> SummaryTree<K> {
    pub fn is_empty(&self) -> bool {
        self.root.is_none()
    }

    /// Covers the demands of every entry.
    pub fn get_summary(&self) -> DemandSet {
        get_summary(&self.root)
    }

    pub fn get_first_key(&self) -> Option<K> {
        let leftmost = std::iter::successors(self.root.as_deref(), |node| node.left.as_deref());
        leftmost.last().map(|node| node.key)
    }

    pub fn iter_keys(&self) -> impl Iterator<Item = K> {
        self.iter_matching(|_| true)
    }

    /// The keys of the entries whose demands match, in order. `is_match` must be true for a union if
    /// it is true for a part.
    pub fn iter_matching(&self, is_match: impl Fn(&DemandSet) -> bool) -> impl Iterator<Item = K> {
        MatchingKeys {
            next_subtree: self.root.as_deref(),
            ancestors: SmallVec::new(),
            last_result: None,
            is_match,
        }
    }

    /// `key` must be absent.
    pub fn insert(&mut self, key: K, demands: DemandSet) {
        let node = Node {
            key,
            summary: demands.clone(),
            demands,
            left: None,
            right: None,
        };
        insert_node(&mut self.root, Box::new(node));
    }

    pub fn remove(&mut self, key: K) {
        change_entry(&mut self.root, key, None);
    }

    /// Replaces the entry at `old_key`, if there is one, with an entry at `new_key`, if there is one.
    pub fn replace(&mut self, old_key: Option<K>, new_key: Option<K>, demands: DemandSet) {
        if let Some(key) = old_key {
            if new_key == old_key {
                change_entry(&mut self.root, key, Some(demands));
                return;
            }
            self.remove(key);
        }
        if let Some(key) = new_key {
            self.insert(key, demands);
        }
    }
}

impl<K: Hash> Node<K> {
    fn compute_priority(&self) -> u64 {
        FixedState::default().hash_one(&self.key)
    }

    /// Returns whether the summary changed.
    fn recompute_summary(&mut self) -> bool {
        let mut summary = get_summary(&self.left);
        summary.merge(&self.demands);
        if let Some(right) = &self.right {
            summary.merge(&right.summary);
        }

        let has_changed = summary != self.summary;
        if has_changed {
            self.summary = summary;
        }
        has_changed
    }
}

fn get_summary<K>(link: &Link<K>) -> DemandSet {
    link.as_ref().map_or_default(|node| node.summary.clone())
}

fn insert_node<K: Copy + Ord + Hash>(link: &mut Link<K>, mut added: Box<Node<K>>) {
    if let Some(node) = link
        && node.compute_priority() >= added.compute_priority()
    {
        node.summary.merge(&added.demands);
        if added.key < node.key {
            insert_node(&mut node.left, added);
        } else {
            insert_node(&mut node.right, added);
        }
        return;
    }

    (added.left, added.right) = split_subtree(link.take(), added.key);
    added.recompute_summary();
    *link = Some(added);
}

/// Sets the demands at `key`; with `None`, removes that entry. Returns whether the summary changed.
fn change_entry<K: Copy + Ord + Hash>(
    link: &mut Link<K>,
    key: K,
    demands: Option<DemandSet>,
) -> bool {
    let Some(node) = link else {
        return false;
    };

    match (key.cmp(&node.key), demands) {
        (Ordering::Less, demands) => {
            change_entry(&mut node.left, key, demands) && node.recompute_summary()
        }
        (Ordering::Greater, demands) => {
            change_entry(&mut node.right, key, demands) && node.recompute_summary()
        }
        (Ordering::Equal, Some(demands)) if demands == node.demands => false,
        (Ordering::Equal, Some(demands)) => {
            node.demands = demands;
            node.recompute_summary()
        }
        (Ordering::Equal, None) => {
            let old_summary = node.summary.clone();
            *link = join_subtrees(node.left.take(), node.right.take());
            get_summary(link) != old_summary
        }
    }
}

/// Returns the entries below `key`, and the others.
fn split_subtree<K: Copy + Ord + Hash>(link: Link<K>, key: K) -> (Link<K>, Link<K>) {
    let Some(mut node) = link else {
        return (None, None);
    };

    if node.key < key {
        let (lower, upper) = split_subtree(node.right.take(), key);
        node.right = lower;
        node.recompute_summary();
        (Some(node), upper)
    } else {
        let (lower, upper) = split_subtree(node.left.take(), key);
        node.left = upper;
        node.recompute_summary();
        (lower, Some(node))
    }
}

/// Every key of `lower` must be below every key of `upper`.
fn join_subtrees<K: Hash>(lower: Link<K>, upper: Link<K>) -> Link<K> {
    let (mut lower, mut upper) = match (lower, upper) {
        (Some(lower), Some(upper)) => (lower, upper),
        (lower, upper) => return lower.or(upper),
    };

    if lower.compute_priority() >= upper.compute_priority() {
        lower.right = join_subtrees(lower.right.take(), Some(upper));
        lower.recompute_summary();
        Some(lower)
    } else {
        upper.left = join_subtrees(Some(lower), upper.left.take());
        upper.recompute_summary();
        Some(upper)
    }
}

/// An in-order traversal that skips each subtree whose summary does not match.
struct MatchingKeys<'a, K, F> {
    next_subtree: Option<&'a Node<K>>,
    /// The nodes whose left subtrees are being read.
    ancestors: SmallVec<&'a Node<K>, 16>,
    /// Adjacent nodes usually share their sets, so this avoids most calls of `is_match`.
    last_result: Option<(&'a DemandSet, bool)>,
    is_match: F,
}

impl<'a, K, F: Fn(&DemandSet) -> bool> MatchingKeys<'a, K, F> {
    fn check_set(&mut self, demands: &'a DemandSet) -> bool {
        if let Some((last_demands, result)) = self.last_result
            && last_demands.ptr_eq(demands)
        {
            return result;
        }

        let result = (self.is_match)(demands);
        self.last_result = Some((demands, result));
        result
    }
}

impl<K: Copy, F: Fn(&DemandSet) -> bool> Iterator for MatchingKeys<'_, K, F> {
    type Item = K;

    fn next(&mut self) -> Option<K> {
        loop {
            while let Some(node) = self.next_subtree.take() {
                if self.check_set(&node.summary) {
                    self.ancestors.push(node);
                    self.next_subtree = node.left.as_deref();
                }
            }

            let node = self.ancestors.pop()?;
            self.next_subtree = node.right.as_deref();
            if self.check_set(&node.demands) {
                return Some(node.key);
            }
        }
    }
}
