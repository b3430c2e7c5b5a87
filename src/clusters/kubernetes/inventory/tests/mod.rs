//! Tests of the inventory's indexes and formulas, without an API server.

mod fixture;
mod job_pods;
mod pod_usage;
mod properties;
mod reports;
