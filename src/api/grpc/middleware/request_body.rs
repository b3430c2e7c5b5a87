//! Reads and decompresses a request body, within its method's size limit and the server's memory
//! limit.

use std::{io::Read, sync::Arc};

use bytes::Bytes;
use flate2::read::GzDecoder;
use http::{HeaderValue, header};
use http_body::Body as _;
use http_body_util::BodyExt;
use tonic::{Code, Status, metadata::MetadataValue};

use super::{
    framing::{ChunkBuffer, PREFIX_BYTES},
    request_context::RequestContext,
};
use crate::{
    api::grpc::{
        methods::Method,
        protocol::{Codec, Protocol},
        status::build_protocol_status,
    },
    error::{Error, Result, truncate_for_message},
    gateway::operations::{CallerUsage, Permit, ServerLimiter},
};

/// The limit on concurrent calls bounds the memory of smaller messages.
pub const MIN_TRACKED_BYTES: usize = 4 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Compression {
    Identity,
    Gzip,
}

/// The memory of one request, which is released on drop.
pub struct MemoryReservation<'a> {
    limiter: &'a ServerLimiter,
    usage: Arc<CallerUsage>,
    total_bytes: usize,
    permit: Option<Permit>,
}

impl<'a> MemoryReservation<'a> {
    pub fn new(limiter: &'a ServerLimiter, usage: Arc<CallerUsage>) -> Self {
        Self {
            limiter,
            usage,
            total_bytes: 0,
            permit: None,
        }
    }

    pub fn reserve_bytes(&mut self, bytes: usize) -> Result<()> {
        self.total_bytes += bytes;
        match &mut self.permit {
            Some(permit) => permit.try_grow(bytes)?,
            None if self.total_bytes < MIN_TRACKED_BYTES => {}
            None => self.permit = Some(self.limiter.reserve_memory(&self.usage, self.total_bytes)?),
        }
        Ok(())
    }

    /// Counts `bytes` of a response against the same caller, until the returned permit is dropped.
    pub fn track_response(&self, bytes: usize) -> Permit {
        self.limiter.track_memory(&self.usage, bytes)
    }
}

/// Returns the declared compression, and changes the headers to those of uncompressed gRPC.
pub fn take_compression(call: &mut RequestContext) -> Result<Compression, Status> {
    let headers = call.request.headers_mut();
    let mut encoding = headers.remove("grpc-encoding");
    if call.protocol != Protocol::Grpc {
        headers.insert(
            header::CONTENT_TYPE,
            HeaderValue::from_static("application/grpc"),
        );
        encoding = headers.remove(header::CONTENT_ENCODING);
    }

    let compression = match encoding.as_ref().map(HeaderValue::as_bytes) {
        None | Some(b"identity") => Compression::Identity,
        Some(b"gzip") => Compression::Gzip,
        Some(name) => {
            let message = format!(
                "the encoding {:?} is not supported: use gzip or identity",
                truncate_for_message(&String::from_utf8_lossy(name))
            );
            let mut status =
                build_protocol_status(Code::Unimplemented, "UNKNOWN_ENCODING", &message);
            status
                .metadata_mut()
                .insert("grpc-accept-encoding", MetadataValue::from_static("gzip"));
            return Err(status);
        }
    };

    // Most clients accept gzip by default, and it uses more CPU time than all other work of a call. So a
    // response is compressed only if its request was.
    if compression != Compression::Gzip || call.protocol != Protocol::Grpc {
        headers.remove("grpc-accept-encoding");
    }
    Ok(compression)
}

/// Returns the whole body. For gRPC it is exactly one framed message.
pub async fn read_body(
    call: &mut RequestContext,
    memory: &mut MemoryReservation<'_>,
) -> Result<Bytes, Status> {
    let is_grpc = call.protocol == Protocol::Grpc;
    let prefix_bytes = if is_grpc { PREFIX_BYTES } else { 0 };

    let body = call.request.body_mut();
    let content_length = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    validate_size(
        call.method,
        call.protocol,
        content_length.saturating_sub(prefix_bytes),
    )?;

    let mut buffer = ChunkBuffer::default();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| {
            build_protocol_status(Code::Cancelled, "CANCELLED", "the request was truncated")
        })?;
        let Ok(chunk) = frame.into_data() else {
            continue;
        };
        memory.reserve_bytes(chunk.len())?;
        buffer.push(chunk);

        let mut message_bytes = buffer.as_slice().len().saturating_sub(prefix_bytes);
        if is_grpc && let Some(frame_length) = read_frame_length(buffer.as_slice()) {
            message_bytes = message_bytes.max(frame_length);
        }
        validate_size(call.method, call.protocol, message_bytes)?;
    }

    let content = buffer.into_bytes();
    if is_grpc
        && read_frame_length(&content).is_none_or(|length| length + PREFIX_BYTES != content.len())
    {
        let message = "the request must contain exactly one complete message";
        return Err(Error::invalid("request", "MALFORMED_MESSAGE", message).into());
    }
    Ok(content)
}

fn read_frame_length(content: &[u8]) -> Option<usize> {
    let [_compression_flag, length @ ..] = content.first_chunk::<PREFIX_BYTES>()?;
    Some(u32::from_be_bytes(*length) as usize)
}

pub fn validate_size(method: &Method, protocol: Protocol, size: usize) -> Result<()> {
    let max_bytes = match protocol {
        // JSON is larger because of base64 and field names.
        Protocol::Connect(Codec::Json) => 2 * method.max_request_bytes,
        _ => method.max_request_bytes,
    };

    if size > max_bytes {
        let message = format!(
            "{} accepts at most {max_bytes} bytes, and this request has {size} or more",
            method.name()
        );
        return Err(Error::invalid("request", "REQUEST_TOO_LARGE", message));
    }
    Ok(())
}

/// Returns the decompressed size that the trailer of a gzip stream declares. A decompression bomb
/// is therefore rejected before decompression, or stopped at its declared size.
pub fn read_decompressed_size(content: &[u8], compression: Compression) -> Result<usize> {
    match content.last_chunk() {
        Some(size) if compression == Compression::Gzip => Ok(u32::from_le_bytes(*size) as usize),
        _ => Err(build_gzip_error()),
    }
}

pub fn decompress_gzip(content: &[u8], expected_size: usize) -> Result<Bytes> {
    let mut decompressed = Vec::new();
    let mut decoder = GzDecoder::new(content).take(expected_size as u64 + 1);

    match decoder.read_to_end(&mut decompressed) {
        Ok(size) if size == expected_size => Ok(decompressed.into()),
        _ => Err(build_gzip_error()),
    }
}

fn build_gzip_error() -> Error {
    let message = "the message is marked as compressed, but is not one gzip stream";
    Error::invalid("request", "MALFORMED_MESSAGE", message)
}
