//! `schedgate agent`, running real processes. `interop/test_agent.py` has the tests that require root or a cgroup.

#[cfg(target_os = "linux")]
mod crashes;
mod fixture;
mod jobs;
mod preemption;
mod shutdown;

pub use fixture::start_agent;
