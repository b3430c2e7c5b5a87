//! Waiting with a timeout.

use std::time::Duration;

/// Only a failing test waits this long.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Awaits `future`. Panics after [`TEST_TIMEOUT`].
pub async fn with_timeout<T>(description: &str, future: impl Future<Output = T>) -> T {
    match tokio::time::timeout(TEST_TIMEOUT, future).await {
        Ok(output) => output,
        Err(_) => panic!("timed out after {TEST_TIMEOUT:?} waiting for {description}"),
    }
}

/// Calls `poll` until it returns `Some`, for a condition that has no event. Panics after [`TEST_TIMEOUT`].
pub async fn wait_until<T>(description: &str, mut poll: impl AsyncFnMut() -> Option<T>) -> T {
    let mut interval = tokio::time::interval(POLL_INTERVAL);
    let poll_loop = async {
        loop {
            interval.tick().await;
            if let Some(value) = poll().await {
                return value;
            }
        }
    };

    with_timeout(description, poll_loop).await
}
