//! The remaining work budget of the writer's current cycle. Work beyond it is postponed to the next cycle.

use crate::scheduler::config::WorkBudgets;

#[derive(Default)]
pub struct SchedulingBudget {
    assignments: usize,
    stale_subqueues: usize,
}

impl SchedulingBudget {
    pub fn new(budgets: &WorkBudgets) -> Self {
        Self {
            assignments: budgets.assignments,
            stale_subqueues: budgets.stale_subqueues,
        }
    }

    /// Each job that a cycle submits or finishes allows one more assignment, so that assignment
    /// throughput scales with the rate of commands.
    pub fn add_assignment(&mut self) {
        self.assignments += 1;
    }

    pub fn try_take_assignment(&mut self) -> bool {
        try_decrement(&mut self.assignments)
    }

    pub fn try_take_stale_subqueue(&mut self) -> bool {
        try_decrement(&mut self.stale_subqueues)
    }
}

fn try_decrement(remaining: &mut usize) -> bool {
    let is_available = *remaining > 0;
    *remaining = remaining.saturating_sub(1);
    is_available
}
