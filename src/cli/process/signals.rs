//! Catches the signals that terminate this process, or that it forwards to its command.

use std::{fs, future::poll_fn, io, task::Poll};

use nix::sys::signal::Signal;
use tokio::signal::unix::{self, SignalKind};

/// The signals that request the termination of the job.
pub const TERMINATION_SIGNALS: [Signal; 4] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
];

/// The other signals that are forwarded. They are caught only once the command starts.
pub const FORWARDED_SIGNALS: [Signal; 4] = [
    Signal::SIGTSTP,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGWINCH,
];

struct Registration {
    signal: Signal,
    stream: unix::Signal,
}

#[derive(Default)]
pub struct SignalListener {
    registrations: Vec<Registration>,
}

impl SignalListener {
    /// Starts to catch `signals`. An ignored signal, as under `nohup`, remains ignored, and the command inherits that.
    pub fn register(&mut self, signals: &[Signal]) -> io::Result<()> {
        let ignored_mask = read_ignored_signal_mask().unwrap_or(0);

        for &signal in signals {
            let signal_number = signal as i32;
            let is_ignored = ignored_mask & (1 << (signal_number - 1)) != 0;

            if !is_ignored {
                let stream = unix::signal(SignalKind::from_raw(signal_number))?;
                self.registrations.push(Registration { signal, stream });
            }
        }
        Ok(())
    }

    pub async fn receive_signal(&mut self) -> Signal {
        poll_fn(|context| {
            for registration in &mut self.registrations {
                if registration.stream.poll_recv(context).is_ready() {
                    return Poll::Ready(registration.signal);
                }
            }
            Poll::Pending
        })
        .await
    }

    /// Returns the next of the [`TERMINATION_SIGNALS`], and discards other signals.
    pub async fn wait_for_termination(&mut self) -> Signal {
        loop {
            let signal = self.receive_signal().await;
            if TERMINATION_SIGNALS.contains(&signal) {
                return signal;
            }
        }
    }
}

/// Returns the mask in which bit `n - 1` is set if this process ignores signal `n`, or `None` without procfs.
fn read_ignored_signal_mask() -> Option<u128> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mask = status
        .lines()
        .find_map(|line| line.strip_prefix("SigIgn:"))?;

    u128::from_str_radix(mask.trim(), 16).ok()
}

/// Returns the exit status that a shell reports for a process terminated by `signal`.
pub fn to_exit_status(signal: Signal) -> u8 {
    128 + signal as u8
}
