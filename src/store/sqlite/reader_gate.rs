//! [`ReaderGate`]: allows the writer to run an operation while this process has no read in progress.

use std::{sync::Arc, time::Duration};

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
struct GateState {
    reader_count: usize,
    is_closed: bool,
}

/// A reader-writer lock whose read permit can outlive a call, as a transaction does.
#[derive(Default)]
pub struct ReaderGate {
    state: Mutex<GateState>,
    state_changed: Condvar,
}

impl ReaderGate {
    /// Waits while the gate is closed.
    pub fn acquire_permit(self: &Arc<Self>) -> ReadPermit {
        let mut state = self.state.lock();
        self.state_changed
            .wait_while(&mut state, |state| state.is_closed);
        state.reader_count += 1;
        ReadPermit(self.clone())
    }

    /// Blocks new readers, waits up to `timeout` for the current ones, and then runs `operation`, even after a timeout.
    pub fn run_without_readers<T>(&self, timeout: Duration, operation: impl FnOnce() -> T) -> T {
        let mut state = self.state.lock();
        state.is_closed = true;
        self.state_changed
            .wait_while_for(&mut state, |state| state.reader_count > 0, timeout);

        // Readers remain blocked by the mutex until `operation` has returned.
        state.is_closed = false;
        self.state_changed.notify_all();
        operation()
    }
}

pub struct ReadPermit(Arc<ReaderGate>);

impl Drop for ReadPermit {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.reader_count -= 1;
        if state.is_closed {
            self.0.state_changed.notify_all();
        }
    }
}
