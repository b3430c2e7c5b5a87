//! The last exchange of SASL's GSSAPI mechanism (RFC 4752), in which the server offers protection
//! levels and the client selects one. Each message is a bit mask and a 24-bit buffer size.

use serde::Deserialize;

use super::frame::ProtocolError;

/// The size of a wrapped token that the server advertises, and that it does not exceed itself.
const MAX_TOKEN_BYTES: usize = 64 << 10;
const MIN_TOKEN_BYTES: usize = 1 << 10;
/// More than any Kerberos encryption type adds to a message.
const WRAP_OVERHEAD_BYTES: usize = 128;

/// A value of `hadoop.rpc.protection`. The discriminant is its bit in the mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protection {
    Authentication = 1,
    Integrity = 2,
    Privacy = 4,
}

impl Protection {
    pub const ALL: [Self; 3] = [Self::Privacy, Self::Integrity, Self::Authentication];
}

pub fn encode_protection_offer(levels: &[Protection]) -> [u8; 4] {
    let mask = levels.iter().fold(0, |mask, level| mask | *level as u8);
    let has_wrapping = mask != Protection::Authentication as u8;
    let buffer_bytes = if has_wrapping { MAX_TOKEN_BYTES } else { 0 };

    let mut offer = (buffer_bytes as u32).to_be_bytes();
    offer[0] = mask;
    offer
}

#[derive(Debug, PartialEq)]
pub struct ProtectionChoice {
    pub protection: Protection,
    /// The maximum plaintext size of one wrapped token. Positive unless `protection` is `Authentication`.
    pub max_plaintext_bytes: usize,
    /// The principal that the client requests to act as. Empty means its own.
    pub authorization_id: Vec<u8>,
}

impl ProtectionChoice {
    /// Fails unless `message` selects exactly one of `offered_levels`.
    pub fn parse(message: &[u8], offered_levels: &[Protection]) -> Result<Self, ProtocolError> {
        let Some((&[mask, high, middle, low], authorization_id)) = message.split_first_chunk()
        else {
            return Err(ProtocolError::Malformed(
                "the client's choice of protection is shorter than 4 bytes",
            ));
        };
        let Some(&protection) = offered_levels.iter().find(|level| **level as u8 == mask) else {
            return Err(ProtocolError::Malformed(
                "the client's hadoop.rpc.protection is not in hadoop_rpc.kerberos.protection",
            ));
        };

        let buffer_bytes = u32::from_be_bytes([0, high, middle, low]) as usize;
        if protection != Protection::Authentication && buffer_bytes < MIN_TOKEN_BYTES {
            return Err(ProtocolError::Malformed(
                "the client's SASL buffer is smaller than 1024 bytes",
            ));
        }

        Ok(Self {
            protection,
            max_plaintext_bytes: buffer_bytes
                .min(MAX_TOKEN_BYTES)
                .saturating_sub(WRAP_OVERHEAD_BYTES),
            authorization_id: authorization_id.to_vec(),
        })
    }
}
