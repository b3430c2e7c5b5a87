//! Runs the calls of an authenticated connection concurrently, and responds in order of completion.

use std::{pin::pin, sync::Arc};

use bytes::Bytes;
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    channel::{Channel, Direction, Transfer},
    connection_error::{ConnectionError, ConnectionResult},
    state::{HadoopServer, MAX_FRAME_BYTES},
};
use crate::{
    api::hadoop_rpc::{RpcCall, RpcException, RpcResult, call::RpcPeer},
    error::truncate_for_message,
    gateway::operations::Permit,
    hadoop::{
        CLIENT_PROTOCOL,
        frame::{CallFrame, RequestFrame, append_frame},
        pb::{
            self,
            rpc_response_header::{ErrorCode, Status},
        },
    },
};

/// At either limit the connection is not read, so its further calls wait in the client.
const MAX_CALLS_PER_CONNECTION: usize = 256;
const MAX_UNSENT_BYTES: usize = 256 << 10;
/// The memory that a running call is assumed to use in addition to its request.
const CALL_OVERHEAD_BYTES: usize = 4 << 10;
const PROTOCOL_VERSION: u64 = 1;

/// Returns `Ok` once the server is draining and every call that has started has its response.
pub async fn serve_calls(
    server: &HadoopServer,
    channel: &mut Channel<'_>,
    peer: Arc<RpcPeer>,
) -> ConnectionResult<()> {
    let idle_time = server.config.idle_time;
    let mut shutdown = pin!(server.shared.shutdown.child_token().cancelled_owned());
    let mut idle_timer = pin!(sleep(idle_time));
    let mut last_progress = Instant::now();
    let mut is_draining = false;
    let mut calls = FuturesUnordered::new();

    loop {
        let unsent_bytes = channel.count_unsent_bytes();
        if is_draining && calls.is_empty() && unsent_bytes == 0 {
            return Ok(());
        }

        let accepts_calls = !is_draining
            && calls.len() < MAX_CALLS_PER_CONNECTION
            && unsent_bytes < MAX_UNSENT_BYTES;
        if accepts_calls && let Some(frame) = take_call_frame(channel)? {
            let permit = channel.reserve_memory(frame.byte_count + CALL_OVERHEAD_BYTES)?;
            calls.push(run_call(server, peer.clone(), frame, permit));
            continue;
        }

        let direction = if accepts_calls {
            Direction::ReadAndWrite
        } else {
            Direction::WriteOnly
        };
        tokio::select! {
            // Responses that are ready together are sent in one write.
            biased;
            () = &mut shutdown, if !is_draining => is_draining = true,
            Some((header, result)) = calls.next() => {
                queue_response(channel, header, result)?;
                last_progress = Instant::now();
            }
            () = &mut idle_timer => {
                if !calls.is_empty() {
                    last_progress = Instant::now();
                } else if last_progress.elapsed() >= idle_time {
                    return Err(ConnectionError::IdleTimeout);
                }
                idle_timer.as_mut().reset(last_progress + idle_time);
            }
            transfer = channel.transfer_bytes(direction) => {
                // A read is not progress, or a partial frame could occupy memory indefinitely.
                if transfer? == Transfer::Write {
                    last_progress = Instant::now();
                }
            }
        }
    }
}

fn take_call_frame(channel: &mut Channel<'_>) -> ConnectionResult<Option<CallFrame>> {
    loop {
        match channel.take_frame(MAX_FRAME_BYTES)? {
            None => return Ok(None),
            Some(RequestFrame::Call(frame)) => return Ok(Some(frame)),
            Some(RequestFrame::Ping) => {}
            Some(RequestFrame::Sasl(_) | RequestFrame::Context(_)) => {
                return Err(ConnectionError::malformed(
                    "a connection cannot authenticate twice",
                ));
            }
        }
    }
}

async fn run_call(
    server: &HadoopServer,
    peer: Arc<RpcPeer>,
    frame: CallFrame,
    _memory_permit: Permit,
) -> (pb::RpcResponseHeader, RpcResult<Bytes>) {
    let start_time = std::time::Instant::now();
    let deadline = server.shared.admission.compute_deadline(start_time, None);
    let protocol_check = check_protocol(&frame.request_header);
    let call = RpcCall::new(peer, frame.request_header.method_name, frame.request);

    let result = match protocol_check {
        Ok(()) => timeout_at(deadline.into(), server.handler.handle_call(&call))
            .await
            .unwrap_or_else(|_| {
                Err(RpcException::Retriable(
                    "the call did not finish within limits.call_time".into(),
                ))
            }),
        Err(exception) => Err(exception),
    };
    server
        .metrics
        .record_call(call.method(), &result, start_time.elapsed());
    (frame.response_header, result)
}

fn check_protocol(header: &pb::RequestHeader) -> RpcResult<()> {
    if header.protocol_name == CLIENT_PROTOCOL && header.protocol_version == PROTOCOL_VERSION {
        return Ok(());
    }
    Err(RpcException::NoSuchProtocol(format!(
        "the gateway serves only version {PROTOCOL_VERSION} of {CLIENT_PROTOCOL}, not version {} of {:?}",
        header.protocol_version,
        truncate_for_message(&header.protocol_name)
    )))
}

fn queue_response(
    channel: &mut Channel<'_>,
    header: pb::RpcResponseHeader,
    result: RpcResult<Bytes>,
) -> ConnectionResult<()> {
    match result {
        Ok(response) => append_frame(channel.get_output(), &header, &[&response]),
        Err(exception) => {
            let code = match exception {
                RpcException::NoSuchMethod(_) => ErrorCode::ErrorNoSuchMethod,
                RpcException::NoSuchProtocol(_) => ErrorCode::ErrorNoSuchProtocol,
                _ => ErrorCode::ErrorApplication,
            };
            let header = pb::RpcResponseHeader {
                status: Status::Error.into(),
                exception_class_name: Some(exception.class_name().to_owned()),
                error_message: Some(exception.message().to_owned()),
                error_code: Some(code.into()),
                ..header
            };
            append_frame(channel.get_output(), &header, &[]);
        }
    }
    channel.update_buffer_permit()
}
