//! The YARN client API of a gateway with fake clusters: reports, lists, updates, queues and nodes.

mod abandonment;
mod clusters;
pub mod fixture;
mod lists;
mod reports;
mod rest;
mod secure_cluster;
mod site;
mod submission;
mod updates;
