//! Supervises a command until it and the other processes of its group have exited.

use std::{pin::pin, time::Duration};

use nix::sys::signal::Signal;
use tokio::{select, time::sleep};

use super::{
    child::ChildProcess,
    signals::{self, SignalListener, TERMINATION_SIGNALS},
};

/// The external cause of a command's termination.
pub enum StopCause {
    /// The stop request resolved, to this reason.
    Request(String),
    /// This process received a termination signal, and forwarded it.
    Signal(Signal),
    /// The terminal sent Ctrl-C only to the command, which was in the foreground.
    Interrupt,
}

pub struct CommandExit {
    /// The exit status, as a shell would report it.
    pub status: u8,
    /// `None` if the command exited with no external cause.
    pub stop_cause: Option<StopCause>,
}

/// Forwards `signals` to `child` until it exits, and terminates it if `stop_request` resolves to a reason. Afterwards
/// it terminates the remaining processes of its group. SIGKILL follows each SIGTERM after `grace_period`.
pub async fn supervise_child(
    mut child: ChildProcess,
    signals: &mut SignalListener,
    grace_period: Duration,
    stop_request: impl Future<Output = String>,
) -> CommandExit {
    let group = child.group();
    let mut stop_request = pin!(stop_request);
    let mut is_stop_requested = false;
    let mut stop_cause = None;
    let mut kill_timer = pin!(sleep(Duration::MAX));

    let status = loop {
        select! {
            // A command that has already exited retains its own result.
            biased;
            status = child.wait_for_exit() => break status,
            signal = signals.receive_signal() => {
                group.send_signal(signal);
                if TERMINATION_SIGNALS.contains(&signal) {
                    // A stopped process handles the signal only once it is continued.
                    group.send_signal(Signal::SIGCONT);
                    stop_cause.get_or_insert(StopCause::Signal(signal));
                }
            }
            reason = &mut stop_request, if !is_stop_requested => {
                group.terminate();

                is_stop_requested = true;
                stop_cause = Some(StopCause::Request(reason));
                kill_timer.set(sleep(grace_period));
            }
            () = &mut kill_timer => {
                group.send_signal(Signal::SIGKILL);
                kill_timer.set(sleep(Duration::MAX));
            }
        }
    };

    if child.was_foreground() && status == signals::to_exit_status(Signal::SIGINT) {
        stop_cause.get_or_insert(StopCause::Interrupt);
    }

    group.terminate_with_grace(grace_period).await;
    CommandExit { status, stop_cause }
}
