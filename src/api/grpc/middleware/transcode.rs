//! Converts a request to uncompressed gRPC, and its response to the client's protocol.
//!
//! A large message counts against the server's memory limit until it has been sent, and is
//! converted in the blocking pool.

use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use http_body_util::Full;
use tonic::body::Body;

use super::{
    framing::{PREFIX_BYTES, UnaryResponse, frame_message},
    layer::{CallResult, InnerService, Middleware},
    request_body::{
        Compression, MIN_TRACKED_BYTES, MemoryReservation, decompress_gzip, read_body,
        read_decompressed_size, take_compression, validate_size,
    },
    request_context::RequestContext,
    size_estimate::{estimate_decoded_json_bytes, estimate_decoded_proto_bytes},
};
use crate::{
    api::{
        grpc::{
            connect,
            methods::{Method, MethodType},
            protocol::{Codec, Protocol},
        },
        server::{peer::Peer, state::ServerState},
    },
    error::Result,
    gateway::operations::{Permit, RequestSize, Workload},
};

/// A smaller message takes less than a millisecond to convert.
const MIN_OFFLOADED_BYTES: usize = 64 << 10;

pub struct TranscodeLayer(pub Arc<ServerState>);

impl Middleware for TranscodeLayer {
    async fn handle_call(
        &self,
        mut call: Box<RequestContext>,
        mut inner: impl InnerService,
    ) -> CallResult {
        let method = call.method;
        let protocol = call.protocol;
        if matches!(
            method.method_type,
            MethodType::BidirectionalStream | MethodType::HttpGet
        ) {
            return inner.call(call).await;
        }

        let usage = call.get_call_context()?.usage().clone();
        let mut memory = MemoryReservation::new(self.0.admission.limiter(), usage);
        let compression = take_compression(&mut call)?;
        let mut message = read_body(&mut call, &mut memory).await?;

        let is_small_plain_grpc =
            protocol == Protocol::Grpc && message[0] == 0 && message.len() < MIN_TRACKED_BYTES;
        if !is_small_plain_grpc {
            message =
                Box::pin(self.decode_request(method, protocol, compression, message, &mut memory))
                    .await?;
        }
        if let Some(token) = &call.forward_token {
            token.verify_body(&message)?;
        }
        if message.len() >= MIN_OFFLOADED_BYTES {
            call.request.extensions_mut().insert(RequestSize::Large);
        }
        *call.request.body_mut() = Body::new(Full::new(message));

        let peer = call.peer.clone();
        let response = inner.call(call).await?;
        if method.method_type == MethodType::ServerStream {
            return Ok(response);
        }

        let (head, body) = response.into_parts();
        let mut body = UnaryResponse::from_body(body).await?;
        let Protocol::Connect(codec) = protocol else {
            body.message = track_until_sent(body.message, &memory, peer);
            return Ok(Response::from_parts(head, Body::new(body)));
        };

        let mut content = body.message.slice(PREFIX_BYTES.min(body.message.len())..);
        if codec == Codec::Json {
            let descriptor = connect::get_method_descriptor(method)?.output();
            let size = content.len();
            let _permit = memory.track_response(size);
            let conversion = move || connect::proto_to_json(descriptor, content);
            content = Box::pin(self.run_conversion(size, conversion)).await?;
        }
        Ok(connect::build_response(
            codec,
            track_until_sent(content, &memory, peer),
        ))
    }
}

impl TranscodeLayer {
    /// Converts `body` to an uncompressed gRPC message, and reserves the memory to decode that.
    async fn decode_request(
        &self,
        method: &'static Method,
        protocol: Protocol,
        compression: Compression,
        body: Bytes,
        memory: &mut MemoryReservation<'_>,
    ) -> Result<Bytes> {
        let (mut content, is_compressed) = match protocol {
            Protocol::Grpc => (body.slice(PREFIX_BYTES..), body[0] != 0),
            _ => (body.clone(), compression == Compression::Gzip),
        };

        if is_compressed {
            let size = read_decompressed_size(&content, compression)?;
            validate_size(method, protocol, size)?;
            memory.reserve_bytes(size)?;
            content = self
                .run_conversion(size.max(content.len()), move || {
                    decompress_gzip(&content, size)
                })
                .await?;
        }

        let descriptor = connect::get_method_descriptor(method)?.input();
        let size = content.len();
        if protocol == Protocol::Connect(Codec::Json) {
            let json = content.clone();
            let estimate = move || estimate_decoded_json_bytes(&json);
            memory.reserve_bytes(self.run_conversion(size, estimate).await?)?;

            let conversion = move || connect::json_to_proto(descriptor, &content);
            content = self.run_conversion(size, conversion).await?.into();
            validate_size(method, Protocol::Grpc, content.len())?;
        } else if size >= MIN_TRACKED_BYTES {
            let proto = content.clone();
            let estimate = move || estimate_decoded_proto_bytes(&descriptor, &proto);
            memory.reserve_bytes(self.run_conversion(size, estimate).await?)?;
        }

        if protocol == Protocol::Grpc && !is_compressed {
            return Ok(body);
        }
        Ok(frame_message(&content))
    }

    async fn run_conversion<T: Send + 'static>(
        &self,
        size: usize,
        conversion: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if size < MIN_OFFLOADED_BYTES {
            return conversion();
        }
        let blocking_pool = self.0.admission.limiter().blocking_pool();
        blocking_pool
            .run_queued(Workload::Codecs, conversion)
            .await?
    }
}

/// Holds a large response's memory permit and its `peer`, which delays the connection's close, until it has
/// been written.
fn track_until_sent(bytes: Bytes, memory: &MemoryReservation, peer: Arc<Peer>) -> Bytes {
    if bytes.len() < MIN_TRACKED_BYTES {
        return bytes;
    }
    Bytes::from_owner(TrackedBytes {
        _permit: memory.track_response(bytes.len()),
        _peer: peer,
        bytes,
    })
}

struct TrackedBytes {
    bytes: Bytes,
    _permit: Permit,
    _peer: Arc<Peer>,
}

impl AsRef<[u8]> for TrackedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
