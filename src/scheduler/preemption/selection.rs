//! Selects victims among candidates, so that every shortfall is covered and every queue retains its
//! guarantee. Entry point: [`VictimSelector`].
//!
//! It minimizes the highest victim priority, then the number of victims, and then prefers the
//! earliest candidates. The exact problem is NP-hard, so the search tries large jobs first and is
//! bounded. No victim of a result can be omitted.

use std::cmp::Reverse;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::guarantee::retains_guarantee;
use crate::resources::{Calculator, Resources};

/// The steps of one search, beyond one for each candidate.
const MAX_BACKTRACKING_STEPS: usize = 2000;

/// One queue in one partition, whose guarantee limits the victims.
pub struct ProtectedQueue {
    pub used: Resources,
    pub guarantee: Resources,
}

#[derive(PartialEq)]
pub struct Candidate {
    pub priority: i32,
    /// The amount that it frees of each shortfall.
    pub freed_amounts: SmallVec<i64, 4>,
    /// The index of each protected queue that it is in, and its usage there.
    pub usage_by_queue: SmallVec<(usize, Resources), 2>,
}

/// A candidate's `freed_amounts` and `usage_by_queue`. Candidates with equal keys are interchangeable.
type CandidateKey = (SmallVec<i64, 4>, SmallVec<(usize, Resources), 2>);

pub struct VictimSelector<'a> {
    calculator: &'a Calculator,
    /// The amounts that remain to be freed, after the selected candidates. Zero or less is covered.
    shortfalls: Vec<i64>,
    queues: Vec<ProtectedQueue>,
    /// In order of preference, and so by ascending priority.
    candidates: Vec<Candidate>,
    candidate_counts: HashMap<CandidateKey, i64>,
    selected_indexes: Vec<usize>,
    step_count: usize,
}

impl<'a> VictimSelector<'a> {
    /// Every shortfall must be positive.
    pub fn new(calculator: &'a Calculator, shortfalls: Vec<i64>) -> Self {
        Self {
            calculator,
            shortfalls,
            queues: Vec::new(),
            candidates: Vec::new(),
            candidate_counts: HashMap::default(),
            selected_indexes: Vec::new(),
            step_count: 0,
        }
    }

    /// Returns the queue's index.
    pub fn add_queue(&mut self, queue: ProtectedQueue) -> usize {
        self.queues.push(queue);
        self.queues.len() - 1
    }

    /// Returns false, and does not add the candidate, if no result can contain it: the interchangeable
    /// candidates before it suffice, or together with them it would reduce a queue's usage below its
    /// guarantee. No candidate may be selected.
    pub fn try_add_candidate(&mut self, candidate: Candidate) -> bool {
        let key = (
            candidate.freed_amounts.clone(),
            candidate.usage_by_queue.clone(),
        );
        let earlier_count = self.candidate_counts.get(&key).copied().unwrap_or(0);

        let mut amounts = candidate.freed_amounts.iter().zip(&self.shortfalls);
        let is_useful = amounts.any(|(freed, shortfall)| {
            *freed > 0 && freed.saturating_mul(earlier_count) < *shortfall
        });
        if !is_useful || !self.retains_guarantees(&candidate, earlier_count + 1) {
            return false;
        }

        self.candidate_counts.insert(key, earlier_count + 1);
        self.candidates.push(candidate);
        true
    }

    /// A measure of the work so far.
    pub fn step_count(&self) -> usize {
        self.step_count
    }

    /// Returns the indexes of the victims among the added candidates, in ascending order. If there
    /// are none, no candidate is selected afterwards.
    pub fn select_victims(&mut self) -> Option<Vec<usize>> {
        let mut priorities: Vec<_> = self.candidates.iter().map(|job| job.priority).collect();
        priorities.dedup();
        let (highest_priority, lower_priorities) = priorities.split_last()?;
        if !self.search_up_to_priority(*highest_priority) {
            return None;
        }
        let index = lower_priorities.partition_point(|limit| !self.search_up_to_priority(*limit));
        if !self.search_up_to_priority(priorities[index]) {
            return None;
        }

        self.remove_redundant_victims();
        self.substitute_earlier_candidates();
        self.remove_redundant_victims();
        self.selected_indexes.sort_unstable();
        Some(self.selected_indexes.clone())
    }

