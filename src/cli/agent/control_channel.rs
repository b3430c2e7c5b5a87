//! The messages between the agent and a supervisor: lines of JSON on a socket pair.
//!
//! The agent sends an [`InstanceSpec`], then optionally a [`StopMessage`]. The supervisor sends [`SupervisorEvent`]s.

use std::{collections::BTreeMap, io, os::unix::net, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::UnixStream,
};

use super::accounts::Account;
use crate::cli::process::ProcessGroup;

/// The launch parameters of one instance.
#[derive(Serialize, Deserialize)]
pub struct InstanceSpec {
    pub command: Vec<String>,
    /// The command's complete environment.
    pub environment: BTreeMap<String, String>,
    pub account: Account,
    pub cgroup_directory: Option<PathBuf>,
    /// The soft limit on open files with which the agent was started.
    pub open_file_limit: u64,
    pub grace_period: Duration,
}

#[derive(Serialize, Deserialize)]
pub struct StopMessage;

#[derive(Serialize, Deserialize)]
pub enum SupervisorEvent {
    Started(ProcessGroup),
    Ended(InstanceExit),
}

/// The termination cause of an instance. None of its processes remains.
#[derive(Serialize, Deserialize)]
pub enum InstanceExit {
    /// It exited without a stop request, with this status.
    Exited(u8),
    /// It was stopped on the agent's request. It has no status if it had not started.
    Stopped(Option<u8>),
    StartFailed {
        status: Option<u8>,
        message: String,
    },
    OutOfMemory,
    /// Another process sent a termination signal to its supervisor.
    Killed,
}

pub struct ControlChannel(Lines<BufReader<UnixStream>>);

impl ControlChannel {
    pub fn new(socket: net::UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self(BufReader::new(UnixStream::from_std(socket)?).lines()))
    }

    pub async fn send_message(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.0.get_mut().write_all(&line).await
    }

    /// Returns `None` if the peer has exited. It is cancellation safe.
    pub async fn receive_message<Message: DeserializeOwned>(&mut self) -> Option<Message> {
        let line = self.0.next_line().await.ok()??;
        serde_json::from_str(&line).ok()
    }
}
