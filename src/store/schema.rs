//! The tables, and the migrations that create them. A released migration is never edited: add a new one.

use rand::RngExt;

use super::{
    connection::{Connection, Dialect, Transaction, run_in_transaction},
    labels::index_job_names,
    packing_migration::migrate_to_packed_jobs,
    private_text_migration::migrate_private_text,
    query::Query,
    timeline_migration::{record_timeline, verify_format_1_timeline},
};
use crate::error::{Error, Result};

/// The format that this release writes. A store's format version is the number of migrations applied to it.
pub const LATEST_FORMAT: usize = 5;

/// The format that separates `diagnostics` from `message`, which requires more than SQL.
const PRIVATE_TEXT_FORMAT: usize = 2;
/// The format that adds the tables `outputs` and `count_offsets`, and indexes job names.
pub const OUTPUT_FORMAT: usize = 3;
/// The format that adds the tables of usage, and of the observations of external applications.
pub const USAGE_FORMAT: usize = 4;
/// The format that packs decisions and events into job records, and indexes request ids by their digests.
pub const PACKED_FORMAT: usize = 5;

/// Returns the SQL of each migration. A new store receives `secret` as its replicas' key.
fn render_migrations(dialect: &Dialect, secret: &str) -> [String; LATEST_FORMAT] {
    [
        render_migration_1(dialect, secret),
        render_migration_2(dialect),
        render_migration_3(dialect),
        render_migration_4(dialect),
        render_migration_5(dialect),
    ]
}

