//! An HTTP client for one cluster's configured URLs. It connects to no other address.
//!
//! At-most-once dispatch needs two details that a general-purpose client hides: whether a failed
//! request can have reached the server (`ErrorKind::NotSent` or `ErrorKind::Indeterminate`), and which
//! requests reached the same server process ([`Connection`]). This client never retries a request
//! that may have arrived, stores no cookies, and reads no proxy from the environment.
//!
//! Entry point: [`FailoverClient`].

mod auth_error;
mod client;
mod connection;
mod credential;
mod message;
#[cfg(test)]
mod tests;

pub use auth_error::is_gateway_auth_error;
pub use client::FailoverClient;
pub use connection::Connection;
pub use credential::CredentialFile;
pub use message::{Request, Response, join_url};
