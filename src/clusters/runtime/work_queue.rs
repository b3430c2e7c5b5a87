//! The queue of reconcile tasks: at most one for each assignment, with backoff after a failure.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{assigned_job::AssignedJob, backoff::Backoff, error::DriverResult};
use crate::job::{Assignment, Job, JobId};

const MAX_TASK_BACKOFF: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct AssignmentKey {
    pub job_id: JobId,
    pub assignment_id: i64,
}

impl From<AssignedJob<'_>> for AssignmentKey {
    fn from(assigned: AssignedJob) -> Self {
        Self {
            job_id: assigned.job.id(),
            assignment_id: assigned.assignment.id,
        }
    }
}

/// A task for a worker, which must call [`WorkQueue::finish_task`] for `key`.
pub struct WorkItem {
    pub key: AssignmentKey,
    pub job: Arc<Job>,
}

/// The consumer's side of the queue. There are two channels, so that a backlog of dispatches does
/// not delay a kill. Each has at most one item for an assignment.
pub struct WorkReceivers {
    pub undispatched: UnboundedReceiver<WorkItem>,
    pub dispatched: UnboundedReceiver<WorkItem>,
}

pub struct WorkQueue {
    min_backoff: Duration,
    entries: Mutex<HashMap<AssignmentKey, RetryState>>,
    undispatched_sender: UnboundedSender<WorkItem>,
    dispatched_sender: UnboundedSender<WorkItem>,
}

struct RetryState {
    task: TaskState,
    backoff: Backoff,
    /// The desired state with which the latest task was enqueued.
    last_desired_state: DesiredState,
}

enum TaskState {
    /// A task is queued or running.
    InProgress,
    /// The next task must be based on an observation that started at or after `not_before`. An
    /// earlier observation may not show the effects of the previous task.
    Idle { not_before: Instant },
}

impl TaskState {
    fn is_ready(&self, observed_at: Instant) -> bool {
        match self {
            Self::InProgress => false,
            Self::Idle { not_before } => *not_before <= observed_at,
        }
    }
}

/// The fields of a dispatched assignment whose change requires a task.
#[derive(Clone, Copy, Default, PartialEq)]
struct DesiredState {
    stop_requested: bool,
    command_finished: bool,
}

impl From<&Assignment> for DesiredState {
    fn from(assignment: &Assignment) -> Self {
        Self {
            stop_requested: assignment.stop_request.is_some(),
            command_finished: assignment.command_outcome.is_some(),
        }
    }
}

impl WorkQueue {
    pub fn new(min_backoff: Duration) -> (Self, WorkReceivers) {
        let (undispatched_sender, undispatched) = unbounded_channel();
        let (dispatched_sender, dispatched) = unbounded_channel();
        let queue = Self {
            min_backoff,
            entries: Mutex::default(),
            undispatched_sender,
            dispatched_sender,
        };
        (
            queue,
            WorkReceivers {
                undispatched,
                dispatched,
            },
        )
    }

    /// Enqueues a task for the assignment of `job`, unless one has been in progress or in backoff
    /// at any time since `observed_at`: the start of the poll or scan that requests the task.
    pub fn enqueue_job(&self, job: &Arc<Job>, observed_at: Instant) {
        let Some(assigned) = AssignedJob::from_job(job) else {
            return;
        };
        let key = AssignmentKey::from(assigned);

        let mut entries = self.entries.lock();
        let entry = entries.entry(key).or_insert_with(|| RetryState {
            task: TaskState::Idle {
                not_before: observed_at,
            },
            backoff: Backoff::new(self.min_backoff, MAX_TASK_BACKOFF),
            last_desired_state: DesiredState::default(),
        });
        if !entry.task.is_ready(observed_at) {
            return;
        }
        entry.task = TaskState::InProgress;
        entry.last_desired_state = assigned.assignment.into();

        let sender = if assigned.assignment.dispatched {
            &self.dispatched_sender
        } else {
            &self.undispatched_sender
        };
        // The receivers are dropped only when the driver stops.
        sender
            .send(WorkItem {
                key,
                job: job.clone(),
            })
            .ok();
    }

    /// Allows the next task for `key`: immediately, or after a backoff if `result` is an error.
    pub fn finish_task(&self, key: AssignmentKey, result: &DriverResult<()>) {
        let mut entries = self.entries.lock();
        let Some(entry) = entries.get_mut(&key) else {
            return;
        };

        let delay = match result {
            Ok(()) => Duration::ZERO,
            Err(_) => entry.backoff.next_delay(),
        };
        entry.task = TaskState::Idle {
            not_before: Instant::now() + delay,
        };
    }

    /// Whether the assignment has a stop request or a command outcome that no task has received.
    pub fn has_new_desired_state(&self, assigned: AssignedJob) -> bool {
        let desired_state = DesiredState::from(assigned.assignment);
        if desired_state == DesiredState::default() {
            return false;
        }

        let entries = self.entries.lock();
        let entry = entries.get(&assigned.into());
        entry.is_none_or(|entry| entry.last_desired_state != desired_state)
    }

    /// Removes the entries that were idle at `observed_at` and whose assignments are not in
    /// `active_jobs`, which is sorted by id.
    pub fn prune_entries(&self, active_jobs: &[Arc<Job>], observed_at: Instant) {
        let is_active = |key: &AssignmentKey| {
            let Ok(index) = active_jobs.binary_search_by_key(&key.job_id, |job| job.id()) else {
                return false;
            };
            let assignment = active_jobs[index].assignment.as_ref();
            assignment.is_some_and(|assignment| assignment.id == key.assignment_id)
        };

        self.entries
            .lock()
            .retain(|key, entry| !entry.task.is_ready(observed_at) || is_active(key));
    }
}
