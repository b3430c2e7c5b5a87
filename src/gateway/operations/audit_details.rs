//! The details that an operation adds to its call's audit record: the change, and denials within the request.

use std::{fmt, sync::OnceLock};

use crate::{
    error::{Error, Result, truncate_for_message},
    hadoop::ApplicationId,
    pb,
    queues::QUEUE_ACCESS_DENIED,
    scheduler::QueueUpdateResult,
};

/// The limit on the queue properties that one audit line names.
const MAX_AUDITED_KEYS: usize = 20;

/// Set by the operation, and read when the call ends.
#[derive(Default)]
pub struct AuditDetails {
    // Boxed, to reduce the memory of the calls that record no change.
    pub change: OnceLock<Box<Change>>,
    pub denials: OnceLock<Denials>,
}

/// The change that an audited call made. No variant may contain private text.
#[derive(Debug)]
pub enum Change {
    JobCancelled {
        job_id: String,
        user: String,
    },
    JobsCancelled {
        job_count: usize,
        filter: pb::JobFilter,
        validate_only: bool,
    },
    JobUpdated {
        job_id: String,
        event_message: String,
    },
    /// A cluster accepted a call that was forwarded to it.
    ApplicationUpdated {
        method: &'static str,
        application_id: ApplicationId,
        cluster_id: String,
    },
    /// A reload, an update or a rollback.
    QueuesRevised {
        revision: i64,
        change_count: usize,
        validate_only: bool,
        /// Empty, or a list in which a comma precedes each item.
        description: String,
    },
    /// A queue was paused, with a reason, or resumed.
    Queue {
        name: String,
        reason: Option<String>,
    },
    /// A cluster was cordoned, with a reason, or uncordoned or removed.
    Cluster {
        id: String,
        reason: Option<String>,
    },
    PoliciesWritten {
        policy_count: usize,
        first_revisions: Vec<PolicyRevision>,
        validate_only: bool,
    },
    PoliciesGenerated {
        policy_count: usize,
        validate_only: bool,
    },
    /// The leader's audit record has the details.
    Forwarded {
        leader_address: String,
    },
}

impl Change {
    pub fn from_queue_update(result: &QueueUpdateResult) -> Self {
        Self::QueuesRevised {
            revision: result.revision,
            change_count: result.changes.len(),
            validate_only: result.validate_only,
            description: describe_queue_revision(&result.summary),
        }
    }
}

fn describe_queue_revision(summary: &pb::QueueRevision) -> String {
    let assignments = summary
        .properties
        .iter()
        .map(|(key, value)| format!("{key}={:?}", truncate_for_message(value)));
    let removals = summary
        .remove_properties
        .iter()
        .map(|key| format!("unset {key}"));

    let mut parts: Vec<_> = assignments.chain(removals).take(MAX_AUDITED_KEYS).collect();
    parts.extend(summary.replaces_files.then(|| "new files".into()));
    parts.extend(summary.expire_time.map(|time| format!("until {time}")));
    if !summary.comment.is_empty() {
        parts.push(format!("comment {:?}", summary.comment));
    }
    parts
        .iter()
        .flat_map(|part| [", ", part.as_str()])
        .collect()
}

#[derive(Debug)]
pub struct PolicyRevision {
    pub queue: String,
    pub revision: i64,
}

impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::JobCancelled { job_id, user } => write!(formatter, "job {job_id} of {user}"),
            Self::JobsCancelled {
                job_count,
                filter,
                validate_only,
            } => {
                let verb = if *validate_only {
                    "would cancel"
                } else {
                    "cancelled"
                };
                let filter = format_filter(filter);
                write!(formatter, "{verb} {job_count} jobs with {filter}")
            }
            Self::JobUpdated {
                job_id,
                event_message,
            } => write!(formatter, "job {job_id}: {event_message}"),
            Self::ApplicationUpdated {
                method,
                application_id,
                cluster_id,
            } => write!(formatter, "{method} of {application_id} on {cluster_id}"),
            Self::QueuesRevised {
                revision,
                change_count,
                validate_only,
                description,
            } => {
                let suffix = if *validate_only {
                    ", only validated"
                } else {
                    ""
                };
                write!(
                    formatter,
                    "revision {revision}, {change_count} changes{suffix}{description}"
                )
            }
            Self::Queue { name, reason: None } => write!(formatter, "queue {name}"),
            Self::Queue {
                name,
                reason: Some(reason),
            } => write!(formatter, "queue {name}: {reason}"),
            Self::Cluster { id, reason: None } => write!(formatter, "cluster {id}"),
            Self::Cluster {
                id,
                reason: Some(reason),
            } => write!(formatter, "cluster {id}: {reason}"),
            Self::PoliciesWritten {
                policy_count,
                first_revisions,
                validate_only,
            } => {
                let verb = if *validate_only {
                    "only validated"
                } else {
                    "wrote"
                };
                let revisions = format_revisions(first_revisions);
                write!(formatter, "{verb} {policy_count}: {revisions}")
            }
            Self::PoliciesGenerated {
                policy_count,
                validate_only,
            } => {
                let verb = if *validate_only {
                    "would write"
                } else {
                    "wrote"
                };
                write!(formatter, "{verb} {policy_count}")
            }
            Self::Forwarded { leader_address } => {
                write!(formatter, "by the leader at {leader_address}")
            }
        }
    }
}

fn format_filter(filter: &pb::JobFilter) -> String {
    format!(
        "queue {:?}, user {:?}, cluster {:?}, name {:?}, labels {:?}",
        filter.queue, filter.user, filter.cluster, filter.name, filter.labels
    )
}

fn format_revisions(revisions: &[PolicyRevision]) -> String {
    let descriptions: Vec<_> = revisions
        .iter()
        .map(|policy| format!("{} at revision {}", policy.queue, policy.revision))
        .collect();
    descriptions.join(", ")
}

/// Denials that the call's status code does not indicate: those of a batch's items, or of a queue ACL.
#[derive(Debug)]
pub struct Denials {
    pub first_message: String,
    pub count: usize,
}

impl Denials {
    /// Returns the denials among the results of a batch, if there are any.
    pub fn from_results<T>(results: &[Result<T>]) -> Option<Self> {
        let mut messages = results.iter().filter_map(|result| match result {
            Ok(_) => None,
            Err(Error::Denied(message)) => Some(message.as_str()),
            Err(error) => find_acl_denial(error),
        });

        let first_message = messages.next()?.to_owned();
        Some(Self {
            first_message,
            count: 1 + messages.count(),
        })
    }

    /// Returns the denial of `subject` by a queue ACL, if `error` contains one.
    pub fn from_acl_violation(error: &Error, subject: impl fmt::Display) -> Option<Self> {
        let message = find_acl_denial(error)?;
        Some(Self {
            first_message: format!("{subject}: {message}"),
            count: 1,
        })
    }
}

/// A denial by a queue ACL is reported as one of a job's violations.
fn find_acl_denial(error: &Error) -> Option<&str> {
    let Error::Invalid(violations) = error else {
        return None;
    };
    let violation = violations
        .iter()
        .find(|violation| violation.reason == QUEUE_ACCESS_DENIED)?;
    Some(&violation.message)
}
