//! A connection's socket and buffers. Buffered bytes count against the memory limit, and an empty
//! buffer is freed.

use std::{
    future::poll_fn,
    mem::MaybeUninit,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Buf, BytesMut};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf},
    net::TcpStream,
};

use super::{
    connection_error::{ConnectionError, ConnectionResult},
    security_layer::SecurityLayer,
};
use crate::{
    gateway::operations::{CallerUsage, Permit, ServerLimiter},
    hadoop::frame::{self, AuthProtocol, ProtocolError, RequestFrame},
};

const READ_CHUNK_BYTES: usize = 16 << 10;
/// The timeout for a client to receive an error before its connection is closed.
const LINGER_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    WriteOnly,
    ReadAndWrite,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Transfer {
    Read,
    Write,
}

pub struct Channel<'a> {
    stream: TcpStream,
    input: BytesMut,
    output: BytesMut,
    security_layer: Option<Box<SecurityLayer>>,
    limiter: &'a ServerLimiter,
    /// The usage of the client's address.
    usage: Arc<CallerUsage>,
    buffer_permit: Option<Permit>,
    /// The amount of `buffer_permit`: the peak size of the buffers since they were last empty, because
    /// a buffer retains its allocation until then.
    reserved_bytes: usize,
}

impl<'a> Channel<'a> {
    pub fn new(stream: TcpStream, limiter: &'a ServerLimiter, usage: Arc<CallerUsage>) -> Self {
        Self {
            stream,
            input: BytesMut::new(),
            output: BytesMut::new(),
            security_layer: None,
            limiter,
            usage,
            buffer_permit: None,
            reserved_bytes: 0,
        }
    }

    pub fn stream(&self) -> &TcpStream {
        &self.stream
    }

    /// Protects all frames that are queued or read after this call.
    pub fn set_security_layer(&mut self, security_layer: SecurityLayer) {
        self.security_layer = Some(Box::new(security_layer));
    }

    pub fn reserve_memory(&self, bytes: usize) -> ConnectionResult<Permit> {
        self.limiter
            .reserve_memory(&self.usage, bytes)
            .map_err(|_| ConnectionError::Overloaded)
    }

    /// Returns the buffer to which a response is appended.
    pub fn get_output(&mut self) -> &mut BytesMut {
        match &mut self.security_layer {
            Some(layer) => layer.plaintext_output(),
            None => &mut self.output,
        }
    }

    pub fn count_unsent_bytes(&mut self) -> usize {
        let layer = self.security_layer.as_mut();
        self.output.len() + layer.map_or(0, |layer| layer.plaintext_output().len())
    }

    /// Returns the next frame of at most `limit` bytes, if it has arrived.
    pub fn take_frame(&mut self, limit: usize) -> ConnectionResult<Option<RequestFrame>> {
        match &mut self.security_layer {
            Some(layer) => layer.take_frame(&mut self.input, limit),
            None => Ok(frame::take_frame(&mut self.input, limit)?),
        }
    }

    pub async fn read_preamble(&mut self) -> ConnectionResult<AuthProtocol> {
        loop {
            if let Some(auth_protocol) = frame::take_preamble(&mut self.input)? {
                return Ok(auth_protocol);
            }
            self.transfer_bytes(Direction::ReadAndWrite).await?;
        }
    }

    /// Sends the queued output while it waits for a frame of at most `limit` bytes.
    pub async fn read_frame(&mut self, limit: usize) -> ConnectionResult<RequestFrame> {
        loop {
            if let Some(frame) = self.take_frame(limit)? {
                return Ok(frame);
            }
            self.transfer_bytes(Direction::ReadAndWrite).await?;
        }
    }

    /// Waits for one write or read. Cancelling it loses no bytes.
    pub async fn transfer_bytes(&mut self, direction: Direction) -> ConnectionResult<Transfer> {
        self.update_buffer_permit()?;
        poll_fn(|context| {
            if self.poll_write(context)?.is_ready() {
                return Poll::Ready(Ok(Transfer::Write));
            }
            if direction == Direction::WriteOnly {
                return Poll::Pending;
            }
            self.poll_read(context).map_ok(|()| Transfer::Read)
        })
        .await
    }

    /// Returns `Pending` if the output is empty.
    fn poll_write(&mut self, context: &mut Context) -> Poll<ConnectionResult<()>> {
        if let Some(layer) = &mut self.security_layer
            && self.output.is_empty()
        {
            layer.wrap_next_token(&mut self.output)?;
        }
        if self.output.is_empty() {
            return Poll::Pending;
        }

        let byte_count = ready!(Pin::new(&mut self.stream).poll_write(context, &self.output))?;
        self.output.advance(byte_count);
        Poll::Ready(Ok(()))
    }

    /// Reads to the stack, so that a connection needs no buffer while it waits.
    fn poll_read(&mut self, context: &mut Context) -> Poll<ConnectionResult<()>> {
        let mut storage = [MaybeUninit::uninit(); READ_CHUNK_BYTES];
        let mut chunk = ReadBuf::uninit(&mut storage);
        ready!(Pin::new(&mut self.stream).poll_read(context, &mut chunk))?;
        if chunk.filled().is_empty() {
            return Poll::Ready(Err(ConnectionError::Closed));
        }

        self.input.extend_from_slice(chunk.filled());
        Poll::Ready(Ok(()))
    }

    /// Frees the empty buffers. Fails if the others have grown beyond the address's share.
    pub fn update_buffer_permit(&mut self) -> ConnectionResult<()> {
        let layer_buffers = self.security_layer.iter_mut();
        let buffers = layer_buffers
            .flat_map(|layer| layer.get_buffers())
            .chain([&mut self.input, &mut self.output]);
        let mut buffered_bytes = 0;
        for buffer in buffers {
            if buffer.is_empty() {
                *buffer = BytesMut::new();
            }
            buffered_bytes += buffer.len();
        }

        if buffered_bytes == 0 {
            self.buffer_permit = None;
            self.reserved_bytes = 0;
        } else if buffered_bytes > self.reserved_bytes {
            self.buffer_permit = None;
            self.buffer_permit = Some(self.reserve_memory(buffered_bytes)?);
            self.reserved_bytes = buffered_bytes;
        }
        Ok(())
    }

    /// Sends the response for `error`, if it has one, and closes the connection.
    pub async fn close_with_error(mut self, error: &ConnectionError) {
        let Some(header) = error.build_fatal_header() else {
            return;
        };
        // Responses that exceed the memory limit must be freed now, so no error is sent.
        if matches!(error, ConnectionError::Overloaded) && self.count_unsent_bytes() > 0 {
            return;
        }

        self.input = BytesMut::new();
        if let ConnectionError::Protocol(ProtocolError::NotHadoopRpc) = error {
            let response = format!(
                "HTTP/1.1 400 Bad Request\r\ncontent-type: text/plain\r\nconnection: close\r\n\r\n{error}\n"
            );
            self.output.extend_from_slice(response.as_bytes());
        } else {
            frame::append_frame(self.get_output(), &header, &[]);
        }
        tokio::time::timeout(LINGER_TIMEOUT, self.flush_and_linger())
            .await
            .ok();
    }

    /// Closing a socket with unread input resets the connection, and the client could lose the output.
    async fn flush_and_linger(&mut self) -> ConnectionResult<()> {
        while self.count_unsent_bytes() > 0 {
            poll_fn(|context| self.poll_write(context)).await?;
        }
        self.stream.shutdown().await?;

        loop {
            poll_fn(|context| self.poll_read(context)).await?;
            self.input = BytesMut::new();
        }
    }
}
