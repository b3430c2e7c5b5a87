//! Spark under `run`: derives a job from a `spark-submit` command, and directs the command to the job's cluster.
//!
//! Spark reads each property from the first of: an option, `--conf`, a properties file, an environment variable, and
//! `-D` in `SPARK_SUBMIT_OPTS`. So the job's own properties are appended to the options, to override all others.
//!
//! Entry point: [`SparkSubmit`]. `yarn` and `kubernetes` have the rules of each cluster manager.

mod conf_directory;
mod config;
mod kubernetes;
mod options;
mod precedence;
mod program;
mod properties;
mod rejection;
mod resources;
mod spark_submit;
mod stage;
mod user;
mod values;
mod yarn;

pub use program::{exec_real_program, is_spark_submit};
pub use spark_submit::{ClusterManager, SparkSubmit};
pub use yarn::remove_unreported_resources;
