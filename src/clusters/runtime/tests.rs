//! Tests the runtime's loops with a fake controller and a fake gateway.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinSet,
    time::timeout,
};

use super::{work_queue::WorkQueue, *};
use crate::{
    clusters::ClusterSettings,
    job::{Assignment, Job, JobId, JobUpdate},
    scheduler::ClusterReport,
};

const TEST_TIMEOUT: Duration = Duration::from_secs(60);

/// A call of `reconcile_job`. It returns the result that the test sends, and panics if the sender is dropped.
struct ReconcileCall {
    job_id: JobId,
    result_sender: oneshot::Sender<DriverResult<()>>,
}

struct FakeController {
    call_sender: mpsc::UnboundedSender<ReconcileCall>,
}

impl Controller for FakeController {
    const LIMITS: RuntimeLimits = RuntimeLimits {
        max_concurrent_dispatches: 1,
        max_dispatch_backoff: Duration::ZERO,
        max_poll_backoff: Duration::ZERO,
        max_slow_poll_delay: Duration::ZERO,
    };

    type PollState = ();

    async fn poll_cluster(&self, _state: &mut ()) -> DriverResult<()> {
        Ok(())
    }

    fn needs_reconcile(&self, _assigned: AssignedJob<'_>) -> bool {
        true
    }

    async fn reconcile_job(&self, assigned: AssignedJob<'_>) -> DriverResult<()> {
        let (result_sender, result_receiver) = oneshot::channel();
        let job_id = assigned.job.id();
        self.call_sender
            .send(ReconcileCall {
                job_id,
                result_sender,
            })
            .ok();
        result_receiver.await.expect("injected panic")
    }
}

/// Implements the methods that the runtime itself calls while polls succeed.
struct FakeContext {
    jobs: Mutex<Vec<Arc<Job>>>,
}

#[async_trait]
impl DriverContext for FakeContext {
    fn list_jobs(&self) -> Vec<Arc<Job>> {
        self.jobs.lock().clone()
    }

    fn find_active_job(&self, job_id: JobId) -> Option<Arc<Job>> {
        self.list_jobs().into_iter().find(|job| job.id() == job_id)
    }

    async fn wait_for_change(&self) {
        std::future::pending::<()>().await;
    }

    async fn find_stored_job(&self, _: JobId) -> DriverResult<Option<Job>> {
        unreachable!()
    }

    async fn list_lost_jobs(
        &self,
        _: Option<JobId>,
        _: usize,
    ) -> DriverResult<(Vec<Job>, Option<JobId>)> {
        unreachable!()
    }

    async fn get_definition(&self, _: JobId) -> DriverResult<SubmittedDefinition> {
        unreachable!()
    }

    async fn find_application_request(&self, _: &Job) -> DriverResult<Option<Vec<u8>>> {
        unreachable!()
    }

    async fn update_jobs(&self, _: Vec<JobUpdate>) -> DriverResult<Vec<Option<Arc<Job>>>> {
        unreachable!()
    }

    async fn report_cluster(&self, _: ClusterReport) -> DriverResult<()> {
        unreachable!()
    }

    async fn report_poll_failure(&self, _: &DriverError) -> DriverResult<()> {
        unreachable!()
    }

    fn list_unresolved_jobs(&self) -> Vec<JobId> {
        unreachable!()
    }

    async fn wait_for_unresolved_job(&self) {
        unreachable!()
    }

    async fn resolve_job_resources(
        &self,
        _: JobId,
        _: Result<&str, &DriverError>,
    ) -> DriverResult<()> {
        unreachable!()
    }
}

struct Fixture {
    context: Arc<FakeContext>,
    call_receiver: mpsc::UnboundedReceiver<ReconcileCall>,
    _driver_task: JoinSet<()>,
}

impl Fixture {
    fn start_driver(jobs: &[Arc<Job>]) -> Self {
        let settings = ClusterSettings {
            poll_interval: Duration::from_millis(1),
            ..ClusterSettings::default()
        };
        let (call_sender, call_receiver) = mpsc::unbounded_channel();
        let driver = build_driver(&settings, move |_| FakeController {
            call_sender: call_sender.clone(),
        });
        let context = Arc::new(FakeContext {
            jobs: Mutex::new(jobs.to_vec()),
        });

        let driver_context = context.clone();
        let mut driver_task = JoinSet::new();
        driver_task.spawn(async move { driver.run(driver_context).await });
        Self {
            context,
            call_receiver,
            _driver_task: driver_task,
        }
    }

    async fn receive_call(&mut self) -> ReconcileCall {
        timeout(TEST_TIMEOUT, self.call_receiver.recv())
            .await
            .unwrap()
            .unwrap()
    }
}

fn build_assigned_job(raw_id: i64) -> Arc<Job> {
    Arc::new(Job {
        raw_id,
        assignment: Some(Box::new(Assignment::default())),
        ..Job::default()
    })
}

#[tokio::test]
async fn a_task_that_panics_is_retried() {
    let job = build_assigned_job(1);
    let mut fixture = Fixture::start_driver(std::slice::from_ref(&job));

    drop(fixture.receive_call().await);

    assert_eq!(fixture.receive_call().await.job_id, job.id());
}

#[tokio::test]
async fn dispatches_start_in_order_within_the_limit_and_skip_removed_jobs() {
    let jobs = [1, 2, 3, 4].map(build_assigned_job);
    let mut fixture = Fixture::start_driver(&jobs);

    let first_call = fixture.receive_call().await;
    assert_eq!(first_call.job_id, jobs[0].id());
    assert!(fixture.call_receiver.is_empty());

    *fixture.context.jobs.lock() = jobs[2..].to_vec();
    first_call.result_sender.send(Ok(())).unwrap();

    assert_eq!(fixture.receive_call().await.job_id, jobs[2].id());
}

#[test]
fn enqueue_job_requires_an_observation_after_the_previous_task() {
    let (queue, mut receivers) = WorkQueue::new(TEST_TIMEOUT);
    let job = build_assigned_job(1);
    let stale_time = Instant::now() - Duration::from_millis(1);

    queue.enqueue_job(&job, stale_time);
    let item = receivers.undispatched.try_recv().unwrap();
    queue.enqueue_job(&job, Instant::now());
    assert!(receivers.undispatched.is_empty(), "the task is in progress");

    queue.finish_task(item.key, &Ok(()));
    queue.enqueue_job(&job, stale_time);
    assert!(
        receivers.undispatched.is_empty(),
        "the observation is stale"
    );

    queue.enqueue_job(&job, Instant::now());
    assert_eq!(receivers.undispatched.len(), 1);
}

#[test]
fn enqueue_job_ignores_a_job_during_its_backoff() {
    let (queue, mut receivers) = WorkQueue::new(TEST_TIMEOUT);
    let job = build_assigned_job(1);
    let started_at = Instant::now();
    queue.enqueue_job(&job, started_at);
    let item = receivers.undispatched.try_recv().unwrap();

    queue.finish_task(
        item.key,
        &Err(DriverError::new(ErrorKind::NotSent, "injected")),
    );
    queue.enqueue_job(&job, started_at + TEST_TIMEOUT / 2);
    assert!(receivers.undispatched.is_empty());

    queue.enqueue_job(&job, Instant::now() + TEST_TIMEOUT);
    assert_eq!(receivers.undispatched.len(), 1);
}
