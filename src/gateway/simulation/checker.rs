//! Reads the store event by event, applies each event to the model, and checks that it is valid.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    invariants::{check_assignment, check_order},
    model::{GrantedLease, IMMEDIATE_LABEL, Model, ModelJob},
    preemptions::track_preemptions,
    retries::track_attempt,
};
use crate::{
    job::{Job, JobId, LaunchKind},
    pb::{self, JobState, stage::Size},
    resources::Resources,
    scheduler::SchedulerConfig,
    store::{Database, Store, StoredJob},
};

/// The job that a request id created.
#[derive(Debug)]
pub struct FirstSubmission {
    pub job_id: JobId,
    /// The job's name, which identifies the whole request.
    pub name: String,
}

pub struct Checker {
    pub model: Model,
    store: Store,
    cursor: i64,
    /// By user and request id.
    pub first_submissions: BTreeMap<(String, String), FirstSubmission>,
    pub assignment_count: u64,
    pub retry_count: u64,
    /// The assignments whose position in the order was checked.
    pub ordered_count: u64,
    /// Every command and event, for the message of a failure.
    pub trace: Vec<String>,
    /// One line for each event, without its text.
    pub event_stream: Vec<String>,
}

impl Checker {
    pub fn new(config: Arc<SchedulerConfig>, database: &dyn Database) -> Self {
        Self {
            model: Model::new(config),
            store: Store::open(database).unwrap(),
            cursor: 0,
            first_submissions: BTreeMap::new(),
            assignment_count: 0,
            retry_count: 0,
            ordered_count: 0,
            trace: Vec::new(),
            event_stream: Vec::new(),
        }
    }

    /// Reads the events and jobs that the step stored. The `modified_job_ids` may have changed without an event.
    pub fn read_new_events(&mut self, mut modified_job_ids: BTreeSet<JobId>) {
        // The end of a retry delay has no event.
        let delayed_jobs = self
            .model
            .iter_pending_jobs()
            .filter(|job| job.record.get_retry_time_ms().is_some());
        modified_job_ids.extend(delayed_jobs.map(|job| job.record.id()));

        self.model.modified_job_ids.clone_from(&modified_job_ids);
        let events = self.list_new_events();
        modified_job_ids.extend(
            events
                .iter()
                .map(|event| event.job_id.parse::<JobId>().unwrap()),
        );

        let job_ids: Vec<_> = modified_job_ids.into_iter().collect();
        let stored_jobs = self.store.find_jobs(&job_ids).unwrap();
        assert_eq!(
            stored_jobs.len(),
            job_ids.len(),
            "guarantee 1: a job is missing from the store"
        );
        for stored in stored_jobs {
            self.record_job(stored);
        }

        for event in events {
            self.replay_event(event);
        }
        for job_id in job_ids {
            check_record(&self.model.jobs[&job_id]);
        }
        self.model.modified_job_ids.clear();
    }

    /// Guarantee 2: a cluster has received `dispatched_job`, after the commit, and will run it.
    pub fn record_dispatch(&mut self, dispatched_job: &Job) {
        let job_id = dispatched_job.id();
        let assignment = dispatched_job.assignment.as_ref().unwrap();
        let job = self.model.jobs.get_mut(&job_id).unwrap();
        if dispatched_job.get_attempt_number() <= job.retry_count {
            // A repeated lease request returned an attempt that a later command of its batch ended.
            assert!(job.completed_assignments.contains(&assignment.id));
            return;
        }

        let is_recorded = job
            .record
            .assignment
            .as_ref()
            .is_some_and(|stored| stored.dispatched);
        assert!(
            is_recorded,
            "guarantee 2: the dispatch of {job_id} is not stored"
        );

        let lease = GrantedLease {
            token: assignment.lease_token.clone(),
            request_id: assignment.lease_request_id.clone(),
        };
        if !lease.token.is_empty()
            && let Some(first_lease) = job.lease.replace(lease.clone())
        {
            assert_eq!(first_lease, lease, "guarantee 2: {job_id} was leased twice");
        } else if !job.completed_assignments.contains(&assignment.id) {
            assert_eq!(
                job.assignment_on_cluster, None,
                "guarantee 2: {job_id} was dispatched twice"
            );
            assert!(
                !job.has_run,
                "guarantee 2: {job_id} was dispatched after it had run"
            );
            job.assignment_on_cluster = Some(assignment.id);
        }
    }

    fn list_new_events(&mut self) -> Vec<pb::JobEvent> {
        let mut events = Vec::<pb::JobEvent>::new();
        loop {
            let cursor = events.last().map_or(self.cursor, |event| event.cursor);
            let page = self.store.list_events_after(cursor).unwrap();
            if page.is_empty() {
                return events;
            }
            events.extend(page);
        }
    }

