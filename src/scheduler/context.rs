//! The state that every command of the scheduler reads and writes, apart from the jobs.

use rand::rngs::StdRng;

use super::{
    accounting::UsageRecorder, change_log::ChangeLog, state::SchedulingState, time::SchedulerTime,
};

pub struct SchedulerContext {
    pub state: SchedulingState,
    pub change_log: ChangeLog,
    pub usage_recorder: UsageRecorder,
    /// Whether the store has auto-created queues in `records::AUTO_CREATED_LIST`.
    pub has_auto_created_list: bool,
    pub time: SchedulerTime,
    /// The source of cluster choices and lease tokens.
    pub rng: StdRng,
}
