//! Applies a submission and its injected fault, for both the REST and the RPC API.

use serde_json::Value;

use super::state::{DelayedSubmission, InjectedFault, YarnState};

pub enum SubmitOutcome {
    Accepted,
    /// An HTTP status and its message.
    Error(u16, &'static str),
    Delayed,
    ResponseLost,
}

/// `body` has the format of the REST API.
pub fn apply_submission(state: &mut YarnState, user: &str, body: Value) -> SubmitOutcome {
    if state.has_strict_placement && !state.has_requested_queue(&body) {
        let message = "Application submission have been rejected by a mapping rule";
        return SubmitOutcome::Error(400, message);
    }

    // A fencing application is unmanaged, and consumes no fault.
    let mut fault = None;
    if body["unmanaged-AM"] != true && !state.injected_faults.is_empty() {
        fault = Some(state.injected_faults.remove(0));
    }
    if let Some(InjectedFault::DelayedThenUnresponsive | InjectedFault::ResponseLost) = fault {
        state.is_unresponsive = true;
    }

    match fault {
        Some(InjectedFault::Delayed | InjectedFault::DelayedThenUnresponsive) => {
            let submission = DelayedSubmission {
                user: user.into(),
                body,
            };
            state.delayed_submissions.push(submission);
            SubmitOutcome::Delayed
        }
        Some(InjectedFault::HttpError(status, message)) => SubmitOutcome::Error(status, message),
        Some(InjectedFault::ResponseLost) => {
            state.submit_app(user, body);
            SubmitOutcome::ResponseLost
        }
        Some(
            InjectedFault::NotPersisted | InjectedFault::Rejected(_) | InjectedFault::Pending(_),
        )
        | None => {
            state.submit_app_with_fault(user, body, fault);
            SubmitOutcome::Accepted
        }
    }
}
