//! The Java exceptions with which a call fails. A client selects its retry policy by their class.

use crate::{error::Error, hadoop::YARN_EXCEPTION};

pub type RpcResult<T> = Result<T, RpcException>;

/// Each variant has the exception's message.
#[derive(Clone, Debug, PartialEq)]
pub enum RpcException {
    Yarn(String),
    /// A client that has not yet received the state ACCEPTED for its application submits it again.
    ApplicationNotFound(String),
    ApplicationAttemptNotFound(String),
    ContainerNotFound(String),
    FeatureNotEnabled(String),
    Io(String),
    /// The client retries, at its next address if it has several.
    Standby(String),
    /// The client retries at the same address.
    Retriable(String),
    NoSuchMethod(String),
    NoSuchProtocol(String),
    /// An exception from a ResourceManager.
    Relayed {
        class_name: String,
        message: String,
    },
}

impl RpcException {
    pub fn class_name(&self) -> &str {
        match self {
            Self::Yarn(_) => YARN_EXCEPTION,
            Self::ApplicationNotFound(_) => {
                "org.apache.hadoop.yarn.exceptions.ApplicationNotFoundException"
            }
            Self::ApplicationAttemptNotFound(_) => {
                "org.apache.hadoop.yarn.exceptions.ApplicationAttemptNotFoundException"
            }
            Self::ContainerNotFound(_) => {
                "org.apache.hadoop.yarn.exceptions.ContainerNotFoundException"
            }
            Self::FeatureNotEnabled(_) => {
                "org.apache.hadoop.yarn.exceptions.YARNFeatureNotEnabledException"
            }
            Self::Io(_) => "java.io.IOException",
            Self::Standby(_) => "org.apache.hadoop.ipc.StandbyException",
            Self::Retriable(_) => "org.apache.hadoop.ipc.RetriableException",
            Self::NoSuchMethod(_) => "org.apache.hadoop.ipc.RpcNoSuchMethodException",
            Self::NoSuchProtocol(_) => "org.apache.hadoop.ipc.RpcNoSuchProtocolException",
            Self::Relayed { class_name, .. } => class_name,
        }
    }

    pub fn message(&self) -> &str {
        match self {
            Self::Yarn(message)
            | Self::ApplicationNotFound(message)
            | Self::ApplicationAttemptNotFound(message)
            | Self::ContainerNotFound(message)
            | Self::FeatureNotEnabled(message)
            | Self::Io(message)
            | Self::Standby(message)
            | Self::Retriable(message)
            | Self::NoSuchMethod(message)
            | Self::NoSuchProtocol(message)
            | Self::Relayed { message, .. } => message,
        }
    }
}

impl From<Error> for RpcException {
    fn from(error: Error) -> Self {
        match error {
            Error::Unavailable(message) => Self::Standby(message),
            // A client would retry for 15 minutes without printing the message, so a quota such as
            // `maximum-applications` fails the call, as it does in YARN.
            Error::Exhausted {
                reason: "RATE_LIMITED" | "OVERLOADED",
                message,
                ..
            } => Self::Retriable(message),
            Error::Internal(cause) => {
                tracing::error!(cause, "a Hadoop RPC call failed");
                Self::Io("internal error: the gateway's log has the cause".into())
            }
            Error::Invalid(_)
            | Error::NotFound { .. }
            | Error::RequestIdReused { .. }
            | Error::StaleEtag(_)
            | Error::Precondition { .. }
            | Error::Exhausted { .. }
            | Error::CursorExpired
            | Error::Unauthenticated(_)
            | Error::Denied(_) => Self::Yarn(error.to_string()),
        }
    }
}
