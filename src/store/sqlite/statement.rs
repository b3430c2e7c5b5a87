//! Binds parameters to a SQLite statement, and converts its columns.

use rusqlite::{
    CachedStatement, ToSql, params_from_iter,
    types::{Assign, ValueRef},
};
use smallvec::SmallVec;

use crate::{
    error::{Error, Result},
    store::{
        connection::{RowCallback, build_store_error},
        value::Value,
    },
};

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        build_store_error(error)
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null => parameter.assign_null(),
            Self::Int(number) => parameter.assign_int(*number),
            Self::Text(text) => parameter.assign_transient_text(text),
            Self::Blob(bytes) => parameter.assign_transient_blob(bytes),
        }
    }
}

fn convert_column(column: ValueRef<'_>) -> Result<Value<'_>> {
    match column {
        ValueRef::Null => Ok(Value::Null),
        ValueRef::Integer(number) => Ok(Value::Int(number)),
        ValueRef::Text(_) => Ok(Value::Text(column.as_str().map_err(rusqlite::Error::from)?)),
        ValueRef::Blob(bytes) => Ok(Value::from_bytes(bytes)),
        ValueRef::Real(_) => Err(Error::Internal(
            "the store returned a floating-point number, which is not the type of any column"
                .into(),
        )),
    }
}

/// To SQLite, `$2` is a named parameter, whose position is that of its first appearance in the statement.
pub struct PreparedStatement<'a> {
    statement: CachedStatement<'a>,
    /// For each of SQLite's positions, the index in a parameter row.
    parameter_indexes: SmallVec<usize, 16>,
}

impl<'a> PreparedStatement<'a> {
    pub fn new(connection: &'a rusqlite::Connection, sql: &str) -> Result<Self> {
        let statement = connection.prepare_cached(sql)?;
        let parameter_indexes = (1..=statement.parameter_count())
            .map(|position| parse_parameter_index(statement.parameter_name(position)?))
            .collect::<Option<_>>()
            .ok_or_else(|| {
                Error::Internal(format!("a parameter is not of the form $1 in: {sql}"))
            })?;
        Ok(Self {
            statement,
            parameter_indexes,
        })
    }

    /// Returns the number of modified rows.
    pub fn execute_row(&mut self, parameters: &[Value]) -> Result<usize> {
        let ordered_parameters = order_parameters(&self.parameter_indexes, parameters);
        Ok(self
            .statement
            .execute(params_from_iter(ordered_parameters))?)
    }

    pub fn query_rows(&mut self, parameters: &[Value], on_row: &mut RowCallback) -> Result<()> {
        let column_count = self.statement.column_count();
        let ordered_parameters = order_parameters(&self.parameter_indexes, parameters);
        let mut rows = self.statement.query(params_from_iter(ordered_parameters))?;

        while let Some(row) = rows.next()? {
            let mut columns = SmallVec::<_, 12>::new();
            for index in 0..column_count {
                columns.push(convert_column(row.get_ref(index)?)?);
            }
            if !on_row(&columns)? {
                break;
            }
        }
        Ok(())
    }
}

fn parse_parameter_index(name: &str) -> Option<usize> {
    let number: usize = name.strip_prefix('$')?.parse().ok()?;
    number.checked_sub(1)
}

/// Omits a missing parameter, which rusqlite then reports as a wrong parameter count.
fn order_parameters<'a>(
    indexes: &[usize],
    parameters: &'a [Value<'a>],
) -> impl Iterator<Item = &'a Value<'a>> {
    indexes.iter().filter_map(|index| parameters.get(*index))
}
