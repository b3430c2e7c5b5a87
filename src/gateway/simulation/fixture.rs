//! The real writer on a real store, whose cycles a test runs one at a time.

use std::{sync::Arc, time::Duration};

use rand::{SeedableRng, rngs::StdRng};

use super::database::FaultInjectingDatabase;
use crate::{
    error::Result,
    federation::{GeneratorSettings, ParamsEncoding},
    gateway::{CycleTime, Gateway, GatewayConfig, Writer, create_gateway},
    scheduler::SchedulerConfig,
};

pub const START_TIME_MS: i64 = 1_800_000_000_000;

pub fn create_simulated_gateway(
    scheduler: Arc<SchedulerConfig>,
    database: Arc<FaultInjectingDatabase>,
    rng: &mut StdRng,
) -> (Arc<Gateway>, Writer) {
    create_gateway(build_config(scheduler, database), StdRng::from_rng(rng))
}

fn build_config(
    scheduler: Arc<SchedulerConfig>,
    database: Arc<FaultInjectingDatabase>,
) -> GatewayConfig {
    GatewayConfig {
        scheduler,
        settings_source: None,
        database,
        clusters: Vec::new(),
        hadoop_conf: Vec::new(),
        retention: Duration::from_hours(24 * 365),
        usage_retention: Duration::from_hours(24 * 365),
        generator: GeneratorSettings::default(),
        params_encoding: ParamsEncoding::default(),
        address: "simulation".into(),
        console_url: String::new(),
    }
}

pub struct WriterFixture {
    pub gateway: Arc<Gateway>,
    pub writer: Writer,
    pub database: Arc<FaultInjectingDatabase>,
}

impl WriterFixture {
    /// The writer has run its first cycle, and is the leader.
    pub fn new() -> Self {
        Self::start_writer(Arc::new(FaultInjectingDatabase::new()), "simulation")
    }

    /// Returns the leader and a follower of one store.
    pub fn create_replicas() -> [Self; 2] {
        let database = Arc::new(FaultInjectingDatabase::new_shared());
        ["first", "second"].map(|address| Self::start_writer(database.clone(), address))
    }

    fn start_writer(database: Arc<FaultInjectingDatabase>, address: &str) -> Self {
        let config = GatewayConfig {
            address: address.into(),
            ..build_config(Arc::default(), database.clone())
        };
        let (gateway, writer) = create_gateway(config, StdRng::seed_from_u64(0));

        let mut fixture = Self {
            gateway,
            writer,
            database,
        };
        fixture.run_cycles(1);
        fixture
    }

    pub fn try_run_cycle(&mut self, elapsed: Duration) -> Result<()> {
        self.writer.run_cycle(CycleTime {
            unix_time_ms: START_TIME_MS,
            elapsed,
        })
    }

    /// The clock does not advance during these cycles.
    pub fn run_cycles(&mut self, count: usize) {
        for _ in 0..count {
            self.try_run_cycle(Duration::ZERO).unwrap();
        }
    }
}