    fn record_job(
        &mut self,
        StoredJob {
            job: record,
            submission,
            request_id,
        }: StoredJob,
    ) {
        let job_id = record.id();
        let definition = submission.definition;
        if !request_id.is_empty() {
            let first = self
                .first_submissions
                .entry((record.user.clone(), request_id))
                .or_insert(FirstSubmission {
                    job_id,
                    name: definition.name,
                });
            assert_eq!(
                first.job_id, job_id,
                "guarantee 1: one request id created two jobs"
            );
        }

        let job = self.model.jobs.entry(job_id).or_default();
        if job.total_request.is_zero() {
            job.is_immediate = definition.labels.contains_key(IMMEDIATE_LABEL);
            let increment_mb = if record.requirements.launch() == LaunchKind::Yarn {
                1024
            } else {
                1
            };
            for stage in &definition.stages {
                let Some(Size::Resources(resources)) = &stage.size else {
                    unreachable!("the simulation submits only Size::Resources");
                };
                let memory_mb =
                    (resources.memory_mb + increment_mb - 1) / increment_mb * increment_mb;
                let container = Resources {
                    memory_mb,
                    ..resources.into()
                };
                job.total_request += &container.multiply_by(stage.instances.into());
            }
        }
        let requests = record.requirements.iter_partition_requests();
        assert_eq!(
            requests
                .map(|request| request.total_request)
                .sum::<Resources>(),
            job.total_request,
            "the request of {job_id} differs from its definition"
        );

        if let Some(assignment) = &record.assignment {
            if job.reported_usage != assignment.reported_usage {
                self.model.preemptions.record_borrowing(&job.queue);
            }
            job.reported_usage = assignment.reported_usage.clone();
            job.lease_tokens
                .insert(assignment.id, assignment.lease_token.clone());
        }
        job.max_attempts = definition.retry.map_or(0, |retry| retry.max_attempts);
        job.record = record;
    }

    fn replay_event(&mut self, event: pb::JobEvent) {
        let job_id: JobId = event.job_id.parse().unwrap();
        let state = event.state();
        let pb::JobEvent {
            cursor,
            user,
            queue,
            cluster,
            message,
            ..
        } = &event;
        self.trace.push(format!(
            "    {job_id} of {user} in {queue}: {state:?}, {message}"
        ));
        self.event_stream.push(format!(
            "{cursor} {job_id} {state:?} {user} {queue} {cluster}"
        ));

        self.cursor += 1;
        assert_eq!(*cursor, self.cursor, "an event is missing");

        let job = &self.model.jobs[&job_id];
        let previous_state = job.state;
        if state == JobState::Assigned && previous_state != state {
            assert_eq!(
                previous_state,
                JobState::Queued,
                "guarantee 2: {job_id} is assigned again"
            );
            check_assignment(&self.model, job, cluster);
            self.assignment_count += 1;
            self.ordered_count += u64::from(check_order(&self.model, job));
        }
        let is_valid = match previous_state {
            JobState::Succeeded | JobState::Failed | JobState::Cancelled => false,
            JobState::Lost => state > JobState::Running,
            _ => true,
        };
        assert!(
            is_valid,
            "guarantee 2: {job_id} became {state:?} after {previous_state:?}"
        );

        let uses_quota = match state {
            JobState::Assigned | JobState::Submitted | JobState::Running => true,
            JobState::Lost => job
                .record
                .assignment
                .as_ref()
                .is_some_and(|assignment| assignment.reappeared),
            _ => false,
        };
        if job.active_cluster.is_some() && !uses_quota && event.actor.is_empty() {
            check_timeout(&self.model, job, state);
        }

        track_preemptions(&mut self.model, job_id, &event);
        let job = self.model.jobs.get_mut(&job_id).unwrap();
        if track_attempt(job, &event) {
            self.retry_count += 1;
        }
        if state != previous_state && state <= JobState::Assigned {
            job.state_entry_time = self.model.uptime;
            job.reported_usage = Resources::ZERO;
        }
        job.was_assigned |= state == JobState::Assigned;
        job.state = state;
        job.queue = event.queue;
        job.active_cluster = uses_quota.then_some(event.cluster);
    }
}

/// For an active job that no operator ended: if a timeout moved it to `new_state`, that timeout has
/// elapsed.
fn check_timeout(model: &Model, job: &ModelJob, new_state: JobState) {
    let Some(assignment) = &job.record.assignment else {
        return;
    };
    // A driver's rejection of a reappeared job also makes it lost.
    let was_rejected =
        job.state == JobState::Lost && job.completed_assignments.contains(&assignment.id);
    let is_unclaimed = job.record.requirements.launch().is_submitter() && !assignment.dispatched;

    let timeout = match new_state {
        JobState::Lost if !was_rejected => model.config.lost_timeout,
        JobState::Failed if is_unclaimed => model.config.claim_timeout,
        _ => return,
    };
    assert!(
        model.uptime >= job.state_entry_time + timeout,
        "{} timed out early",
        job.record.id()
    );
}

/// The stored record is consistent with the job's history, and with its assignment on the cluster.
fn check_record(job: &ModelJob) {
    let record = &job.record;
    let job_id = record.id();
    assert_eq!(
        record.state(),
        job.state,
        "the state of {job_id} differs from its history"
    );
    assert_eq!(
        record.queue, job.queue,
        "the queue of {job_id} differs from its history"
    );

    let active_cluster = record.uses_quota().then_some(record.cluster());
    assert_eq!(
        active_cluster,
        job.active_cluster.as_deref(),
        "the cluster of {job_id} differs from its history"
    );

    if let Some(assignment_id) = job.assignment_on_cluster {
        let stored_assignment_id = record.assignment.as_ref().map(|assignment| assignment.id);
        assert_eq!(
            stored_assignment_id,
            Some(assignment_id),
            "guarantee 2: {job_id} was unassigned from a cluster that may run it"
        );
        assert!(
            record.uses_quota() || job.state == JobState::Lost,
            "guarantee 2: {job_id} freed its quota while its cluster may run it"
        );
    }
}
