//! Tests of job parsing and validation that span several files of the module.

mod application;
mod container;
mod definition;
mod fingerprint;
mod fixture;
mod launch;
mod limits;
mod mantis;
mod partitions;
mod redact;
mod total_request;
mod usage_meter;
