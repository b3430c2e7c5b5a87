//! SHA-256 digests of tokens and request bodies.

use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};

pub type Sha256Digest = [u8; SHA256_OUTPUT_LEN];

pub fn compute_sha256(bytes: &[u8]) -> Sha256Digest {
    let mut output = Sha256Digest::default();
    output.copy_from_slice(digest(&SHA256, bytes).as_ref());
    output
}
