//! The errors that end a connection, and their FATAL responses.

use std::io;

use crate::{
    error::Error,
    hadoop::{
        frame::{ProtocolError, build_response_header},
        pb::{
            self,
            rpc_response_header::{ErrorCode, Status},
        },
    },
};

/// The call id of a response that belongs to no call.
const INVALID_CALL_ID: i32 = -2;

pub type ConnectionResult<T> = Result<T, ConnectionError>;

#[derive(Debug, thiserror::Error)]
pub enum ConnectionError {
    #[error("the client closed the connection")]
    Closed,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the handshake did not finish within hadoop_rpc.handshake_time")]
    HandshakeTimeout,
    #[error("the connection made no progress for hadoop_rpc.idle_time")]
    IdleTimeout,
    #[error(transparent)]
    Protocol(#[from] ProtocolError),
    #[error(transparent)]
    Unauthorized(Error),
    #[error(
        "the gateway is overloaded: this address is using its share of hadoop_rpc.message_memory_mb"
    )]
    Overloaded,
}

impl ConnectionError {
    pub fn malformed(message: &'static str) -> Self {
        ProtocolError::Malformed(message).into()
    }

    pub fn unauthenticated(message: String) -> Self {
        Self::Unauthorized(Error::Unauthenticated(message))
    }

    pub fn from_gssapi(error: anyhow::Error) -> Self {
        Self::unauthenticated(format!("Kerberos authentication failed: {error:#}"))
    }

    /// Returns the value of the metric's `reason` label, or `None` if the client ended the connection.
    pub fn get_reason(&self) -> Option<&'static str> {
        match self {
            Self::Closed | Self::Io(_) => None,
            Self::HandshakeTimeout => Some("handshake_timeout"),
            Self::IdleTimeout => Some("idle_timeout"),
            Self::Protocol(ProtocolError::FrameTooLarge { .. }) => Some("frame_too_large"),
            Self::Protocol(_) => Some("malformed"),
            Self::Unauthorized(_) => Some("unauthorized"),
            Self::Overloaded => Some("overloaded"),
        }
    }

    /// Returns the FATAL response, or `None` if the client should reconnect without an error.
    pub fn build_fatal_header(&self) -> Option<pb::RpcResponseHeader> {
        let (class_name, code) = match self {
            Self::Closed | Self::Io(_) | Self::HandshakeTimeout | Self::IdleTimeout => return None,
            Self::Protocol(ProtocolError::UnsupportedVersion(_)) => {
                ("ipc.RPC$VersionMismatch", ErrorCode::FatalVersionMismatch)
            }
            Self::Protocol(_) => ("ipc.RpcServerException", ErrorCode::FatalInvalidRpcHeader),
            Self::Unauthorized(_) => (
                "security.AccessControlException",
                ErrorCode::FatalUnauthorized,
            ),
            Self::Overloaded => ("ipc.RetriableException", ErrorCode::FatalUnknown),
        };

        Some(pb::RpcResponseHeader {
            status: Status::Fatal.into(),
            exception_class_name: Some(format!("org.apache.hadoop.{class_name}")),
            error_message: Some(self.to_string()),
            error_code: Some(code.into()),
            ..build_response_header(INVALID_CALL_ID)
        })
    }
}
