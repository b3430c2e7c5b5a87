//! Closed-loop and open-loop load generation.

use std::{
    cell::{Cell, RefCell},
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant, SystemTime},
};

use futures_util::{StreamExt, future::join_all, stream};

use crate::{
    h2_client::H2Client,
    server::Server,
    statistics::{Sample, Samples},
};

/// The number of concurrent requests in most closed-loop benchmarks.
pub const DEFAULT_CONCURRENCY: usize = 128;
const MAX_OPEN_LOOP_CONCURRENCY: usize = 1000;

/// Returns a unique sequence number. It starts from the clock, so it is also unique across runs on the same store.
pub fn allocate_sequence_number() -> u64 {
    static NEXT_SEQUENCE_NUMBER: LazyLock<AtomicU64> = LazyLock::new(|| {
        let unix_time_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
        AtomicU64::new(unix_time_ms * 1000)
    });
    NEXT_SEQUENCE_NUMBER.fetch_add(1, Ordering::Relaxed)
}

#[derive(Clone, Copy)]
pub struct LoadConfig {
    pub run_count: usize,
    pub run_duration: Duration,
    /// The `run_count` of [`Self::to_short`].
    pub short_run_count: usize,
    /// Called before each run, including the warm-up. It may block.
    pub before_run: fn(),
}

impl LoadConfig {
    pub const FULL: Self = Self {
        run_count: 5,
        run_duration: Duration::from_secs(1),
        short_run_count: 3,
        before_run: || {},
    };
    pub const QUICK: Self = Self {
        run_count: 1,
        run_duration: Duration::from_millis(200),
        short_run_count: 1,
        ..Self::FULL
    };

    /// Returns fewer and shorter runs, for the RPCs that are not summary rows.
    pub fn to_short(self) -> Self {
        Self {
            run_count: self.short_run_count,
            run_duration: self.run_duration / 5,
            ..self
        }
    }
}

/// In both loops, `operation` takes a client and a sequence number, and returns the number of items that it processed.
pub struct LoadGenerator<'a> {
    pub server: &'a Server,
    pub clients: &'a [H2Client],
    pub config: LoadConfig,
}

impl LoadGenerator<'_> {
    /// Maintains `concurrency` operations in flight.
    pub async fn run_closed_loop(
        &self,
        concurrency: usize,
        operation: impl AsyncFn(&H2Client, u64) -> usize,
    ) -> Samples {
        self.collect_samples(async |run_duration, counter| {
            let deadline = Instant::now() + run_duration;
            let run_worker = async |worker_index: usize| {
                let client = &self.clients[worker_index % self.clients.len()];
                loop {
                    let start_time = Instant::now();
                    let item_count = operation(client, allocate_sequence_number()).await;
                    counter.record_request(item_count, start_time);
                    if Instant::now() >= deadline {
                        break;
                    }
                }
            };
            join_all((0..concurrency).map(run_worker)).await;
        })
        .await
    }

    /// Starts `request_rate` operations per second, whether or not earlier ones have completed. Latency is measured
    /// from each operation's scheduled start time.
    pub async fn run_open_loop(
        &self,
        request_rate: f64,
        operation: impl AsyncFn(&H2Client, u64) -> usize,
    ) -> Samples {
        self.collect_samples(async |run_duration, counter| {
            let mut ticks = spawn_ticker(request_rate, run_duration);
            let run_operation = async |scheduled_time| {
                let sequence_number = allocate_sequence_number();
                let client = &self.clients[sequence_number as usize % self.clients.len()];
                let item_count = operation(client, sequence_number).await;
                counter.record_request(item_count, scheduled_time);
            };
            stream::poll_fn(|context| ticks.poll_recv(context))
                .for_each_concurrent(MAX_OPEN_LOOP_CONCURRENCY, run_operation)
                .await;
        })
        .await
    }

    /// Calls `run_load` once as a warm-up, and then `run_count` times for the samples.
    pub async fn collect_samples(
        &self,
        run_load: impl AsyncFn(Duration, &RequestCounter),
    ) -> Samples {
        (self.config.before_run)();
        run_load(self.config.run_duration / 4, &RequestCounter::default()).await;

        let mut samples = Vec::new();
        for _ in 0..self.config.run_count {
            (self.config.before_run)();
            let counter = RequestCounter::default();
            let initial_cpu_time = self.server.read_cpu_time();
            let start_time = Instant::now();

            run_load(self.config.run_duration, &counter).await;

            let elapsed = start_time.elapsed();
            let cpu_time = self.server.read_cpu_time() - initial_cpu_time;
            samples.push(counter.into_sample(elapsed, cpu_time));
        }
        Samples::new(samples)
    }
}

/// Sends each tick's scheduled time. Uses a thread, because Tokio's timer resolution of 1 ms exceeds an RPC's latency.
fn spawn_ticker(
    ticks_per_second: f64,
    duration: Duration,
) -> tokio::sync::mpsc::UnboundedReceiver<Instant> {
    let (sender, receiver) = tokio::sync::mpsc::unbounded_channel();
    let tick_count = (ticks_per_second * duration.as_secs_f64()).ceil() as u32;

    std::thread::spawn(move || {
        let start_time = Instant::now();
        for index in 0..tick_count {
            let scheduled_time =
                start_time + Duration::from_secs_f64(f64::from(index) / ticks_per_second);
            std::thread::sleep(scheduled_time.saturating_duration_since(Instant::now()));
            sender.send(scheduled_time).ok();
        }
    });
    receiver
}

/// Accumulates the item count and the request latencies of one run.
#[derive(Default)]
pub struct RequestCounter {
    item_count: Cell<usize>,
    latencies: RefCell<Vec<Duration>>,
}

impl RequestCounter {
    pub fn record_request(&self, item_count: usize, start_time: Instant) {
        self.item_count.set(self.item_count.get() + item_count);
        self.latencies.borrow_mut().push(start_time.elapsed());
    }

    fn into_sample(self, elapsed: Duration, cpu_time: Duration) -> Sample {
        let item_count = self.item_count.get() as f64;
        assert!(item_count > 0.0, "a run processed no items");

        let mut latencies = self.latencies.into_inner();
        latencies.sort_unstable();
        let get_percentile_ms =
            |percentile: usize| latencies[latencies.len() * percentile / 100].as_secs_f64() * 1e3;

        Sample {
            items_per_second: item_count / elapsed.as_secs_f64(),
            p50_ms: get_percentile_ms(50),
            p99_ms: get_percentile_ms(99),
            cpu_us: cpu_time.as_secs_f64() * 1e6 / item_count,
        }
    }
}
