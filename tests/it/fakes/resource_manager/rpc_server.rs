//! The RPC port of the fake ResourceManager: Hadoop's framing, with simple authentication.

use bytes::Bytes;
use prost::Message;
use schedgate::testing::hadoop::pb::{
    IpcConnectionContext, RequestHeader, RpcRequestHeader, RpcResponseHeader,
    rpc_response_header::Status,
};
use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::{
    rpc_api::{RpcOutcome, route_call},
    server::Connection,
    state::{HaState, RpcCall, RpcResponse, YarnState},
};
use crate::fakes::shared_state::SharedState;

const CONTEXT_CALL_ID: i32 = -3;
const AUTHORIZATION_EXCEPTION: &str = "org.apache.hadoop.security.authorize.AuthorizationException";

/// Only an active ResourceManager serves RPC.
pub(super) async fn serve_rpc_connection(
    stream: TcpStream,
    connection: Connection,
    state: SharedState<YarnState>,
) {
    let is_closed = |state: &YarnState| {
        connection.is_closed(state)
            || state.is_rpc_down
            || state.ha_states[connection.server_index] != HaState::Active
    };
    tokio::select! {
        biased;
        () = state.wait_for(is_closed) => {}
        _ = serve_calls(stream, &state) => {}
    }
}

async fn serve_calls(mut stream: TcpStream, state: &SharedState<YarnState>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut preamble = [0; 7];
    stream.read_exact(&mut preamble).await?;
    assert_eq!(&preamble, b"hrpc\x09\0\0");

    let (_, mut frame) = read_frame(&mut stream).await?;
    let context = IpcConnectionContext::decode_length_delimited(&mut frame).unwrap();
    let user = context.user_info.unwrap().effective_user.unwrap();
    if state.with_lock(|state| state.forbidden_user == Some(&user)) {
        // Closing a socket with unread data would discard the response.
        read_frame(&mut stream).await?;
        let message = format!("User: schedgate is not allowed to impersonate {user}");
        let exception = Err((AUTHORIZATION_EXCEPTION.to_owned(), message));
        return write_response(&mut stream, CONTEXT_CALL_ID, exception).await;
    }

    loop {
        let (call_id, mut frame) = read_frame(&mut stream).await?;
        let header = RequestHeader::decode_length_delimited(&mut frame).unwrap();
        let length = prost::decode_length_delimiter(&mut frame).unwrap();
        assert_eq!(length, frame.len());
        let call = RpcCall {
            user: user.clone(),
            method: header.method_name,
            request: frame.into(),
        };

        state.with_lock(|state| state.rpc_calls.push(call.clone()));
        state.wait_for(|state| !state.is_paused).await;
        match state.with_lock(|state| route_call(state, &call)) {
            RpcOutcome::Response(response) => {
                write_response(&mut stream, call_id, response).await?;
            }
            RpcOutcome::NoResponse => {}
            RpcOutcome::Disconnect => return Ok(()),
        }
    }
}

/// Returns the call id, and the bytes after the header.
pub(super) async fn read_frame(stream: &mut TcpStream) -> io::Result<(i32, Bytes)> {
    let mut frame = vec![0; stream.read_u32().await? as usize];
    stream.read_exact(&mut frame).await?;

    let mut frame = Bytes::from(frame);
    let header = RpcRequestHeader::decode_length_delimited(&mut frame).unwrap();
    Ok((header.call_id, frame))
}

pub(super) async fn write_response(
    stream: &mut TcpStream,
    call_id: i32,
    response: RpcResponse,
) -> io::Result<()> {
    let mut header = RpcResponseHeader {
        call_id: call_id.cast_unsigned(),
        ..Default::default()
    };
    let mut body = Vec::new();
    match response {
        Ok(message) => {
            prost::encode_length_delimiter(message.len(), &mut body).unwrap();
            body.extend(message);
        }
        Err((class_name, message)) => {
            let is_fatal = call_id == CONTEXT_CALL_ID;
            header.set_status(if is_fatal {
                Status::Fatal
            } else {
                Status::Error
            });
            header.exception_class_name = Some(class_name);
            header.error_message = Some(message);
        }
    }

    let frame = [header.encode_length_delimited_to_vec(), body].concat();
    let length = (frame.len() as u32).to_be_bytes();
    stream.write_all(&[&length, &frame[..]].concat()).await
}
