//! Statements that run once for each of many parameter rows.
//!
//! A [`Statement`] consists of typed parts, from which two forms are rendered: the single-row form, and a bulk form
//! that reads all rows from a relation. PostgreSQL uses the bulk form to execute a batch in one round trip.

use std::fmt::Display;

use super::value::Value;

/// The parts of a statement. Parameters are numbered in the order in which the parts list their columns.
pub enum StatementKind {
    /// Selects the rows that match `key_columns` from each source, combined with `UNION ALL`.
    Select {
        sources: &'static [SelectSource],
        key_columns: &'static [&'static str],
    },
    /// Inserts a value for each of the first `column_count` columns.
    Insert {
        table: &'static str,
        column_count: usize,
    },
    InsertColumns {
        table: &'static str,
        columns: &'static [&'static str],
    },
    /// Inserts into a table of two columns, or replaces the value of an existing key.
    Upsert {
        table: &'static str,
        key_column: &'static str,
        value_column: &'static str,
    },
    Update {
        table: &'static str,
        key_column: &'static str,
        columns: &'static [&'static str],
    },
    Delete {
        table: &'static str,
        key_columns: &'static [&'static str],
    },
}

pub struct SelectSource {
    pub table: &'static str,
    pub columns: &'static [&'static str],
}

/// Where a rendered statement reads its parameters.
#[derive(Clone, Copy)]
pub enum RowSource<'a> {
    /// The placeholders `$1`, `$2`, etc.
    Placeholders,
    /// The numbered columns of a relation. The caller must join a `Select` to that relation.
    Relation {
        from_item: &'a str,
        column_prefix: &'a str,
    },
}

impl RowSource<'_> {
    fn render_parameter(self, number: usize) -> String {
        match self {
            Self::Placeholders => format!("${number}"),
            Self::Relation { column_prefix, .. } => format!("{column_prefix}{number}"),
        }
    }

    fn render_values(self, column_count: usize) -> String {
        let parameters = (1..=column_count).map(|number| self.render_parameter(number));
        let list = join_items(parameters, ", ");
        match self {
            Self::Placeholders => format!("VALUES ({list})"),
            Self::Relation { from_item, .. } => format!("SELECT {list} FROM {from_item}"),
        }
    }

    fn render_join(self, keyword: &str) -> String {
        match self {
            Self::Placeholders => String::new(),
            Self::Relation { from_item, .. } => format!(" {keyword} {from_item}"),
        }
    }

    fn render_key_condition(self, key_columns: &[&str]) -> String {
        let comparisons = (1..)
            .zip(key_columns)
            .map(|(number, column)| format!("{column} = {}", self.render_parameter(number)));
        join_items(comparisons, " AND ")
    }

    /// Parameter 1 is the key, so the updates start at parameter 2.
    fn render_updates(self, columns: &[&str]) -> String {
        let assignments = (2..)
            .zip(columns)
            .map(|(number, column)| format!("{column} = {}", self.render_parameter(number)));
        join_items(assignments, ", ")
    }
}

impl StatementKind {
    pub fn render_sql(&self, row_source: RowSource) -> String {
        match *self {
            Self::Select {
                sources,
                key_columns,
            } => {
                let condition = row_source.render_key_condition(key_columns);
                let selects = sources.iter().map(|SelectSource { table, columns }| {
                    format!(
                        "SELECT {} FROM {table} WHERE {condition}",
                        columns.join(", ")
                    )
                });
                join_items(selects, " UNION ALL ")
            }
            Self::Insert {
                table,
                column_count,
            } => {
                format!(
                    "INSERT INTO {table} {}",
                    row_source.render_values(column_count)
                )
            }
            Self::InsertColumns { table, columns } => {
                let values = row_source.render_values(columns.len());
                format!("INSERT INTO {table} ({}) {values}", columns.join(", "))
            }
            Self::Upsert {
                table,
                key_column,
                value_column,
            } => {
                let values = row_source.render_values(2);
                format!(
                    "INSERT INTO {table} {values} ON CONFLICT ({key_column}) \
                     DO UPDATE SET {value_column} = excluded.{value_column}"
                )
            }
            Self::Update {
                table,
                key_column,
                columns,
            } => {
                let assignments = row_source.render_updates(columns);
                let join = row_source.render_join("FROM");
                let condition = row_source.render_key_condition(&[key_column]);
                format!("UPDATE {table} SET {assignments}{join} WHERE {condition}")
            }
            Self::Delete { table, key_columns } => {
                let join = row_source.render_join("USING");
                let condition = row_source.render_key_condition(key_columns);
                format!("DELETE FROM {table}{join} WHERE {condition}")
            }
        }
    }
}

pub fn join_items(items: impl Iterator<Item = impl Display>, separator: &str) -> String {
    let items: Vec<_> = items.map(|item| item.to_string()).collect();
    items.join(separator)
}

/// A statement's parts with its single-row SQL, which is rendered once.
pub struct Statement {
    kind: StatementKind,
    sql: String,
}

impl Statement {
    pub fn new(kind: StatementKind) -> Self {
        let sql = kind.render_sql(RowSource::Placeholders);
        Self { kind, sql }
    }

    pub fn sql(&self) -> &str {
        &self.sql
    }
}

/// A statement with its parameter rows.
pub struct BatchStatement<'a> {
    sql: &'a str,
    /// `None` for literal SQL, which has exactly one row and no bulk form.
    kind: Option<&'a StatementKind>,
    rows: Vec<Vec<Value<'a>>>,
}

impl<'a> BatchStatement<'a> {
    /// PostgreSQL executes `rows` as one set, so no two of them may modify the same table row.
    pub fn new(statement: &'a Statement, rows: impl IntoIterator<Item = Vec<Value<'a>>>) -> Self {
        Self {
            sql: &statement.sql,
            kind: Some(&statement.kind),
            rows: rows.into_iter().collect(),
        }
    }

    /// Literal SQL that is executed once.
    pub fn from_sql(sql: &'a str, parameters: Vec<Value<'a>>) -> Self {
        Self {
            sql,
            kind: None,
            rows: vec![parameters],
        }
    }

    /// The single-row form.
    pub fn sql(&self) -> &'a str {
        self.sql
    }

    pub fn kind(&self) -> Option<&'a StatementKind> {
        self.kind
    }

    pub fn rows(&self) -> &[Vec<Value<'a>>] {
        &self.rows
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }
}

/// Declares a `static` [`Statement`] that is rendered on first use.
macro_rules! declare_statement {
    ($visibility:vis $name:ident = $kind:expr) => {
        $visibility static $name: std::sync::LazyLock<$crate::store::statement::Statement> =
            std::sync::LazyLock::new(|| $crate::store::statement::Statement::new($kind));
    };
}
pub(super) use declare_statement;
