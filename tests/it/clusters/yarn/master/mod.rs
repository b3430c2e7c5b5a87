//! The gateway's ApplicationMaster. Each test executes the container command that the gateway
//! submitted, as a NodeManager would.

mod container;
mod failover;
mod results;
mod settings;
