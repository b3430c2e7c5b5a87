//! Converts [`Value`]s to and from PostgreSQL's binary format.

use std::error::Error;

use bytes::BytesMut;
use tokio_postgres::{
    Statement,
    types::{FromSql, IsNull, ToSql, Type, to_sql_checked},
};

use crate::store::value::Value;

type CodecResult<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// The values of one parameter in every row of a batch.
#[derive(Debug)]
pub struct ParameterArray<'a>(Vec<Option<&'a Value<'a>>>);

impl<'a> ParameterArray<'a> {
    /// Returns one array for each parameter of `statement`.
    pub fn transpose_rows(rows: &'a [Vec<Value<'a>>], statement: &Statement) -> Vec<Self> {
        (0..statement.params().len())
            .map(|index| Self(rows.iter().map(|row| row.get(index)).collect()))
            .collect()
    }
}

impl ToSql for ParameterArray<'_> {
    fn to_sql(&self, sql_type: &Type, output: &mut BytesMut) -> CodecResult<IsNull> {
        self.0.to_sql_checked(sql_type, output)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl ToSql for Value<'_> {
    fn to_sql(&self, sql_type: &Type, output: &mut BytesMut) -> CodecResult<IsNull> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Int(number) if *sql_type == Type::INT4 => {
                i32::try_from(*number)?.to_sql(sql_type, output)
            }
            Self::Int(number) => number.to_sql_checked(sql_type, output),
            Self::Text(text) => text.to_sql_checked(sql_type, output),
            Self::Blob(bytes) => (&**bytes).to_sql_checked(sql_type, output),
        }
    }

    /// Each variant checks its own type.
    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl<'a> FromSql<'a> for Value<'a> {
    fn from_sql(sql_type: &Type, raw: &'a [u8]) -> CodecResult<Self> {
        Ok(match *sql_type {
            Type::INT8 => Self::Int(i64::from_sql(sql_type, raw)?),
            Type::INT4 => Self::Int(i32::from_sql(sql_type, raw)?.into()),
            Type::BYTEA => Self::Blob(raw.into()),
            _ => Self::Text(str::from_utf8(raw)?),
        })
    }

    fn from_sql_null(_: &Type) -> CodecResult<Self> {
        Ok(Self::Null)
    }

    fn accepts(sql_type: &Type) -> bool {
        matches!(
            *sql_type,
            Type::INT8 | Type::INT4 | Type::BYTEA | Type::TEXT
        )
    }
}
