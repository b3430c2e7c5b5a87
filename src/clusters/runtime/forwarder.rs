//! Relays a client's call to a cluster, in the cluster's own RPC protocol.

use std::fmt;

use async_trait::async_trait;
use bytes::Bytes;

#[async_trait]
pub trait CallForwarder: Send + Sync {
    /// Calls `method` as `user`. `request` and the response are messages without a length prefix.
    ///
    /// Fails immediately while the cluster is unresponsive, and on a follower. Never forward a
    /// submission, which would bypass at-most-once dispatch.
    async fn forward_call(
        &self,
        user: &str,
        method: &str,
        request: &[u8],
    ) -> Result<Bytes, ForwardError>;
}

/// `Display` and `Debug` omit the cluster's text, so the error is safe to log.
#[derive(Clone, thiserror::Error)]
pub enum ForwardError {
    /// The cluster's response. `message` is private text.
    #[error("the cluster threw an exception")]
    Exception { class_name: String, message: String },
    /// There is no response, though the call may have had an effect.
    #[error("{0}")]
    Unavailable(String),
}

impl fmt::Debug for ForwardError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
