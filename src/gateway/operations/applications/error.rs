//! The failure of an operation that may call a cluster.

use crate::{clusters::ForwardError, error::Error};

pub type ApplicationResult<T> = Result<T, ApplicationError>;

pub enum ApplicationError {
    Gateway(Error),
    Cluster(ForwardError),
}

impl From<Error> for ApplicationError {
    fn from(error: Error) -> Self {
        Self::Gateway(error)
    }
}

impl From<ForwardError> for ApplicationError {
    fn from(error: ForwardError) -> Self {
        Self::Cluster(error)
    }
}

pub(super) fn is_application_not_found(error: &ForwardError) -> bool {
    matches!(
        error,
        ForwardError::Exception { class_name, .. } if class_name.ends_with(".ApplicationNotFoundException")
    )
}
