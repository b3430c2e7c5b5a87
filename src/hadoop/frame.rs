//! The server's side of Hadoop RPC's framing. Entry points: [`take_preamble`], [`take_frame`] and
//! [`append_frame`].
//!
//! A frame is a 32-bit length and then messages, each with a varint length. The parsers only split
//! the bytes that have arrived, so a declared length causes no allocation.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use prost::Message;

use super::pb::{
    self,
    rpc_request_header::{Kind, Operation},
    rpc_response_header::Status,
};

pub const RPC_VERSION: u8 = 9;
pub const CONTEXT_CALL_ID: i32 = -3;
pub const PING_CALL_ID: i32 = -4;
pub const SASL_CALL_ID: i32 = -33;

const MAGIC: &[u8] = b"hrpc";
const PREAMBLE_BYTES: usize = 7;
const LENGTH_BYTES: usize = size_of::<u32>();
const MAX_CLIENT_ID_BYTES: usize = 16;

/// No message quotes the input, which may contain a token.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ProtocolError {
    #[error("this port serves only Hadoop RPC: use the gateway's other port for HTTP and gRPC")]
    NotHadoopRpc,
    #[error("the client uses version {0} of Hadoop RPC, and the gateway version {RPC_VERSION}")]
    UnsupportedVersion(u8),
    #[error("a frame of {length} bytes exceeds the limit of {limit} bytes")]
    FrameTooLarge { length: usize, limit: usize },
    #[error("{0}")]
    Malformed(&'static str),
}

/// The authentication protocol that the preamble selects.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AuthProtocol {
    Simple,
    Sasl,
}

/// Removes the first bytes of a connection from `input`. Returns `None` if they are incomplete.
pub fn take_preamble(input: &mut BytesMut) -> Result<Option<AuthProtocol>, ProtocolError> {
    if !MAGIC.starts_with(&input[..input.len().min(MAGIC.len())]) {
        return Err(ProtocolError::NotHadoopRpc);
    }
    let Some(&[.., version, _service_class, auth_protocol]) = input.first_chunk::<PREAMBLE_BYTES>()
    else {
        return Ok(None);
    };
    input.advance(PREAMBLE_BYTES);

    if version != RPC_VERSION {
        return Err(ProtocolError::UnsupportedVersion(version));
    }
    match i32::from(auth_protocol.cast_signed()) {
        0 => Ok(Some(AuthProtocol::Simple)),
        SASL_CALL_ID => Ok(Some(AuthProtocol::Sasl)),
        _ => Err(ProtocolError::Malformed(
            "the preamble names an unknown authentication protocol",
        )),
    }
}

pub enum RequestFrame {
    Sasl(pb::SaslRequest),
    Context(pb::IpcConnectionContext),
    Ping,
    Call(CallFrame),
}

pub struct CallFrame {
    /// Has the fields that a response must echo, and the status SUCCESS.
    pub response_header: pb::RpcResponseHeader,
    pub request_header: pb::RequestHeader,
    pub request: Bytes,
    /// The size of the whole frame, which remains in memory for as long as `request`.
    pub byte_count: usize,
}

/// Removes one frame of at most `limit` bytes from `input`. Returns `None` if it is incomplete.
pub fn take_frame(
    input: &mut BytesMut,
    limit: usize,
) -> Result<Option<RequestFrame>, ProtocolError> {
    let Some(length_bytes) = input.first_chunk() else {
        return Ok(None);
    };
    let length = u32::from_be_bytes(*length_bytes) as usize;
    if length > limit {
        return Err(ProtocolError::FrameTooLarge { length, limit });
    }
    if input.len() - LENGTH_BYTES < length {
        return Ok(None);
    }

    input.advance(LENGTH_BYTES);
    decode_frame(input.split_to(length).freeze()).map(Some)
}

fn decode_frame(mut frame: Bytes) -> Result<RequestFrame, ProtocolError> {
    let byte_count = frame.len();
    let header: pb::RpcRequestHeader = take_message(&mut frame)?;
    match header.call_id {
        SASL_CALL_ID => take_message(&mut frame).map(RequestFrame::Sasl),
        CONTEXT_CALL_ID => take_message(&mut frame).map(RequestFrame::Context),
        PING_CALL_ID => Ok(RequestFrame::Ping),
        0.. => decode_call(&header, frame, byte_count).map(RequestFrame::Call),
        _ => Err(ProtocolError::Malformed("a frame has an unknown call id")),
    }
}

fn decode_call(
    header: &pb::RpcRequestHeader,
    mut frame: Bytes,
    byte_count: usize,
) -> Result<CallFrame, ProtocolError> {
    if header.kind() != Kind::ProtocolBuffer || header.operation() != Operation::FinalPacket {
        return Err(ProtocolError::Malformed(
            "a call must be one frame of the kind RPC_PROTOCOL_BUFFER",
        ));
    }
    if header.client_id.len() > MAX_CLIENT_ID_BYTES {
        return Err(ProtocolError::Malformed(
            "a call's client id is longer than 16 bytes",
        ));
    }

    Ok(CallFrame {
        response_header: pb::RpcResponseHeader {
            client_id: Some(header.client_id.clone()),
            retry_count: header.retry_count,
            ..build_response_header(header.call_id)
        },
        request_header: take_message(&mut frame)?,
        request: take_delimited_bytes(&mut frame)?,
        byte_count,
    })
}

fn take_message<M: Message + Default>(frame: &mut Bytes) -> Result<M, ProtocolError> {
    M::decode(take_delimited_bytes(frame)?)
        .map_err(|_| ProtocolError::Malformed("a frame contains an invalid protobuf message"))
}

fn take_delimited_bytes(frame: &mut Bytes) -> Result<Bytes, ProtocolError> {
    match prost::decode_length_delimiter(&mut *frame) {
        Ok(length) if length <= frame.len() => Ok(frame.split_to(length)),
        _ => Err(ProtocolError::Malformed(
            "a frame ends before its last message",
        )),
    }
}

/// Returns the header of a successful response.
pub fn build_response_header(call_id: i32) -> pb::RpcResponseHeader {
    pb::RpcResponseHeader {
        call_id: call_id.cast_unsigned(),
        status: Status::Success.into(),
        server_version: Some(RPC_VERSION.into()),
        ..Default::default()
    }
}

/// Appends a frame with `header` and the encoded `messages` to `output`.
pub fn append_frame(output: &mut BytesMut, header: &impl Message, messages: &[&[u8]]) {
    let header = header.encode_to_vec();
    let all_messages = || std::iter::once(header.as_slice()).chain(messages.iter().copied());
    let length: usize = all_messages()
        .map(|message| prost::length_delimiter_len(message.len()) + message.len())
        .sum();

    output.reserve(LENGTH_BYTES + length);
    output.put_u32(length as u32);
    for message in all_messages() {
        prost::encoding::encode_varint(message.len() as u64, output);
        output.put_slice(message);
    }
}
