//! The failures of an RPC call, and what each proves about a submission.

use crate::clusters::runtime::{DriverError, DriverResult, ErrorKind, ForwardError};

const STANDBY_EXCEPTION: &str = "org.apache.hadoop.ipc.StandbyException";
/// A server throws it instead of queueing a call, when its call queue is full.
const RETRIABLE_EXCEPTION: &str = "org.apache.hadoop.ipc.RetriableException";
const SECURITY_PACKAGE: &str = "org.apache.hadoop.security.";
/// A ResourceManager throws these exceptions only for a submission that it does not start.
const REJECTION_PACKAGES: [&str; 2] = ["org.apache.hadoop.yarn.exceptions.", SECURITY_PACKAGE];

#[derive(Clone)]
pub enum CallError {
    /// The ResourceManager responded, and remains usable for other calls and users.
    Exception(RemoteException),
    /// The failure is not specific to the call. Its kind states whether the call was sent.
    Connection(DriverError),
}

#[derive(Clone)]
pub struct RemoteException {
    pub class_name: String,
    /// It may quote the request, so it is private text.
    pub message: String,
}

impl RemoteException {
    pub fn is_standby(&self) -> bool {
        self.class_name == STANDBY_EXCEPTION
    }

    pub fn is_security_error(&self) -> bool {
        self.class_name.starts_with(SECURITY_PACKAGE)
    }

    pub fn to_driver_error(&self, kind: ErrorKind) -> DriverError {
        let class_name = self.class_name.rsplit('.').next().unwrap_or_default();
        DriverError::new(kind, "the ResourceManager threw an exception")
            .with_diagnostics(&format!("{class_name}: {}", self.message))
    }

    /// Converts the response to a submission. Success means that its application id is in use.
    pub fn to_submission_result(&self) -> DriverResult<()> {
        let mut packages = REJECTION_PACKAGES.iter();
        let kind = if self.class_name == RETRIABLE_EXCEPTION {
            ErrorKind::NotSent
        } else if self.message.contains("is already present") {
            // A concurrent submission of the same id has succeeded.
            return Ok(());
        } else if packages.any(|package| self.class_name.starts_with(package)) {
            ErrorKind::Rejected
        } else {
            ErrorKind::Indeterminate
        };
        Err(self.to_driver_error(kind))
    }
}

impl CallError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::Connection(DriverError::new(kind, message))
    }
}

impl From<CallError> for ForwardError {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Exception(RemoteException {
                class_name,
                message,
            }) => Self::Exception {
                class_name,
                message,
            },
            CallError::Connection(error) => Self::Unavailable(error.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_exceptions_prove_that_a_submission_started_nothing() {
        let yarn_exception = "org.apache.hadoop.yarn.exceptions.YarnException";
        for (class_name, message, expected_kind) in [
            (yarn_exception, "secret", Some(ErrorKind::Rejected)),
            (yarn_exception, "application_1_1 is already present!", None),
            (
                "org.apache.hadoop.security.AccessControlException",
                "secret",
                Some(ErrorKind::Rejected),
            ),
            (RETRIABLE_EXCEPTION, "secret", Some(ErrorKind::NotSent)),
            (
                "java.lang.NullPointerException",
                "secret",
                Some(ErrorKind::Indeterminate),
            ),
        ] {
            let exception = RemoteException {
                class_name: class_name.into(),
                message: message.into(),
            };

            let error = exception.to_submission_result().err();

            let kind = error.as_ref().map(DriverError::kind);
            assert_eq!(kind, expected_kind, "{class_name}: {message}");
            assert!(!format!("{error:?}").contains("secret"), "{error:?}");
        }
    }
}
