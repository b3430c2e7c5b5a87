//! Estimates the memory that a request will use once it is decoded, before decoding it.
//!
//! A size limit alone is insufficient: an empty message is two bytes when encoded, and
//! can be hundreds when decoded.

use prost::encoding::{DecodeContext, WireType, decode_key, skip_field};
use prost_reflect::{Kind, MessageDescriptor};

use crate::error::{Error, Result};

const MAX_MESSAGES: usize = 250_000;
const MAX_VALUES: usize = 1_000_000;
const BYTES_PER_MESSAGE: usize = 256;
const BYTES_PER_VALUE: usize = 32;
/// The decoder rejects deeper nesting.
const MAX_DEPTH: usize = 100;

#[derive(Default)]
struct ElementCounter {
    message_count: usize,
    value_count: usize,
}

/// Returns the memory that decoding `bytes` will need, in addition to their own length.
pub fn estimate_decoded_proto_bytes(descriptor: &MessageDescriptor, bytes: &[u8]) -> Result<usize> {
    let mut counter = ElementCounter::default();
    counter.count_fields(descriptor, bytes, 0);
    counter.estimate_bytes()
}

/// [`estimate_decoded_proto_bytes`] for JSON. The contents of strings are skipped.
pub fn estimate_decoded_json_bytes(text: &[u8]) -> Result<usize> {
    let mut counter = ElementCounter::default();
    let mut is_in_string = false;
    let mut is_escaped = false;

    for &byte in text {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            b'{' if !is_in_string => counter.message_count += 1,
            b',' if !is_in_string => counter.value_count += 1,
            _ => {}
        }
    }
    counter.estimate_bytes()
}

impl ElementCounter {
    /// Stops at the first malformed field, where decoding will stop too.
    fn count_fields(
        &mut self,
        descriptor: &MessageDescriptor,
        mut bytes: &[u8],
        depth: usize,
    ) -> Option<()> {
        while !bytes.is_empty() && self.value_count <= MAX_VALUES {
            self.value_count += 1;
            let (number, wire_type) = decode_key(&mut bytes).ok()?;
            match descriptor.get_field(number).map(|field| field.kind()) {
                Some(Kind::Message(field_descriptor))
                    if wire_type == WireType::LengthDelimited && depth < MAX_DEPTH =>
                {
                    let length = prost::decode_length_delimiter(&mut bytes).ok()?;
                    self.message_count += 1;
                    self.count_fields(&field_descriptor, bytes.split_off(..length)?, depth + 1)?;
                }
                _ => skip_field(wire_type, number, &mut bytes, DecodeContext::default()).ok()?,
            }
        }
        Some(())
    }

    fn estimate_bytes(&self) -> Result<usize> {
        if self.message_count > MAX_MESSAGES || self.value_count > MAX_VALUES {
            let message = format!(
                "a request may contain at most {MAX_MESSAGES} messages and {MAX_VALUES} values"
            );
            return Err(Error::invalid("request", "REQUEST_TOO_LARGE", message));
        }
        Ok(self.message_count * BYTES_PER_MESSAGE + self.value_count * BYTES_PER_VALUE)
    }
}
