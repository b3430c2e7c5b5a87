//! Encrypts a command's output between the master and the gateway.
//!
//! The output is private text, but it is transmitted in the application's diagnostics, which the
//! ResourceManager's REST API returns to every caller, regardless of its ACLs.

use bytes::Bytes;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};

use crate::job::OutputTail;

/// A ResourceManager retains the diagnostics of 1,000 finished applications in memory, and truncates
/// each to 65,536 characters.
const MAX_OUTPUT_BYTES: usize = 16 << 10;
const KEY_BYTES: usize = 32;

/// The key of one dispatch.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct OutputKey([u8; KEY_BYTES]);

impl OutputKey {
    pub fn generate() -> Self {
        Self(rand::random())
    }

    /// Returns `None` unless `bytes` are the result of [`Self::to_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self)
    }

    pub fn to_bytes(self) -> Vec<u8> {
        self.0.to_vec()
    }

    /// Returns a nonce, followed by the ciphertext of a truncation flag and the last
    /// `MAX_OUTPUT_BYTES` of `output`.
    pub(super) fn encrypt_output(self, output: &OutputTail) -> Option<Vec<u8>> {
        let excess_bytes = output.bytes().len().saturating_sub(MAX_OUTPUT_BYTES);
        let is_truncated = output.is_truncated() || excess_bytes > 0;
        let mut message = vec![u8::from(is_truncated)];
        message.extend_from_slice(&output.bytes()[excess_bytes..]);

        let nonce_bytes: [u8; NONCE_LEN] = rand::random();
        let nonce = Nonce::assume_unique_for_key(nonce_bytes);
        self.to_cipher()?
            .seal_in_place_append_tag(nonce, Aad::empty(), &mut message)
            .ok()?;
        Some([nonce_bytes.as_slice(), &message].concat())
    }

    /// Returns `None` if `encrypted` was modified, or was encrypted with another key.
    pub(super) fn decrypt_output(self, mut encrypted: Vec<u8>) -> Option<OutputTail> {
        let (nonce_bytes, message) = encrypted.split_first_chunk_mut::<NONCE_LEN>()?;
        let nonce = Nonce::assume_unique_for_key(*nonce_bytes);
        let plaintext = self
            .to_cipher()?
            .open_in_place(nonce, Aad::empty(), message)
            .ok()?;

        let (truncation_flag, bytes) = plaintext.split_first()?;
        let mut output = OutputTail::new(Bytes::copy_from_slice(bytes));
        if *truncation_flag != 0 {
            output.mark_truncated();
        }
        Some(output)
    }

    fn to_cipher(self) -> Option<LessSafeKey> {
        let key = UnboundKey::new(&CHACHA20_POLY1305, &self.0).ok()?;
        Some(LessSafeKey::new(key))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(16))]

        #[test]
        fn only_the_same_key_decrypts_the_end_of_the_output(bytes in vec(any::<u8>(), 0..2 * MAX_OUTPUT_BYTES)) {
            let key = OutputKey::generate();
            let encrypted = key.encrypt_output(&OutputTail::new(bytes.clone().into())).unwrap();

            let output = key.decrypt_output(encrypted.clone()).unwrap();

            let dropped_count = bytes.len().saturating_sub(MAX_OUTPUT_BYTES);
            prop_assert!(output.bytes()[..] == bytes[dropped_count..]);
            prop_assert_eq!(output.is_truncated(), dropped_count > 0);
            prop_assert!(OutputKey::generate().decrypt_output(encrypted).is_none());
        }
    }
}
