//! State that a fake server shares with its test, which can wait for changes.

use tokio::sync::watch;

use crate::harness::TEST_TIMEOUT;

pub struct SharedState<S>(watch::Sender<S>);

impl<S> SharedState<S> {
    pub fn new(state: S) -> Self {
        Self(watch::Sender::new(state))
    }

    /// Runs `operation` under the lock, and then notifies all waiters.
    pub fn with_lock<T>(&self, operation: impl FnOnce(&mut S) -> T) -> T {
        let mut result = None;
        self.0.send_modify(|state| result = Some(operation(state)));
        result.unwrap()
    }

    /// Waits without a timeout until the state satisfies `predicate`.
    pub async fn wait_for(&self, predicate: impl FnMut(&S) -> bool) {
        let mut receiver = self.0.subscribe();
        receiver.wait_for(predicate).await.unwrap();
    }

    /// Like [`Self::wait_for`], but returns `false` after [`TEST_TIMEOUT`].
    pub async fn wait_with_timeout(&self, predicate: impl FnMut(&S) -> bool) -> bool {
        let result = tokio::time::timeout(TEST_TIMEOUT, self.wait_for(predicate)).await;
        result.is_ok()
    }
}

impl<S> Clone for SharedState<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
