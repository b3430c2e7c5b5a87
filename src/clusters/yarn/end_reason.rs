//! Derives an application's end reason from its state and the exit status of its ApplicationMaster's container.

use super::application::{Application, ApplicationState};
use crate::pb::EndReason;

// The negative values of Hadoop's `ContainerExitStatus`.
/// The container never ran, as after a failed localization.
const INVALID: i32 = -1000;
/// The ResourceManager released the container, because its node was lost or decommissioned.
const ABORTED: i32 = -100;
const DISKS_FAILED: i32 = -101;
const PREEMPTED: i32 = -102;
const KILLED_EXCEEDED_VMEM: i32 = -103;
const KILLED_EXCEEDED_PMEM: i32 = -104;
/// The NodeManager freed the resources of an opportunistic container.
const KILLED_BY_CONTAINER_SCHEDULER: i32 = -108;

/// Returns the end reason of a finished application that did not succeed.
pub fn get_failure_reason(app: &Application) -> EndReason {
    match (app.state, get_exit_status(app)) {
        (ApplicationState::Killed, _) => EndReason::KilledOnCluster,
        (_, Some(0..)) => EndReason::Exited,
        (_, Some(INVALID)) => EndReason::StartFailed,
        (_, Some(ABORTED | DISKS_FAILED)) => EndReason::NodeFailure,
        (_, Some(PREEMPTED | KILLED_BY_CONTAINER_SCHEDULER)) => EndReason::Preempted,
        (_, Some(KILLED_EXCEEDED_VMEM | KILLED_EXCEEDED_PMEM)) => EndReason::OutOfMemory,
        (_, Some(_)) => EndReason::KilledOnCluster,
        (ApplicationState::Failed, None) => get_attempt_failure_reason(&app.diagnostics),
        _ if app.final_status == "KILLED" => EndReason::KilledOnCluster,
        _ => EndReason::Exited,
    }
}

/// For an attempt that failed without an exit status.
fn get_attempt_failure_reason(diagnostics: &str) -> EndReason {
    let summary = diagnostics.lines().next().unwrap_or_default();
    if summary.contains("Error launching appattempt_") {
        EndReason::StartFailed
    } else if summary.contains(" timed out") {
        // The ApplicationMaster missed its heartbeats, so the ResourceManager killed it.
        EndReason::KilledOnCluster
    } else {
        EndReason::Exited
    }
}

/// Returns the exit code of a failed application's command.
pub fn get_exit_code(app: &Application) -> Option<i32> {
    get_exit_status(app).filter(|status| *status >= 0)
}

/// Only the first match counts, because the command's stderr follows it and may contain the same
/// string. A negative status is YARN's own.
fn get_exit_status(app: &Application) -> Option<i32> {
    if app.state != ApplicationState::Failed {
        return None;
    }

    let (_, suffix) = app.diagnostics.split_once("exited with  exitCode: ")?;
    let number = suffix
        .split(|character: char| !character.is_ascii_digit() && character != '-')
        .next()?;
    number.parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn build_app(state: &str, final_status: &str, diagnostics: &str) -> Application {
        let report =
            json!({"state": state, "finalStatus": final_status, "diagnostics": diagnostics});
        serde_json::from_value(report).unwrap()
    }

    #[test]
    fn first_exit_status_determines_the_reason_and_the_exit_code() {
        for (status, expected_reason, expected_code) in [
            (3, EndReason::Exited, Some(3)),
            (-1000, EndReason::StartFailed, None),
            (-100, EndReason::NodeFailure, None),
            (-101, EndReason::NodeFailure, None),
            (-102, EndReason::Preempted, None),
            (-103, EndReason::OutOfMemory, None),
            (-104, EndReason::OutOfMemory, None),
            (-106, EndReason::KilledOnCluster, None),
            (-108, EndReason::Preempted, None),
        ] {
            let diagnostics = format!(
                "AM Container for appattempt_1_0001_000001 exited with  exitCode: {status}\n\
                 Last 4096 bytes of stderr :\nexited with  exitCode: -102"
            );
            let app = build_app("FAILED", "FAILED", &diagnostics);

            assert_eq!(get_failure_reason(&app), expected_reason, "{status}");
            assert_eq!(get_exit_code(&app), expected_code, "{status}");
        }
    }

    #[test]
    fn application_without_an_exit_status_has_a_reason() {
        let launch_error = "failed 1 times due to Error launching appattempt_1_0001_000001.";
        let expiry = "due to ApplicationMaster for attempt appattempt_1_0001_000001 timed out.";
        let quoted_status = "exited with  exitCode: -102";

        for (state, final_status, diagnostics, expected) in [
            ("KILLED", "KILLED", "", EndReason::KilledOnCluster),
            ("FINISHED", "KILLED", "", EndReason::KilledOnCluster),
            ("FINISHED", "FAILED", quoted_status, EndReason::Exited),
            ("FAILED", "FAILED", launch_error, EndReason::StartFailed),
            ("FAILED", "FAILED", expiry, EndReason::KilledOnCluster),
        ] {
            let app = build_app(state, final_status, diagnostics);
            assert_eq!(get_failure_reason(&app), expected, "{state} {diagnostics}");
        }
    }
}
