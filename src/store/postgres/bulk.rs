//! The bulk form of a statement, which receives all its rows in one request, as one array for each parameter.

use tokio_postgres::types::Type;

use crate::store::statement::{RowSource, StatementKind, join_items};

/// `parameter_types` are those of the single-row form. The result of a `Select` gains a first column: the index of the
/// parameter row that matched.
pub fn render_bulk_sql(kind: &StatementKind, parameter_types: &[Type]) -> String {
    let arrays = (1..)
        .zip(parameter_types)
        .map(|(number, element_type)| format!("${number}::{element_type}[]"));
    let columns = (1..=parameter_types.len()).map(|number| format!("p{number}"));
    let from_item = format!(
        "unnest({}) WITH ORDINALITY AS batch ({}, ordinal)",
        join_items(arrays, ", "),
        join_items(columns, ", ")
    );

    let sql = kind.render_sql(RowSource::Relation {
        from_item: &from_item,
        column_prefix: "batch.p",
    });
    match kind {
        StatementKind::Select { .. } => {
            format!(
                "SELECT ordinal - 1, found.* FROM {from_item}, LATERAL ({sql}) AS found ORDER BY ordinal"
            )
        }
        _ => sql,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::statement::SelectSource;

    const FROM_ITEM: &str =
        "unnest($1::int8[], $2::text[]) WITH ORDINALITY AS batch (p1, p2, ordinal)";

    #[track_caller]
    fn assert_forms(kind: &StatementKind, expected_single_row: &str, expected_bulk: &str) {
        assert_eq!(
            kind.render_sql(RowSource::Placeholders),
            expected_single_row
        );
        assert_eq!(
            render_bulk_sql(kind, &[Type::INT8, Type::TEXT]),
            expected_bulk
        );
    }

    #[test]
    fn select_is_joined_laterally_and_returns_the_row_index() {
        assert_forms(
            &StatementKind::Select {
                sources: &[SelectSource {
                    table: "t",
                    columns: &["c"],
                }],
                key_columns: &["a", "b"],
            },
            "SELECT c FROM t WHERE a = $1 AND b = $2",
            &format!(
                "SELECT ordinal - 1, found.* FROM {FROM_ITEM}, \
                 LATERAL (SELECT c FROM t WHERE a = batch.p1 AND b = batch.p2) AS found ORDER BY ordinal"
            ),
        );
    }

    #[test]
    fn upsert_selects_from_the_arrays() {
        let on_conflict = "ON CONFLICT (a) DO UPDATE SET b = excluded.b";
        assert_forms(
            &StatementKind::Upsert {
                table: "t",
                key_column: "a",
                value_column: "b",
            },
            &format!("INSERT INTO t VALUES ($1, $2) {on_conflict}"),
            &format!("INSERT INTO t SELECT batch.p1, batch.p2 FROM {FROM_ITEM} {on_conflict}"),
        );
    }

    #[test]
    fn update_and_delete_are_joined_to_the_arrays() {
        assert_forms(
            &StatementKind::Update {
                table: "t",
                key_column: "a",
                columns: &["b"],
            },
            "UPDATE t SET b = $2 WHERE a = $1",
            &format!("UPDATE t SET b = batch.p2 FROM {FROM_ITEM} WHERE a = batch.p1"),
        );
        assert_forms(
            &StatementKind::Delete {
                table: "t",
                key_columns: &["a", "b"],
            },
            "DELETE FROM t WHERE a = $1 AND b = $2",
            &format!("DELETE FROM t USING {FROM_ITEM} WHERE a = batch.p1 AND b = batch.p2"),
        );
    }
}
