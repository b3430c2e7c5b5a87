//! Retains the tail of the standard output and error of a job's instances.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, PipeWriter, Read},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::{io::AsyncReadExt, net::unix::pipe, select, task::JoinHandle};
use tokio_util::sync::CancellationToken;

use crate::{job, pb};

/// Equal to the gateway's limit on stored output.
const MAX_TAIL_BYTES: usize = 64 << 10;
const READ_BUFFER_BYTES: usize = 16 << 10;
/// The largest capacity that an unprivileged process can set for a pipe.
const MAX_PIPE_BYTES: u64 = 1 << 20;

/// The last [`MAX_TAIL_BYTES`] of a stream. Clones share their content.
#[derive(Clone, Default)]
pub struct OutputTail(Arc<Mutex<TailState>>);

#[derive(Default)]
struct TailState {
    bytes: VecDeque<u8>,
    stream_byte_count: u64,
}

impl OutputTail {
    /// Returns the total length of the stream, including discarded bytes.
    pub fn get_stream_byte_count(&self) -> u64 {
        self.0.lock().stream_byte_count
    }

    pub fn to_job_output(&self) -> job::OutputTail {
        let mut state = self.0.lock();
        let mut output = job::OutputTail::new(state.bytes.make_contiguous().to_vec().into());
        if state.stream_byte_count > state.bytes.len() as u64 {
            output.mark_truncated();
        }
        output
    }

    pub fn copy_to_report(&self, report: &mut pb::JobReport) {
        let output = self.to_job_output();
        report.output = output.bytes().clone();
        report.output_truncated = output.is_truncated();
    }

    pub fn append_bytes(&self, bytes: &[u8]) {
        let mut state = self.0.lock();
        state.stream_byte_count += bytes.len() as u64;

        let retained_bytes = &bytes[bytes.len().saturating_sub(MAX_TAIL_BYTES)..];
        let excess_count =
            (state.bytes.len() + retained_bytes.len()).saturating_sub(MAX_TAIL_BYTES);
        state.bytes.drain(..excess_count);
        state.bytes.extend(retained_bytes);
    }
}

/// A pipe, and the task that reads it.
pub struct OutputPipe {
    writer: PipeWriter,
    close_token: CancellationToken,
    reader_task: JoinHandle<io::Result<()>>,
}

impl OutputPipe {
    /// Calls `on_output` with each chunk that it reads.
    pub fn open(on_output: impl FnMut(&[u8]) + Send + 'static) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let receiver = pipe::Receiver::from_owned_fd(reader.into())?;
        let close_token = CancellationToken::new();

        Ok(Self {
            writer,
            reader_task: tokio::spawn(copy_output(receiver, on_output, close_token.clone())),
            close_token,
        })
    }

    pub fn writer(&self) -> &PipeWriter {
        &self.writer
    }

    /// Copies the pipe's buffered bytes. It does not wait for the end of the stream, since a job can pass its
    /// descriptor to a process that outlives it.
    pub async fn close(self) {
        self.close_token.cancel();
        let _ = self.reader_task.await;
    }
}

async fn copy_output(
    mut receiver: pipe::Receiver,
    mut on_output: impl FnMut(&[u8]),
    close_token: CancellationToken,
) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(READ_BUFFER_BYTES);
    loop {
        select! {
            result = receiver.read_buf(&mut buffer) => if result? == 0 {
                return Ok(());
            },
            () = close_token.cancelled() => break,
        }
        on_output(&buffer);
        buffer.clear();
    }

    // This read ends with `WouldBlock`, and retains the bytes before that.
    let file = File::from(receiver.into_nonblocking_fd()?);
    let _ = file.take(MAX_PIPE_BYTES).read_to_end(&mut buffer);
    on_output(&buffer);
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]

        #[test]
        fn tail_is_suffix_of_stream(chunk_lengths in vec(0..MAX_TAIL_BYTES * 3 / 2, 0..5)) {
            let tail = OutputTail::default();
            let mut stream = Vec::new();
            for length in chunk_lengths {
                let start = stream.len();
                stream.extend((start..start + length).map(|offset| (offset % 251) as u8));
                tail.append_bytes(&stream[start..]);
            }

            let mut report = pb::JobReport::default();
            tail.copy_to_report(&mut report);

            let dropped_count = stream.len().saturating_sub(MAX_TAIL_BYTES);
            prop_assert!(report.output == stream[dropped_count..]);
            prop_assert_eq!(report.output_truncated, dropped_count > 0);
        }
    }
}
