//! The number of unfinished jobs in each state.

use crate::pb::JobState;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct JobCounts {
    pub queued: i64,
    pub assigned: i64,
    pub submitted: i64,
    pub running: i64,
    /// Lost jobs that were reported as running again.
    pub reappeared: i64,
}

impl JobCounts {
    /// Adds `delta` to the count for an unfinished job in `state`.
    pub fn add_jobs(&mut self, state: JobState, delta: i64) {
        let count = match state {
            JobState::Unspecified | JobState::Queued => &mut self.queued,
            JobState::Assigned => &mut self.assigned,
            JobState::Submitted => &mut self.submitted,
            JobState::Running => &mut self.running,
            JobState::Lost | JobState::Succeeded | JobState::Failed | JobState::Cancelled => {
                &mut self.reappeared
            }
        };
        *count += delta;
    }
}
