//! The internals that the integration tests, the benchmark and the fuzz targets use. Any release may change them.

pub use crate::{
    api::grpc::convert::{
        decision::build_validation_response,
        queue::{build_queue, build_user_limit},
    },
    federation::{Candidate, ParamsEncoding, PolicyFormat, PolicyUpdate, Unroutable},
    gateway::operations::{Page, QueueUser},
    job::{JobSource, UsageInterval, parse_submission},
    resources::{ResourceTime, Resources},
    scheduler::{
        Admission, Changes, SchedulerConfig, SchedulingState, UsageEntry, UsageKey,
        what_if::apply_overrides,
    },
    store::{AccessMode, CommitBatch, Database, Postgres, Sqlite, Store},
    tls::install_crypto_provider,
};

pub mod hadoop {
    pub use crate::hadoop::*;
}