    /// Replaces the selection with one that covers the shortfalls. Returns whether there is one.
    fn search_up_to_priority(&mut self, max_priority: i32) -> bool {
        while let Some(index) = self.selected_indexes.last() {
            self.deselect_candidate(*index);
        }
        let count = self
            .candidates
            .partition_point(|candidate| candidate.priority <= max_priority);

        // Non-negative floats have the same order as their bit patterns.
        let mut indexes: Vec<_> = (0..count).collect();
        indexes.sort_by_cached_key(|index| Reverse(self.compute_coverage(*index).to_bits()));
        self.extend_selection(&indexes, self.step_count + count + MAX_BACKTRACKING_STEPS)
    }

    /// A depth-first search over `indexes`. If it fails, the selection is unchanged.
    fn extend_selection(&mut self, indexes: &[usize], max_step_count: usize) -> bool {
        if self.is_covered() {
            return true;
        }

        let mut failed_index = None;
        for (position, &index) in indexes.iter().enumerate() {
            if self.step_count >= max_step_count {
                break;
            }
            self.step_count += 1;

            let candidate = &self.candidates[index];
            if failed_index.is_some_and(|failed: usize| self.candidates[failed] == *candidate)
                || self.compute_coverage(index) == 0.0
                || !self.retains_guarantees(candidate, 1)
            {
                continue;
            }
            self.select_candidate(index);
            if self.extend_selection(&indexes[position + 1..], max_step_count) {
                return true;
            }
            self.deselect_candidate(index);
            failed_index = Some(index);
        }
        false
    }

    fn remove_redundant_victims(&mut self) {
        for index in self.list_selected_descending() {
            self.deselect_candidate(index);
            if !self.is_covered() {
                self.select_candidate(index);
            }
        }
    }

    fn substitute_earlier_candidates(&mut self) {
        let selected_indexes = self.list_selected_descending();
        let mut unselected_indexes: Vec<_> = (0..self.candidates.len()).collect();
        unselected_indexes.retain(|index| !selected_indexes.contains(index));

        for index in selected_indexes {
            self.deselect_candidate(index);
            let earlier_count = unselected_indexes.partition_point(|other| *other < index);
            self.step_count += earlier_count;

            let position = unselected_indexes[..earlier_count]
                .iter()
                .position(|other| {
                    let candidate = &self.candidates[*other];
                    let mut amounts = candidate.freed_amounts.iter().zip(&self.shortfalls);
                    amounts.all(|(freed, shortfall)| freed >= shortfall)
                        && self.retains_guarantees(candidate, 1)
                });
            let substitute = position.map(|position| unselected_indexes.remove(position));
            self.select_candidate(substitute.unwrap_or(index));
        }
    }

    fn list_selected_descending(&self) -> Vec<usize> {
        let mut indexes = self.selected_indexes.clone();
        indexes.sort_unstable_by_key(|index| Reverse(*index));
        indexes
    }

    fn is_covered(&self) -> bool {
        self.shortfalls.iter().all(|shortfall| *shortfall <= 0)
    }

    /// The sum of the fractions that a candidate frees of each remaining shortfall.
    fn compute_coverage(&self, index: usize) -> f64 {
        let freed_amounts = self.candidates[index].freed_amounts.iter();
        freed_amounts
            .zip(&self.shortfalls)
            .filter(|(_, shortfall)| **shortfall > 0)
            .map(|(freed, shortfall)| *freed.min(shortfall) as f64 / *shortfall as f64)
            .fold(0.0, |sum, fraction| sum + fraction)
    }

    /// Whether every queue retains its guarantee if `count` more jobs like `candidate` stop.
    fn retains_guarantees(&self, candidate: &Candidate, count: i64) -> bool {
        candidate.usage_by_queue.iter().all(|(index, usage)| {
            let queue = &self.queues[*index];
            let removed = usage.multiply_by(count);
            retains_guarantee(self.calculator, &queue.used, &removed, &queue.guarantee)
        })
    }

    fn select_candidate(&mut self, index: usize) {
        self.selected_indexes.push(index);
        self.add_candidate_usage(index, -1);
    }

