//! [`IdempotencyKey`]: the identifier of a submission, and the digest by which the store indexes it.

use ring::digest::{Context, SHA256};

use super::value::Value;

const DIGEST_BYTES: usize = 16;

pub struct IdempotencyKey<'a> {
    /// It contains no NUL.
    pub user: &'a str,
    pub request_id: &'a str,
}

impl IdempotencyKey<'_> {
    /// Returns the `request_key` column, which is part of the store's format. Random keys modify every page of their
    /// unique index, and with a digest that index has half as many pages as with a user name and a UUID.
    pub(super) fn to_column(&self) -> Value<'static> {
        let mut context = Context::new(&SHA256);
        for part in [self.user, "\0", self.request_id] {
            context.update(part.as_bytes());
        }
        Value::Blob(context.finish().as_ref()[..DIGEST_BYTES].to_vec().into())
    }
}
