//! The id of a YARN application, as a message and as text.

use std::{fmt, str::FromStr};

use super::pb;
use crate::error::truncate_for_message;

/// Ordered as YARN orders applications.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ApplicationId {
    /// A Unix time in milliseconds.
    pub cluster_timestamp: i64,
    pub sequence_number: i32,
}

impl fmt::Display for ApplicationId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "application_{}_{:04}",
            self.cluster_timestamp, self.sequence_number
        )
    }
}

impl FromStr for ApplicationId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse_application_id(text).ok_or_else(|| {
            format!(
                "{:?} is not an application id, such as application_1700000000000_0001",
                truncate_for_message(text)
            )
        })
    }
}

fn parse_application_id(text: &str) -> Option<ApplicationId> {
    let (timestamp, sequence_number) = text.strip_prefix("application_")?.split_once('_')?;
    Some(ApplicationId {
        cluster_timestamp: timestamp.parse().ok()?,
        sequence_number: sequence_number.parse().ok()?,
    })
}

impl From<pb::ApplicationId> for ApplicationId {
    fn from(message: pb::ApplicationId) -> Self {
        Self {
            cluster_timestamp: message.cluster_timestamp(),
            sequence_number: message.id(),
        }
    }
}

impl From<ApplicationId> for pb::ApplicationId {
    fn from(id: ApplicationId) -> Self {
        Self {
            id: Some(id.sequence_number),
            cluster_timestamp: Some(id.cluster_timestamp),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_round_trips_with_hadoops_padding() {
        for text in ["application_17_0001", "application_17_1073741824"] {
            assert_eq!(text.parse::<ApplicationId>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn malformed_text_is_rejected() {
        for text in [
            "",
            "job_17_0001",
            "application_17",
            "application_17_1_2",
            "application_17_2147483648",
        ] {
            assert!(text.parse::<ApplicationId>().is_err(), "{text}");
        }
    }
}