    fn deselect_candidate(&mut self, index: usize) {
        if let Some(position) = self.selected_indexes.iter().rposition(|own| *own == index) {
            self.selected_indexes.swap_remove(position);
            self.add_candidate_usage(index, 1);
        }
    }

    fn add_candidate_usage(&mut self, index: usize, sign: i64) {
        let candidate = &self.candidates[index];
        for (shortfall, freed) in self.shortfalls.iter_mut().zip(&candidate.freed_amounts) {
            *shortfall = shortfall.saturating_add(freed.saturating_mul(sign));
        }
        for (queue_index, usage) in &candidate.usage_by_queue {
            self.queues[*queue_index].used += &usage.multiply_by(sign);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    /// Selects among the `jobs` of one queue, each a priority and a size, that is `surplus` above its guarantee.
    fn select_victims(shortfall: i64, surplus: i64, jobs: &[(i32, i64)]) -> Option<Vec<usize>> {
        let mut selector = VictimSelector::new(&Calculator::Memory, vec![shortfall]);
        let queue_index = selector.add_queue(ProtectedQueue {
            used: Resources::new(100 + surplus, 0),
            guarantee: Resources::new(100, 0),
        });
        let mut job_indexes = Vec::new();
        for (index, &(priority, size)) in jobs.iter().enumerate() {
            let candidate = Candidate {
                priority,
                freed_amounts: [size].into_iter().collect(),
                usage_by_queue: [(queue_index, Resources::new(size, 0))]
                    .into_iter()
                    .collect(),
            };
            if selector.try_add_candidate(candidate) {
                job_indexes.push(index);
            }
        }
        let victims = selector.select_victims()?.into_iter();
        Some(victims.map(|index| job_indexes[index]).collect())
    }

    #[test]
    fn selection_prefers_low_priority_then_few_jobs_then_early_candidates() {
        for (case, shortfall, surplus, jobs, expected) in [
            ("equal jobs", 2, 9, [(0, 1), (0, 1), (0, 1)], &[0, 1][..]),
            ("one large job", 2, 9, [(0, 1), (0, 1), (0, 2)], &[2]),
            ("lower priority", 2, 9, [(0, 1), (0, 1), (1, 2)], &[0, 1]),
            ("no redundant job", 4, 9, [(0, 1), (0, 1), (1, 4)], &[2]),
            ("earlier job", 5, 9, [(0, 1), (0, 4), (0, 4)], &[0, 1]),
            ("exact surplus", 6, 6, [(0, 4), (0, 3), (0, 3)], &[1, 2]),
            ("small surplus", 5, 5, [(0, 4), (0, 3), (0, 3)], &[]),
        ] {
            let victims = select_victims(shortfall, surplus, &jobs);
            assert_eq!(victims.unwrap_or_default(), expected, "{case}");
        }
    }

    #[test]
    fn selection_exists_exactly_when_some_subset_is_valid() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..500 {
            let (shortfall, surplus) = (rng.random_range(1..20), rng.random_range(8..20));
            let mut jobs: Vec<(i32, i64)> = (0..7)
                .map(|_| (rng.random_range(0..3), rng.random_range(1..=8)))
                .collect();
            jobs.sort_by_key(|(priority, _)| *priority);

            let sum_sizes = |indexes: &[usize]| indexes.iter().map(|index| jobs[*index].1).sum();
            let is_valid = |indexes: &[usize]| (shortfall..=surplus).contains(&sum_sizes(indexes));
            let get_max_priority = |indexes: &[usize]| jobs[*indexes.last().unwrap()].0;
            let subsets = (0..1 << jobs.len()).map(|mask: u32| -> Vec<usize> {
                let indexes = 0..jobs.len();
                indexes.filter(|index| mask >> index & 1 == 1).collect()
            });
            let expected_priority = subsets
                .filter(|subset| is_valid(subset))
                .map(|subset| get_max_priority(&subset))
                .min();

            let victims = select_victims(shortfall, surplus, &jobs);
            let case = format!("{victims:?} of {jobs:?} for {shortfall} within {surplus}");
            assert_eq!(
                victims.as_deref().map(get_max_priority),
                expected_priority,
                "{case}"
            );
            assert!(victims.as_deref().is_none_or(is_valid), "{case}");
        }
    }
}
