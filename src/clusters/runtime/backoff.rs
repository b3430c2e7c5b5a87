//! The delays between retries.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// An infinite sequence of delays that double from a minimum to a maximum.
pub struct Backoff {
    builder: ExponentialBuilder,
    base_delays: ExponentialBackoff,
}

impl Backoff {
    /// If `min_delay` exceeds `max_delay`, every delay is based on `min_delay`.
    pub fn new(min_delay: Duration, max_delay: Duration) -> Self {
        let builder = ExponentialBuilder::new()
            .with_min_delay(min_delay)
            .with_max_delay(max_delay.max(min_delay))
            .without_max_times();
        Self {
            builder,
            base_delays: builder.build(),
        }
    }

    /// Returns the delay after one more failure.
    pub fn next_delay(&mut self) -> Duration {
        let base_delay = self
            .base_delays
            .next()
            .expect("the number of delays is unlimited");

        // The jitter of `backon` lengthens a delay, and could double the maximum. This one shortens it.
        base_delay - (base_delay / 4).mul_f64(rand::random())
    }

    /// Restarts from the minimum delay.
    pub fn reset(&mut self) {
        self.base_delays = self.builder.build();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_the_maximum_until_reset() {
        let mut backoff = Backoff::new(Duration::from_secs(4), Duration::from_secs(20));

        for base_seconds in [4.0, 8.0, 16.0, 20.0, 20.0] {
            let delay_seconds = backoff.next_delay().as_secs_f64();
            assert!((base_seconds * 0.75..=base_seconds).contains(&delay_seconds));
        }

        backoff.reset();
        assert!(backoff.next_delay() <= Duration::from_secs(4));
    }
}
