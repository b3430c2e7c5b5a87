//! Compresses the `record` column. A row is too short to have many repetitions of its own, so LZ4 uses a dictionary.

use prost::{decode_length_delimiter, encode_length_delimiter};

use crate::error::{Error, Result};

/// LZ4 cannot represent a longer output with one byte.
const MAX_COMPRESSION_RATIO: usize = 255;

/// Fragments that most records contain: the gateway's messages and common resource values, with the protobuf tags
/// around them. It is part of the store's format, so it must not be updated when a message changes.
const DICTIONARY: &[u8] = b"\
    YARN reported the application as SUCCEEDED\
    application_\
    http://\
    cancelled by \
    exited with code \
    lease holder reported state FAILED\
    \x18\x03*\x0eaccepted by \
    \x18\x04*\x0dstarted on \
    \x08\x05\x12\x0bexit code 0\x18\x00 \
    \x08\x05\x12%lease holder reported state SUCCEEDED \
    \x11\x00\x00\x00\x00\x00\x00\x00@\
    \x11\x00\x00\x00\x00\x00\x00\x10@\
    \x11\x00\x00\x00\x00\x00\x00 @\
    \x11\x00\x00\x00\x00\x00\x00\xe0?\
    \x12\x0c\x08\x80\x08\x11\x00\x00\x00\x00\x00\x00\xf0?\x18\x01\"\
    \x18\x01*\x16accepted in root.default2\
    \x18\x02*\x0eassigned to \
    \x18\x03*\x06leased2\
    \n\x06\x08\x80\x08\x10\xe8\x07\x12\x06\x08\x80\x08\x10\xe8\x07\x18\x03B";

/// Returns the length of `bytes` as a varint, followed by an LZ4 block.
pub fn compress_bytes(bytes: &[u8]) -> Vec<u8> {
    let block = lz4_flex::block::compress_with_dict(bytes, DICTIONARY);

    let mut output = Vec::with_capacity(prost::length_delimiter_len(bytes.len()) + block.len());
    encode_length_delimiter(bytes.len(), &mut output).expect("a vector grows as needed");
    output.extend(block);
    output
}

/// Returns the length of the result of [`decompress_bytes`].
pub fn read_decompressed_length(input: &[u8]) -> Result<usize> {
    decode_length_delimiter(input).map_err(build_corruption_error)
}

pub fn decompress_bytes(mut input: &[u8]) -> Result<Vec<u8>> {
    let byte_count = decode_length_delimiter(&mut input).map_err(build_corruption_error)?;
    if byte_count / MAX_COMPRESSION_RATIO > input.len() {
        let cause = format!("{} bytes cannot contain {byte_count}", input.len());
        return Err(build_corruption_error(cause));
    }

    lz4_flex::block::decompress_with_dict(input, byte_count, DICTIONARY)
        .map_err(build_corruption_error)
}

fn build_corruption_error(cause: impl std::fmt::Display) -> Error {
    Error::Internal(format!("the store contains a corrupt job record: {cause}"))
}

#[cfg(test)]
mod tests {
    use base64::{Engine, engine::general_purpose::STANDARD};
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;
    use ring::digest::{SHA256, digest};

    use super::*;

    #[test]
    fn dictionary_is_unchanged() {
        assert_eq!(
            STANDARD.encode(digest(&SHA256, DICTIONARY)),
            "IAzemssmX3F2L/EjPrXaTyFEd4lkTrzm+WwEwc6E904="
        );
    }

    #[test]
    fn any_bytes_round_trip() {
        let mut rng = Pcg64::seed_from_u64(1);
        let mut inputs = vec![Vec::new(), DICTIONARY.to_vec(), vec![0; 1 << 20]];
        for _ in 0..300 {
            let max_byte: u8 = rng.random();
            let byte_count = rng.random_range(0..2000);
            let bytes = (0..byte_count).map(|_| rng.random_range(0..=max_byte));
            inputs.push(bytes.collect());
        }

        for input in inputs {
            assert_eq!(decompress_bytes(&compress_bytes(&input)), Ok(input));
        }
    }

    #[test]
    fn corrupt_input_is_an_error() {
        let compressed = compress_bytes(b"a record that has no repetition");
        let excessive_length = [0xff, 0xff, 0xff, 0xff, 0xff, 0x7f, 0];

        for input in [&[], &compressed[..10], &excessive_length] {
            let error = decompress_bytes(input).unwrap_err();
            assert!(matches!(error, Error::Internal(_)), "{input:?}: {error}");
        }
    }
}
