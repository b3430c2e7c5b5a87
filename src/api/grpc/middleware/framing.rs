//! HTTP bodies in gRPC's length-prefixed framing.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::{BufMut, Bytes};
use futures_util::future::BoxFuture;
use http::HeaderMap;
use http_body::Frame;
use http_body_util::BodyExt;
use tonic::{Code, Status, body::Body};

use crate::error::Error;

/// One byte for the compression flag, and four for the length.
pub const PREFIX_BYTES: usize = 5;

pub fn frame_message(message: &[u8]) -> Bytes {
    let mut framed = Vec::with_capacity(PREFIX_BYTES + message.len());
    framed.put_u8(0);
    framed.put_u32(message.len() as u32);
    framed.put_slice(message);
    framed.into()
}

/// Concatenates the chunks of a body. A single chunk is not copied.
#[derive(Default)]
pub struct ChunkBuffer {
    single_chunk: Bytes,
    concatenated: Vec<u8>,
}

impl ChunkBuffer {
    pub fn push(&mut self, chunk: Bytes) {
        if self.as_slice().is_empty() {
            self.single_chunk = chunk;
        } else if !chunk.is_empty() {
            self.concatenated
                .extend_from_slice(&std::mem::take(&mut self.single_chunk));
            self.concatenated.extend_from_slice(&chunk);
        }
    }

    pub fn as_slice(&self) -> &[u8] {
        if self.concatenated.is_empty() {
            &self.single_chunk
        } else {
            &self.concatenated
        }
    }

    pub fn into_bytes(self) -> Bytes {
        if self.concatenated.is_empty() {
            self.single_chunk
        } else {
            self.concatenated.into()
        }
    }
}

/// The buffered response of a successful unary call: its framed message and its trailers.
pub struct UnaryResponse {
    pub message: Bytes,
    trailers: Option<HeaderMap>,
}

impl UnaryResponse {
    /// Reads `body` to its end. A status other than `OK` in the trailers is the error.
    pub async fn from_body(mut body: Body) -> Result<Self, Status> {
        let mut buffer = ChunkBuffer::default();

        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| {
                Error::Unavailable(format!("the response was truncated: {}", error.message()))
            })?;
            let trailers = match frame.into_data() {
                Ok(chunk) => {
                    buffer.push(chunk);
                    continue;
                }
                Err(frame) => frame.into_trailers().unwrap_or_default(),
            };

            if trailers
                .get(Status::GRPC_STATUS)
                .is_some_and(|code| code == "0")
            {
                return Ok(Self {
                    message: buffer.into_bytes(),
                    trailers: Some(trailers),
                });
            }
            if let Some(status) = Status::from_header_map(&trailers)
                && status.code() != Code::Ok
            {
                return Err(status);
            }
        }
        Err(Error::Unavailable("the response ended without a status".into()).into())
    }
}

impl http_body::Body for UnaryResponse {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let message = std::mem::take(&mut self.message);
        let frame = if message.is_empty() {
            self.trailers.take().map(Frame::trailers)
        } else {
            Some(Frame::data(message))
        };
        Poll::Ready(frame.map(Ok))
    }
}

/// Returns `body`, ended early with the status of `cancellation` once that completes.
pub fn make_cancellable(body: Body, cancellation: BoxFuture<'static, Status>) -> Body {
    Body::new(CancellableBody(Some(OpenStream { body, cancellation })))
}

/// `None` after the cancellation, so that the stream's resources are released immediately.
struct CancellableBody(Option<OpenStream>);

struct OpenStream {
    body: Body,
    cancellation: BoxFuture<'static, Status>,
}

impl http_body::Body for CancellableBody {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let Some(stream) = &mut self.0 else {
            return Poll::Ready(None);
        };
        let Poll::Ready(status) = stream.cancellation.as_mut().poll(context) else {
            return Pin::new(&mut stream.body).poll_frame(context);
        };
        self.0 = None;

        let mut trailers = HeaderMap::new();
        status.add_header(&mut trailers)?;
        Poll::Ready(Some(Ok(Frame::trailers(trailers))))
    }
}
