//! Parses arbitrary bytes as a Hadoop client's connection, with its SASL frames. The result must not
//! depend on how the bytes are split into reads.

#![no_main]

use schedgate::testing::hadoop::frame::{ProtocolError, RequestFrame, take_frame, take_preamble};

const FRAME_LIMIT: usize = 4096;

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    let (mut whole_frames, mut split_frames) = (Vec::new(), Vec::new());
    let whole_result = parse_stream(stream, usize::MAX, &mut whole_frames);
    let split_result = parse_stream(stream, 1, &mut split_frames);
    assert_eq!((whole_frames, whole_result), (split_frames, split_result));
});

/// Appends a description of each frame to `frames`.
fn parse_stream(
    stream: &[u8],
    chunk_size: usize,
    frames: &mut Vec<String>,
) -> Result<(), ProtocolError> {
    let mut input = bytes::BytesMut::new();
    let mut has_preamble = false;
    for chunk in stream.chunks(chunk_size) {
        input.extend_from_slice(chunk);
        has_preamble = has_preamble || take_preamble(&mut input)?.is_some();

        while has_preamble && let Some(frame) = take_frame(&mut input, FRAME_LIMIT)? {
            frames.push(describe_frame(frame));
        }
    }
    Ok(())
}

fn describe_frame(frame: RequestFrame) -> String {
    match frame {
        RequestFrame::Sasl(request) => {
            format!("{:?}", (request.state, request.token, request.auth))
        }
        RequestFrame::Context(context) => format!("{context:?}"),
        RequestFrame::Ping => "ping".into(),
        RequestFrame::Call(call) => {
            assert!(call.request.len() < call.byte_count && call.byte_count <= FRAME_LIMIT);
            format!(
                "{:?}",
                (call.response_header, call.request_header, call.request)
            )
        }
    }
}
