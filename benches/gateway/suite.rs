//! Runs named closed-loop benchmarks against one deployment, and collects their results.

use std::fmt::Debug;

use prost::Message;

use crate::{
    deployment::Deployment,
    h2_client::H2Client,
    load::{DEFAULT_CONCURRENCY, LoadConfig},
    statistics::Measurement,
};

pub const FULL_LOAD: Load = Load::Full(DEFAULT_CONCURRENCY);
pub const SHORT_LOAD: Load = Load::Short(8);
pub const SERIAL_LOAD: Load = Load::Short(1);

/// The run length of a benchmark, with its number of concurrent operations.
#[derive(Clone, Copy)]
pub enum Load {
    Full(usize),
    Short(usize),
}

/// Returns whether the row with the given name is measured.
pub type RowFilter<'a> = &'a dyn Fn(&str) -> bool;

pub struct Suite<'a> {
    deployment: &'a Deployment,
    config: LoadConfig,
    row_filter: RowFilter<'a>,
    measurements: Vec<Measurement>,
}

impl<'a> Suite<'a> {
    pub fn new(deployment: &'a Deployment, config: LoadConfig, row_filter: RowFilter<'a>) -> Self {
        Self {
            deployment,
            config,
            row_filter,
            measurements: Vec::new(),
        }
    }

    pub fn deployment(&self) -> &'a Deployment {
        self.deployment
    }

    /// Whether the row `name` is measured, and so needs its setup.
    pub fn is_selected(&self, name: &str) -> bool {
        (self.row_filter)(name)
    }

    pub fn into_measurements(self) -> Vec<Measurement> {
        self.measurements
    }

    /// `operation` takes a client and a sequence number, and returns the number of items that it processed.
    pub async fn measure_operation(
        &mut self,
        name: &'static str,
        load: Load,
        operation: impl AsyncFn(&H2Client, u64) -> usize,
    ) {
        if !self.is_selected(name) {
            return;
        }

        let (config, concurrency) = match load {
            Load::Full(concurrency) => (self.config, concurrency),
            Load::Short(concurrency) => (self.config.to_short(), concurrency),
        };
        let generator = self.deployment.create_load_generator(config);
        let samples = generator.run_closed_loop(concurrency, operation).await;
        self.measurements.push(Measurement { name, samples });
    }

    /// Measures one unary RPC. `build_request` takes a sequence number.
    pub async fn measure_rpc<Request: Message>(
        &mut self,
        name: &'static str,
        method: &str,
        load: Load,
        build_request: impl Fn(u64) -> Request,
    ) {
        self.measure_operation(name, load, async |client, sequence_number| {
            client
                .send_rpc(method, &build_request(sequence_number))
                .await;
            1
        })
        .await;
    }

    /// Like `measure_rpc` under `SHORT_LOAD`, but panics unless `has_data` accepts each response.
    pub async fn measure_query<Request: Message, Response: Message + Default + Debug>(
        &mut self,
        name: &'static str,
        method: &str,
        build_request: impl Fn(u64) -> Request,
        has_data: impl Fn(&Response) -> bool,
    ) {
        self.measure_operation(name, SHORT_LOAD, async |client, sequence_number| {
            let request = build_request(sequence_number);
            let response = client.call_rpc(method, &request).await;
            assert!(has_data(&response), "{name} has no data: {response:?}");
            1
        })
        .await;
    }

    /// Each queue counts as one item.
    pub async fn measure_reload(&mut self, name: &'static str) {
        if self.is_selected(name) {
            let queue_count = self.deployment.workload.count_queues();
            let config = self.config.to_short();
            let samples = self.deployment.measure_reload(config, queue_count).await;
            self.measurements.push(Measurement { name, samples });
        }
    }
}
