//! Composes the public message of an application that YARN has not started. YARN's own text can
//! quote a job, so it is stored only in the job's private diagnostics.

use super::application::Application;

const PENDING_MESSAGE: &str = "YARN has accepted the application, and has not started it yet";

/// A substring of YARN's diagnostics, and the cause that it indicates.
const CAUSES: [(&str, &str); 5] = [
    (
        "Queue's AM resource limit exceeded",
        "the queue's ApplicationMaster share is exhausted",
    ),
    (
        "User's AM resource limit exceeded",
        "the user's ApplicationMaster share is exhausted",
    ),
    (
        "exceeds maximum AM resource allowed",
        "the queue's ApplicationMaster share is exhausted",
    ),
    ("cluster resource is empty", "the cluster has no nodes"),
    (
        "waiting for resources to be assigned for AM",
        "it waits for a free or preempted container",
    ),
];

/// Whether [`describe_pending_app`] returned `message`.
pub fn is_pending_message(message: &str) -> bool {
    message.starts_with(PENDING_MESSAGE)
}

pub fn describe_pending_app(app: &Application) -> String {
    let mut causes = CAUSES.iter();
    match causes.find(|(pattern, _)| app.diagnostics.contains(pattern)) {
        Some((_, cause)) => format!("{PENDING_MESSAGE}: {cause}"),
        None => PENDING_MESSAGE.to_owned(),
    }
}
