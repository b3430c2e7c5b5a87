//! The messages that the writer receives, and the responses that it sends after a commit.

use std::{collections::VecDeque, mem, sync::Arc};

use tokio::sync::oneshot;

use super::{batch::Batch, budget::CycleBudget, submission::PreparedSubmission};
use crate::{
    error::{Error, Result},
    gateway::snapshot::Snapshot,
    job::{Job, JobId},
    scheduler::Changes,
};

pub enum WriterMessage {
    Command(Command),
    /// Acknowledged once the snapshot includes every commit that completed before the message was sent.
    Sync(oneshot::Sender<()>),
    Stop,
}

/// A batch that is durable.
pub struct Committed {
    pub changes: Changes,
    pub snapshot: Arc<Snapshot>,
}

impl Committed {
    /// Returns a job's state after the batch, if the batch changed it.
    pub fn find_job(&self, job_id: JobId) -> Option<&Arc<Job>> {
        self.changes.jobs.get(&job_id).map(|change| &change.job)
    }
}

/// The batches that contain the slices of one request, in order.
pub struct CommitSequence(Vec<Arc<Committed>>);

impl CommitSequence {
    /// Concatenates the results of at least one slice.
    pub fn join_slices<T>(slices: Vec<(Vec<T>, Arc<Committed>)>) -> (Vec<T>, Self) {
        let (results, commits): (Vec<_>, _) = slices.into_iter().unzip();
        (results.into_iter().flatten().collect(), Self(commits))
    }

    /// Returns a job's state after the first batch that changed it.
    pub fn find_job(&self, job_id: JobId) -> Option<&Arc<Job>> {
        self.0.iter().find_map(|commit| commit.find_job(job_id))
    }

    pub fn get_last_snapshot(&self) -> &Snapshot {
        &self
            .0
            .last()
            .expect("a request has at least one slice")
            .snapshot
    }
}

/// Sends a command's response, given the result of its batch's commit.
pub type Responder = Box<dyn FnOnce(&Result<Arc<Committed>>) + Send>;

pub fn send_responses(responders: Vec<Responder>, commit_result: &Result<Arc<Committed>>) {
    for respond in responders {
        respond(commit_result);
    }
}

/// Receives the batch, or the reason why there is none. Returns `None` if the caller has been cancelled.
type ApplyFunction = Box<dyn FnOnce(Result<&mut Batch>) -> Option<Responder> + Send>;

pub struct Command {
    /// The jobs that the command will submit, whose request ids are looked up in one query for the whole batch.
    submissions: Vec<Arc<PreparedSubmission>>,
    /// At least 1. See [`crate::store::estimate_job_cost`].
    cost: usize,
    apply: ApplyFunction,
}

impl Command {
    pub fn new<T: Send + 'static>(
        submissions: Vec<Arc<PreparedSubmission>>,
        cost: usize,
        apply: impl FnOnce(&mut Batch) -> Result<T> + Send + 'static,
        response_sender: oneshot::Sender<Result<(T, Arc<Committed>)>>,
    ) -> Self {
        let apply: ApplyFunction = Box::new(move |batch| {
            if response_sender.is_closed() {
                return None;
            }

            // Even an error waits for the commit, because it may depend on an earlier command of the same batch.
            let result = batch.and_then(apply);
            Some(Box::new(move |commit_result| {
                let response = commit_result
                    .clone()
                    .and_then(|committed| Ok((result?, committed)));
                response_sender.send(response).ok();
            }))
        });
        Self {
            submissions,
            cost: cost.max(1),
            apply,
        }
    }
}

/// The commands that have been received and not applied, in order of arrival.
#[derive(Default)]
pub struct CommandQueue {
    commands: VecDeque<Command>,
    total_cost: usize,
}

impl CommandQueue {
    pub fn push(&mut self, command: Command) {
        self.total_cost += command.cost;
        self.commands.push_back(command);
    }

    pub fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }

    pub fn is_full(&self, budget: &CycleBudget) -> bool {
        self.total_cost >= budget.max_cost
    }

    pub fn iter_submissions(&self) -> impl Iterator<Item = &PreparedSubmission> {
        self.commands
            .iter()
            .flat_map(|command| &command.submissions)
            .map(Arc::as_ref)
    }

    /// Applies commands until `budget` is exhausted. Returns a responder for each whose caller is still waiting.
    pub fn apply_commands(&mut self, batch: &mut Batch, budget: &CycleBudget) -> Vec<Responder> {
        let initial_cursor = batch.scheduler.counters().last_event_cursor;
        let mut applied_cost = 0;
        let mut responders = Vec::new();

        while let Some(command) = self.commands.pop_front() {
            self.total_cost -= command.cost;
            applied_cost += command.cost;
            responders.extend((command.apply)(Ok(batch)));

            let event_count = batch.scheduler.counters().last_event_cursor - initial_cursor;
            if budget.is_exhausted(applied_cost, event_count as usize) {
                break;
            }
        }
        responders
    }

    /// Clears the queue, and responds to each command with `error`.
    pub fn reject_commands(&mut self, error: &Error) {
        for command in mem::take(self).commands {
            if let Some(respond) = (command.apply)(Err(error.clone())) {
                respond(&Err(error.clone()));
            }
        }
    }
}