fn render_migration_1(dialect: &Dialect, secret: &str) -> String {
    let Dialect {
        integer_key: key,
        text,
        blob,
        clustered_option: clustered,
        ..
    } = dialect;
    format!("
CREATE TABLE leader (
    epoch BIGINT NOT NULL,
    beat BIGINT NOT NULL,
    address {text} NOT NULL,
    commits BIGINT NOT NULL,
    expired_through BIGINT NOT NULL,
    secret {text} NOT NULL
);
INSERT INTO leader VALUES (0, 0, '', 0, 0, '{secret}');

CREATE TABLE journal (number {key}, entry {blob} NOT NULL);

CREATE TABLE records (name {text} PRIMARY KEY, body {blob} NOT NULL);

CREATE TABLE policies (revision {key}, queue {text} NOT NULL, written_at BIGINT NOT NULL, record {blob} NOT NULL);
CREATE INDEX policies_by_queue ON policies (queue, revision);

CREATE TABLE jobs (
    id {key},
    queue {text} NOT NULL,
    state BIGINT NOT NULL,
    cluster {text},
    ended_at BIGINT,
    record {blob} NOT NULL,
    decision {blob},
    owner {text} NOT NULL,
    submitted_at BIGINT NOT NULL,
    observed BIGINT,
    request_id {text},
    fingerprint {blob},
    origin {blob} NOT NULL
);
CREATE UNIQUE INDEX jobs_by_request ON jobs (owner, request_id) WHERE request_id IS NOT NULL;
CREATE INDEX jobs_by_owner ON jobs (owner, id);
CREATE INDEX jobs_by_queue ON jobs (queue, id);
CREATE INDEX jobs_by_state ON jobs (state, id);
CREATE INDEX jobs_by_cluster ON jobs (cluster, id) WHERE cluster IS NOT NULL;
CREATE INDEX jobs_by_end ON jobs (ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX jobs_observed ON jobs (submitted_at) WHERE observed IS NOT NULL;

CREATE TABLE aliases (
    owner {text},
    request_id {text},
    job BIGINT NOT NULL,
    fingerprint {blob} NOT NULL,
    PRIMARY KEY (owner, request_id)
) {clustered};
CREATE INDEX aliases_by_job ON aliases (job);

CREATE TABLE labels (name {text}, value {text}, job BIGINT, PRIMARY KEY (name, value, job)) {clustered};

CREATE TABLE events (cursor {key}, job BIGINT NOT NULL, event {blob} NOT NULL);
CREATE INDEX events_by_job ON events (job, cursor);
")
}

fn render_migration_2(Dialect { text, .. }: &Dialect) -> String {
    format!(
        "
ALTER TABLE leader ADD COLUMN timeline {text} NOT NULL DEFAULT '';
ALTER TABLE leader ADD COLUMN inherited_commits BIGINT NOT NULL DEFAULT 0;
ALTER TABLE leader ADD COLUMN recovered_at BIGINT NOT NULL DEFAULT 0;
-- Fences a leader of format 1, which would go on writing private text to public fields.
UPDATE leader SET epoch = epoch + 1, address = '' WHERE epoch > 0;
-- Entries of format 1 hold such text. A follower that misses an entry loads the store again.
DELETE FROM journal;
"
    )
}

fn render_migration_3(
    Dialect {
        integer_key, blob, ..
    }: &Dialect,
) -> String {
    format!(
        "
CREATE TABLE outputs (
    job BIGINT,
    attempt BIGINT,
    truncated BIGINT NOT NULL,
    output {blob} NOT NULL,
    PRIMARY KEY (job, attempt)
);
CREATE TABLE count_offsets (state {integer_key}, job_count BIGINT NOT NULL);
-- The states from SUCCEEDED to LOST.
INSERT INTO count_offsets SELECT state, count(*) FROM jobs WHERE state >= 5 GROUP BY state;
-- Fences a leader of an earlier format, which would drop retry policies and index no names.
UPDATE leader SET epoch = epoch + 1, address = '' WHERE epoch > 0;
"
    )
}

fn render_migration_4(dialect: &Dialect) -> String {
    let Dialect {
        integer_key,
        text,
        blob,
        clustered_option: clustered,
        ..
    } = dialect;
    format!(
        "
CREATE TABLE usage_log (number {integer_key}, entries {blob} NOT NULL);
CREATE TABLE usage_totals (name {text} PRIMARY KEY, body {blob} NOT NULL) {clustered};
CREATE TABLE external_observations (name {text} PRIMARY KEY, body {blob} NOT NULL) {clustered};
-- Fences a leader of an earlier format, which would account no usage.
UPDATE leader SET epoch = epoch + 1, address = '' WHERE epoch > 0;
"
    )
}

fn render_migration_5(dialect: &Dialect) -> String {
    let Dialect {
        integer_key,
        blob,
        clustered_option: clustered,
        ..
    } = dialect;
    format!(
        "
DROP INDEX jobs_by_request;
DROP INDEX jobs_by_owner;
DROP INDEX jobs_by_queue;
DROP INDEX jobs_by_state;
DROP INDEX jobs_by_cluster;
ALTER TABLE jobs ADD COLUMN request_key {blob};

DROP INDEX aliases_by_job;
ALTER TABLE aliases RENAME TO former_aliases;
CREATE TABLE aliases (request_key {blob} PRIMARY KEY, job BIGINT NOT NULL, fingerprint {blob} NOT NULL) {clustered};

CREATE TABLE event_index (cursor {integer_key}, job BIGINT NOT NULL);
-- Fences a leader of an earlier format, which would write unpacked records.
UPDATE leader SET epoch = epoch + 1, address = '' WHERE epoch > 0;
"
    )
}

/// The part of migration 5 that follows the rewriting of the rows.
fn render_migration_5_completion(dialect: &Dialect) -> String {
    let id_suffix = dialect.id_index_suffix;
    format!(
        "
DROP TABLE former_aliases;
CREATE INDEX aliases_by_job ON aliases (job);

ALTER TABLE jobs DROP COLUMN decision;
CREATE UNIQUE INDEX jobs_by_request ON jobs (request_key) WHERE request_key IS NOT NULL;
CREATE INDEX jobs_by_owner ON jobs (owner{id_suffix});
CREATE INDEX jobs_by_queue ON jobs (queue{id_suffix});
CREATE INDEX jobs_by_state ON jobs (state{id_suffix});
CREATE INDEX jobs_by_cluster ON jobs (cluster{id_suffix}) WHERE cluster IS NOT NULL;
"
    )
}

pub fn migrate_to_latest(connection: &mut dyn Connection, dialect: &Dialect) -> Result<()> {
    // The common case avoids the exclusive lock, which a suspended replica could be holding.
    if get_format_version(connection) == Ok(LATEST_FORMAT) {
        return Ok(());
    }

    run_in_transaction(connection, Transaction::Exclusive, |connection| {
        migrate_to_format(connection, dialect, 1)?;
        let verified_timeline = match get_format_version(connection)? {
            1 => verify_format_1_timeline(connection)?,
            _ => None,
        };

        migrate_to_format(connection, dialect, LATEST_FORMAT)?;
        if let Some(timeline) = verified_timeline {
            record_timeline(connection, timeline)?;
        }
        Ok(())
    })
}

/// Applies the missing migrations up to `target_format`. The caller must have begun an exclusive transaction.
pub fn migrate_to_format(
    connection: &mut dyn Connection,
    dialect: &Dialect,
    target_format: usize,
) -> Result<()> {
    connection.execute_script("CREATE TABLE IF NOT EXISTS format (version BIGINT NOT NULL)")?;
    let current_format = get_format_version(connection)?;
    let secret = format!("{:032x}", rand::rng().random::<u128>());

    for (format, sql) in (1..=target_format).zip(render_migrations(dialect, &secret)) {
        if format <= current_format {
            continue;
        }

        connection.execute_script(&format!("{sql} INSERT INTO format VALUES ({format})"))?;
        match format {
            PRIVATE_TEXT_FORMAT => migrate_private_text(connection)?,
            OUTPUT_FORMAT => index_job_names(connection)?,
            PACKED_FORMAT => {
                migrate_to_packed_jobs(connection)?;
                connection.execute_script(&render_migration_5_completion(dialect))?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// Returns the store's format version. Fails if a newer release wrote the store.
pub fn get_format_version(connection: &mut dyn Connection) -> Result<usize> {
    let version = Query::new("SELECT max(version) FROM format", &[])
        .fetch_one(connection, |[version]| version.as_optional_int())?
        .unwrap_or(0) as usize;

    if version > LATEST_FORMAT {
        let message = format!(
            "a newer release wrote this store: its format is {version}, and this release reads up to {LATEST_FORMAT}"
        );
        return Err(Error::precondition("STORE_TOO_NEW", message));
    }
    Ok(version)
}

#[cfg(test)]
mod tests {
    use base64::{Engine, engine::general_purpose::STANDARD};
    use ring::digest::{SHA256, digest};

    use super::*;

    #[test]
    fn released_migration_is_unchanged() {
        let dialect = Dialect {
            integer_key: "KEY",
            text: "TEXT",
            blob: "BLOB",
            clustered_option: "CLUSTERED",
            id_index_suffix: "",
        };
        let sql = render_migration_1(&dialect, "SECRET");
        assert_eq!(
            STANDARD.encode(digest(&SHA256, sql.as_bytes())),
            "ClatWCrynNV+ik33OzF6j34z8+60ELOi0BDNJEywWUY="
        );
    }
}
