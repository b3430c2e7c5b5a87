//! The server's rate, concurrency, memory and CPU limits, which callers share fairly.
//! Entry point: [`ServerLimiter`].

mod blocking_pool;
mod caller_usage;
mod concurrency_limit;
mod server_limiter;

pub use blocking_pool::{BlockingPool, Workload};
pub use caller_usage::CallerUsage;
pub use concurrency_limit::Permit;
pub use server_limiter::{LimiterConfig, ServerLimiter};
