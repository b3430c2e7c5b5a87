//! Runs the gateway binary on a free port in a temporary directory, and waits for events instead of sleeping.
//!
//! Entry points: [`TestGateway::start`], and [`GatewayDirectory`] for a gateway that needs more files.

mod build;
pub mod calls;
mod gateway;
#[allow(dead_code, reason = "the unit tests use the other items")]
#[path = "../../../src/api/tests/hadoop_client.rs"]
mod hadoop_client;
mod process;
mod serving_line;
mod store;
#[path = "../../../src/test_support/task.rs"]
mod task;
mod wait;

pub use build::*;
pub use gateway::{GatewayDirectory, TestGateway};
pub use hadoop_client::{HADOOP_RPC_SETTINGS, HadoopClient, RemoteException};
pub use process::build_command;
use schedgate::{pb, testing::hadoop};
pub use store::{get_postgres_url, run_blocking};
pub use task::build_task;
pub use wait::{TEST_TIMEOUT, wait_until, with_timeout};
