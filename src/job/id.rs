//! Job ids: time-ordered integers, formatted as 13 base-32 digits.

use std::{fmt, str::FromStr};

use crate::error::Error;

/// Crockford's base 32, which omits ambiguous characters and preserves the numeric sort order.
const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
/// The inverse of [`ALPHABET`], indexed by byte.
const DIGIT_VALUES: [Option<u8>; 256] = {
    let mut values = [None; 256];
    let mut index = 0;
    while index < ALPHABET.len() {
        values[ALPHABET[index] as usize] = Some(index as u8);
        index += 1;
    }
    values
};
const BITS_PER_DIGIT: usize = 5;
const DIGIT_COUNT: usize = 13;
const COUNTER_BITS: u32 = 20;
const MAX_TIME_MS: i64 = (i64::MAX >> COUNTER_BITS) - 1;
const TAG_PREFIX: &str = "schedgate-";

/// Unix time in milliseconds in the high bits, and a counter in the low [`COUNTER_BITS`].
///
/// Ids increase with time, so inserts append to the store's index, and a store that is restored from
/// a backup never reissues an id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(pub i64);

impl JobId {
    /// Returns the smallest id of a job submitted at or after `unix_time_ms`.
    pub fn min_at_time(unix_time_ms: i64) -> Self {
        Self(unix_time_ms.clamp(0, MAX_TIME_MS) << COUNTER_BITS)
    }

    /// Parses the result of [`JobId::to_tag`].
    pub fn from_tag(tag: &str) -> Option<Self> {
        tag.strip_prefix(TAG_PREFIX)?.parse().ok()
    }

    /// Returns the id's timestamp. It is later than the submit time if the clock moved backwards.
    pub fn to_unix_time_ms(self) -> i64 {
        self.0 >> COUNTER_BITS
    }

    /// Returns the id to issue after this one at `unix_time_ms`.
    pub fn generate_next(self, unix_time_ms: i64) -> Self {
        Self(self.0 + 1).max(Self::min_at_time(unix_time_ms))
    }

    /// Returns the YARN application tag and Mantis label value that identify this job on a cluster.
    pub fn to_tag(self) -> String {
        format!("{TAG_PREFIX}{self}")
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits: [u8; DIGIT_COUNT] = std::array::from_fn(|index| {
            let shift = BITS_PER_DIGIT * (DIGIT_COUNT - 1 - index);
            ALPHABET[(self.0 >> shift) as usize % ALPHABET.len()]
        });

        formatter.pad(str::from_utf8(&digits).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for JobId {
    type Err = Error;

    /// No job has a malformed id, so the error is [`Error::NotFound`].
    fn from_str(text: &str) -> Result<Self, Error> {
        decode_digits(text)
            .map(Self)
            .ok_or_else(|| Error::not_found("job", text))
    }
}

/// Decodes exactly [`DIGIT_COUNT`] digits, ignoring case. Returns `None` on overflow.
fn decode_digits(text: &str) -> Option<i64> {
    if text.len() != DIGIT_COUNT {
        return None;
    }

    let mut value = 0_i64;
    for byte in text.bytes() {
        let digit_value = DIGIT_VALUES[usize::from(byte.to_ascii_lowercase())]?;
        value = value.checked_mul(ALPHABET.len() as i64)? + i64::from(digit_value);
    }
    Some(value)
}
