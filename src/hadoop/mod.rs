//! Hadoop RPC's messages, frames and ids, for the gateway's server and for its clients of YARN.

mod application_id;
mod auth_to_local;
pub mod frame;
pub mod pb;
mod resource;
pub mod sasl;
#[cfg(test)]
mod tests;

pub use application_id::ApplicationId;
pub use auth_to_local::{AuthToLocal, Principal};

/// The protocol between a client and a ResourceManager.
pub const CLIENT_PROTOCOL: &str = "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB";
/// The protocol between an application master and a ResourceManager.
pub const MASTER_PROTOCOL: &str = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB";
/// The resource name of a request for a container on any node.
pub const ANY_NODE: &str = "*";
/// The class of the exception that a client prints and does not retry.
pub const YARN_EXCEPTION: &str = "org.apache.hadoop.yarn.exceptions.YarnException";
