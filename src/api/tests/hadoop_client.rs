//! A Hadoop RPC client that exposes its frames. The integration tests include this file too.

use bytes::{Bytes, BytesMut};
use prost::Message;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, ToSocketAddrs},
};

use super::hadoop::{
    CLIENT_PROTOCOL,
    frame::{CONTEXT_CALL_ID, append_frame},
    pb::{self, rpc_request_header::Kind, rpc_response_header::Status},
};

pub const HADOOP_RPC_SETTINGS: &str = "[hadoop_rpc]\nlisten = \"127.0.0.1:0\"\n";
pub const SIMPLE_PREAMBLE: &[u8] = b"hrpc\x09\x00\x00";
pub const SASL_PREAMBLE: &[u8] = b"hrpc\x09\x00\xdf";
pub const CLIENT_ID: &[u8] = b"0123456789abcdef";

const RESPONSE_TIMEOUT: std::time::Duration = std::time::Duration::from_mins(1);

#[derive(Debug, PartialEq)]
pub struct RemoteException {
    pub class_name: String,
    pub message: String,
}

pub struct HadoopClient {
    pub stream: TcpStream,
    next_call_id: i32,
}

impl HadoopClient {
    /// Connects without sending the preamble.
    pub async fn open(address: impl ToSocketAddrs) -> Self {
        let stream = TcpStream::connect(address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        Self {
            stream,
            next_call_id: 0,
        }
    }

    /// Connects with SIMPLE authentication.
    pub async fn connect(address: impl ToSocketAddrs, user: &str) -> Self {
        let mut client = Self::open(address).await;
        client.send_bytes(SIMPLE_PREAMBLE).await;
        client.send_bytes(&encode_context(user)).await;
        client
    }

    pub async fn call<M: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
    ) -> Result<M, RemoteException> {
        let response = self.call_raw(method, &request.encode_to_vec()).await?;
        Ok(M::decode(response).unwrap())
    }

    pub async fn call_raw(
        &mut self,
        method: &str,
        request: &[u8],
    ) -> Result<Bytes, RemoteException> {
        let call_id = self.send_call(method, request).await;
        let (header, response) = self.read_frame().await.expect("the connection closed");
        if header.status() == Status::Success {
            assert_eq!(header.call_id, call_id);
            return Ok(response);
        }

        Err(RemoteException {
            class_name: header.exception_class_name().into(),
            message: header.error_message().into(),
        })
    }

    /// Returns the call id that the response will have.
    pub async fn send_call(&mut self, method: &str, request: &[u8]) -> u32 {
        let call_id = self.next_call_id;
        self.next_call_id += 1;
        self.send_bytes(&encode_call(call_id, CLIENT_PROTOCOL, method, request))
            .await;
        call_id.cast_unsigned()
    }

    pub async fn send_bytes(&mut self, bytes: &[u8]) {
        self.stream.write_all(bytes).await.unwrap();
    }

    /// Returns a response's header and message, or `None` if the connection has closed.
    pub async fn read_frame(&mut self) -> Option<(pb::RpcResponseHeader, Bytes)> {
        let length = tokio::time::timeout(RESPONSE_TIMEOUT, self.stream.read_u32()).await;
        let length = length.expect("timed out waiting for a response").ok()?;
        let mut frame = vec![0; length as usize];
        self.stream.read_exact(&mut frame).await.ok()?;
        Some(decode_response(frame.into()))
    }
}

/// `frame` excludes the 32-bit length.
pub fn decode_response(mut frame: Bytes) -> (pb::RpcResponseHeader, Bytes) {
    let header = pb::RpcResponseHeader::decode_length_delimited(&mut frame).unwrap();
    if header.status() == Status::Success {
        let length = prost::decode_length_delimiter(&mut frame).unwrap();
        assert_eq!(length, frame.len());
    }
    (header, frame)
}

pub fn encode_request_frame(call_id: i32, messages: &[&[u8]]) -> BytesMut {
    let header = pb::RpcRequestHeader {
        kind: Some(Kind::ProtocolBuffer.into()),
        operation: Some(0),
        call_id,
        client_id: CLIENT_ID.into(),
        retry_count: Some(0),
    };
    let mut frame = BytesMut::new();
    append_frame(&mut frame, &header, messages);
    frame
}

pub fn encode_context(user: &str) -> BytesMut {
    let context = pb::IpcConnectionContext {
        user_info: Some(pb::UserInformation {
            effective_user: Some(user.into()),
            real_user: None,
        }),
        protocol: Some(CLIENT_PROTOCOL.into()),
    };
    encode_request_frame(CONTEXT_CALL_ID, &[&context.encode_to_vec()])
}

pub fn encode_call(call_id: i32, protocol: &str, method: &str, request: &[u8]) -> BytesMut {
    let header = pb::RequestHeader {
        method_name: method.into(),
        protocol_name: protocol.into(),
        protocol_version: 1,
    };
    encode_request_frame(call_id, &[&header.encode_to_vec(), request])
}
