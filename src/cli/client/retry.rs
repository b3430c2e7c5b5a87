//! The retry policy of a call, and the delays between its rounds. A round is one attempt on each replica.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

const MIN_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_millis(1600);

#[derive(Clone, Copy)]
pub enum RetryPolicy {
    /// Retries until `--timeout`, but starts a second round only if a gateway has responded to this client. Never
    /// repeats a request that is not idempotent and may have been applied.
    Interactive,
    /// Retries any request until this timeout has elapsed.
    UntilTimeout(Duration),
}

/// Returns the infinite sequence of delays between rounds.
pub fn build_backoff() -> impl Iterator<Item = Duration> {
    let base_delays = ExponentialBuilder::new()
        .with_min_delay(MIN_BACKOFF)
        .with_max_delay(MAX_BACKOFF)
        .without_max_times()
        .build();

    // The jitter prevents the clients of a restarted gateway from reconnecting simultaneously. It is centred on the
    // base delay, whereas the jitter of `backon` only lengthens it.
    base_delays.map(|delay| delay.mul_f64(rand::random_range(0.5..1.5)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_doubles_to_its_maximum_within_the_jitter_range() {
        let mut backoff = build_backoff();

        for base_delay_ms in [100, 200, 400, 800].into_iter().chain([1600; 100]) {
            let delay_ms = backoff.next().unwrap().as_millis();
            let expected_range = base_delay_ms / 2..=base_delay_ms * 3 / 2;
            assert!(
                expected_range.contains(&delay_ms),
                "{delay_ms} ms is not in {expected_range:?}"
            );
        }
    }
}
