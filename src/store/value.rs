//! SQL parameters and columns, with accessors that check the type.

use std::{any::type_name, borrow::Cow};

use bytes::Buf;
use prost::{DecodeError, Message};

use crate::error::{Error, Result};

/// A parameter or a column. Every number is a 64-bit integer.
#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Int(i64),
    Text(&'a str),
    Blob(Cow<'a, [u8]>),
}

impl<'a> Value<'a> {
    pub fn from_message(message: &impl Message) -> Self {
        Self::Blob(message.encode_to_vec().into())
    }

    pub fn from_bytes(bytes: &'a [u8]) -> Self {
        Self::Blob(bytes.into())
    }

    /// Returns `Null` for the empty string, which excludes the row from a partial index.
    pub fn from_non_empty_text(text: &'a str) -> Self {
        if text.is_empty() {
            Self::Null
        } else {
            Self::Text(text)
        }
    }

    pub fn as_int(&self) -> Result<i64> {
        match self {
            Self::Int(number) => Ok(*number),
            _ => Err(self.build_type_error("an integer")),
        }
    }

    pub fn as_optional_int(&self) -> Result<Option<i64>> {
        self.as_non_null().map(Self::as_int).transpose()
    }

    pub fn as_text(&self) -> Result<&str> {
        match self {
            Self::Text(text) => Ok(text),
            _ => Err(self.build_type_error("text")),
        }
    }

    pub fn as_optional_text(&self) -> Result<Option<&str>> {
        self.as_non_null().map(Self::as_text).transpose()
    }

    pub fn as_bytes(&self) -> Result<&[u8]> {
        match self {
            Self::Blob(bytes) => Ok(bytes),
            _ => Err(self.build_type_error("a blob")),
        }
    }

    /// Decodes a blob as a protobuf message.
    pub fn decode<M: Message + Default>(&self) -> Result<M> {
        decode_message(self.as_bytes()?)
    }

    fn as_non_null(&self) -> Option<&Self> {
        match self {
            Self::Null => None,
            _ => Some(self),
        }
    }

    /// The error omits the value, which may be a secret.
    fn build_type_error(&self, expected_type: &str) -> Error {
        let actual_type = match self {
            Self::Null => "NULL",
            Self::Int(_) => "an integer",
            Self::Text(_) => "text",
            Self::Blob(_) => "a blob",
        };
        Error::Internal(format!(
            "the store returned {actual_type} for a column that must be {expected_type}"
        ))
    }
}

pub fn decode_message<M: Message + Default>(bytes: impl Buf) -> Result<M> {
    M::decode(bytes).map_err(build_decode_error::<M>)
}

pub fn build_decode_error<M>(error: DecodeError) -> Error {
    let message_type = type_name::<M>();
    Error::Internal(format!(
        "the store contains a corrupt {message_type}: {error}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accessors_accept_only_their_own_type() {
        for (value, expected) in [
            (Value::Null, [false, false, false]),
            (Value::Int(0), [true, false, false]),
            (Value::Text(""), [false, true, false]),
            (Value::from_bytes(b""), [false, false, true]),
        ] {
            let accepted = [
                value.as_int().is_ok(),
                value.as_text().is_ok(),
                value.decode::<String>().is_ok(),
            ];
            assert_eq!(accepted, expected, "{value:?}");
        }
    }

    #[test]
    fn optional_accessors_distinguish_null_from_zero_and_empty() {
        assert_eq!(Value::Null.as_optional_int(), Ok(None));
        assert_eq!(Value::Null.as_optional_text(), Ok(None));
        assert_eq!(Value::Int(0).as_optional_int(), Ok(Some(0)));
        assert_eq!(Value::Text("").as_optional_text(), Ok(Some("")));
    }

    #[test]
    fn type_error_names_both_types_and_omits_the_value() {
        let expected = "the store returned text for a column that must be an integer";
        assert_eq!(
            Value::Text("secret").as_optional_int(),
            Err(Error::Internal(expected.into()))
        );
    }
}
