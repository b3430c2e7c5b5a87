//! The frame parser, on valid and on corrupted input.

use bytes::BytesMut;
use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};
use prost::Message;

use crate::hadoop::{
    frame::{ProtocolError, RequestFrame, append_frame, take_frame},
    pb::{self, rpc_request_header::Kind},
};

const FRAME_LIMIT: usize = 1000;

/// Pairs of a call id and a request.
type Calls = Vec<(u32, Vec<u8>)>;

fn generate_calls() -> impl Strategy<Value = Calls> {
    let call_id = 0..=i32::MAX.cast_unsigned();
    vec((call_id, vec(any::<u8>(), 0..300)), 1..6)
}

fn encode_calls(calls: &Calls) -> BytesMut {
    let mut stream = BytesMut::new();
    for (call_id, request) in calls {
        let header = pb::RpcRequestHeader {
            kind: Some(Kind::ProtocolBuffer.into()),
            call_id: call_id.cast_signed(),
            ..Default::default()
        };
        let request_header = pb::RequestHeader::default().encode_to_vec();
        append_frame(&mut stream, &header, &[&request_header, request]);
    }
    stream
}

/// Passes `stream` to the parser in chunks. Returns the calls before the first error, and that error.
fn parse_calls(stream: &[u8], chunk_size: usize) -> (Calls, Option<ProtocolError>) {
    let mut calls = Vec::new();
    let mut input = BytesMut::new();
    for chunk in stream.chunks(chunk_size) {
        input.extend_from_slice(chunk);
        loop {
            match take_frame(&mut input, FRAME_LIMIT) {
                Ok(Some(RequestFrame::Call(call))) => {
                    calls.push((call.response_header.call_id, call.request.into()));
                }
                Ok(Some(_)) => {}
                Ok(None) => break,
                Err(error) => return (calls, Some(error)),
            }
        }
    }
    (calls, None)
}

#[test]
fn declared_length_causes_no_allocation() {
    let mut input = BytesMut::from(&b"\x7f\xff\xff\xff"[..]);
    let capacity = input.capacity();

    assert!(matches!(take_frame(&mut input, usize::MAX), Ok(None)));
    assert_eq!(input.capacity(), capacity);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn calls_round_trip_in_chunks_of_any_size(calls in generate_calls(), chunk_size in 1..500_usize) {
        prop_assert_eq!(parse_calls(&encode_calls(&calls), chunk_size), (calls, None));
    }

    #[test]
    fn corrupted_stream_has_the_same_result_in_chunks_of_any_size(
        calls in generate_calls(),
        corruptions in vec(any::<(Index, u8)>(), 1..20),
        chunk_size in 1..500_usize,
    ) {
        let mut stream = encode_calls(&calls);
        for (index, byte) in corruptions {
            *index.get_mut(&mut stream) = byte;
        }
        prop_assert_eq!(parse_calls(&stream, chunk_size), parse_calls(&stream, stream.len()));
    }
}
