//! Renews the leader's lease while the writer is within a long cycle. Entry point: [`RenewalThread`].
//!
//! Between cycles the writer sends its own heartbeats. Renewal stops once a cycle exceeds [`HUNG_CYCLE_TIMEOUT`], so
//! another replica takes over.

use std::{
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tracing::warn;

use crate::{
    error::{Error, Result},
    store::{Database, Store},
};

pub const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);
/// Twice the writer's timeout for a database response.
pub const HUNG_CYCLE_TIMEOUT: Duration = Duration::from_secs(20);

/// Sends the heartbeats of one epoch over its own connection.
pub struct LeaseRenewer {
    database: Arc<dyn Database>,
    epoch: i64,
    store: Option<Store>,
}

impl LeaseRenewer {
    pub fn new(database: Arc<dyn Database>, epoch: i64) -> Self {
        Self {
            database,
            epoch,
            store: None,
        }
    }

    /// Renews the lease if a cycle that has run for `cycle_duration` is slow, but not hung.
    pub fn renew_if_slow(&mut self, cycle_duration: Duration) -> Result<()> {
        if !(HEARTBEAT_INTERVAL..HUNG_CYCLE_TIMEOUT).contains(&cycle_duration) {
            return Ok(());
        }

        let epoch = self.epoch;
        let result = self.connect_store()?.renew_lease(epoch);
        if result.is_err() {
            self.store = None;
        }
        result
    }

    fn connect_store(&mut self) -> Result<&mut Store> {
        let store = match self.store.take() {
            Some(store) => store,
            None => Store::open(&*self.database)?,
        };
        Ok(self.store.insert(store))
    }
}

/// Runs a [`LeaseRenewer`] until it is dropped.
pub struct RenewalThread {
    /// `None` between cycles.
    cycle_start: Arc<Mutex<Option<Instant>>>,
    _stop_sender: mpsc::Sender<()>,
}

impl RenewalThread {
    /// The caller is within a cycle.
    pub fn spawn_thread(mut renewer: LeaseRenewer) -> Result<Self> {
        let cycle_start = Arc::new(Mutex::new(Some(Instant::now())));
        let (stop_sender, stop_receiver) = mpsc::channel();

        let shared_start = cycle_start.clone();
        let run_renewer = move || {
            // Under the load that makes a cycle slow, connecting could exceed the lease duration. A renewal retries a
            // failure.
            renewer.connect_store().ok();
            while stop_receiver.recv_timeout(HEARTBEAT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let cycle_duration = shared_start.lock().map_or_default(|start| start.elapsed());
                if let Err(error) = renewer.renew_if_slow(cycle_duration) {
                    warn!(%error, ?cycle_duration, "cannot renew the leader's lease during a long cycle");
                }
            }
        };
        thread::Builder::new()
            .name("lease-renewal".into())
            .spawn(run_renewer)
            .map_err(|error| {
                Error::Unavailable(format!("cannot start the lease renewal thread: {error}"))
            })?;

        Ok(Self {
            cycle_start,
            _stop_sender: stop_sender,
        })
    }

    pub fn begin_cycle(&self) {
        self.cycle_start.lock().get_or_insert_with(Instant::now);
    }

    pub fn end_cycle(&self) {
        *self.cycle_start.lock() = None;
    }
}
