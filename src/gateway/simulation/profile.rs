//! The depth of a simulation's backlog, and the work budgets of its scheduler.

use crate::scheduler::WorkBudgets;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backlog {
    /// At most 20 pending jobs, with container memory from a fixed list.
    Shallow,
    /// Thousands of pending jobs, of many distinct sizes.
    Deep,
    /// Small jobs that arrive in bursts, each for one queue, so that queues borrow and preempt.
    Bursts,
}

#[derive(Clone, Debug)]
pub struct Profile {
    pub backlog: Backlog,
    pub budgets: WorkBudgets,
}

impl Profile {
    /// An odd seed sets every budget to 1.
    pub fn new(backlog: Backlog, seed: u64) -> Self {
        let smallest_budgets = WorkBudgets {
            assignments: 1,
            stale_subqueues: 1,
            timeouts: 1,
            bypassed_jobs: 1,
            starving_jobs: 1,
            demands: 1,
            preemption_steps: 1,
        };
        let budgets = if seed.is_multiple_of(2) {
            WorkBudgets::default()
        } else {
            smallest_budgets
        };
        Self { backlog, budgets }
    }
}
