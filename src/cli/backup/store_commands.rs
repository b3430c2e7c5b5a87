//! `schedgate backup` and `schedgate restore`, which open the store directly and call no gateway.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::{
    cli::{
        output::{self, OutputFormat},
        settings::{StoreFlags, open_store},
    },
    clock::get_unix_time_ms,
    pb,
    store::{Backup, BackupSummary, Database, Sqlite, Store},
};

#[derive(clap::Args)]
pub struct Args {
    /// The backup file
    file: PathBuf,
    #[command(flatten)]
    store: StoreFlags,
}

pub fn back_up_store(args: Args, format: OutputFormat) -> anyhow::Result<()> {
    let path = args.file.as_path();
    let store = open_store(&args.store.load_settings()?, Sqlite::open_without_lock)?;
    check_replaceable(path)?;

    // A temporary file is readable only by its owner, which is required because jobs' environments contain secrets.
    let mut temporary_file = tempfile::Builder::new()
        .prefix(".backup-")
        .tempfile_in(get_parent_directory(path))
        .with_context(|| format_write_error(path))?;
    let summary = write_backup(&*store.database, &mut temporary_file)
        .with_context(|| format!("cannot back up {}", store.location))?;
    persist_durably(temporary_file, path).with_context(|| format_write_error(path))?;

    let job_count = output::format_count(summary.job_count, "job");
    let message = format!(
        "backed up {job_count} from {} to {}",
        store.location,
        path.display()
    );
    Ok(print_summary(&summary, &message, format)?)
}

pub fn restore_store(args: Args, format: OutputFormat) -> anyhow::Result<()> {
    let path = args.file.as_path();
    let settings = args.store.load_settings()?;

    // The whole file is verified first, so that a corrupt backup never creates or modifies a store.
    let open_backup = || Backup::open(File::open(path)?);
    open_backup()
        .and_then(Backup::verify)
        .with_context(|| format!("cannot restore {}", path.display()))?;

    let store = open_store(&settings, Sqlite::open_with_lock)?;
    let summary = Store::restore_backup(&*store.database, open_backup()?, get_unix_time_ms())
        .with_context(|| format!("nothing was restored to {}", store.location))?;

    if summary.held_job_count > 0 {
        let held_count = output::format_count(summary.held_job_count, "job");
        output::print_note(&format!(
            "{held_count} may have run since the backup, and will be held: see `schedgate confirm-not-run --help`"
        ));
    }

    let job_count = output::format_count(summary.job_count, "job");
    let backup_time = output::format_time(pb::to_timestamp(summary.create_time_ms));
    let message = format!(
        "restored {job_count}, as of {backup_time}, to {}",
        store.location
    );
    Ok(print_summary(&summary, &message, format)?)
}

fn write_backup(
    database: &dyn Database,
    output_file: &mut NamedTempFile,
) -> anyhow::Result<BackupSummary> {
    let mut reader = Store::open_reader(database)?;
    reader.write_backup(output_file, get_unix_time_ms())
}

/// Fails if `path` exists and is neither an empty file nor a backup.
fn check_replaceable(path: &Path) -> anyhow::Result<()> {
    let Ok(metadata) = path.metadata() else {
        return Ok(());
    };

    ensure!(
        metadata.is_file() && (metadata.len() == 0 || is_backup_file(path)?),
        "{} exists and is not a backup, so it is not replaced",
        path.display()
    );
    Ok(())
}

fn is_backup_file(path: &Path) -> anyhow::Result<bool> {
    let file = File::open(path).with_context(|| format_write_error(path))?;
    Ok(Backup::open(file).is_ok())
}

/// Renames `temporary_file` to `path`, so that a crash leaves either the old file or the complete new one.
fn persist_durably(temporary_file: NamedTempFile, path: &Path) -> io::Result<()> {
    temporary_file.as_file().sync_all()?;
    temporary_file.persist(path)?;
    File::open(get_parent_directory(path))?.sync_all()
}

fn get_parent_directory(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    }
}

fn format_write_error(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Prints `summary` in JSON, and otherwise `message`.
fn print_summary(summary: &BackupSummary, message: &str, format: OutputFormat) -> io::Result<()> {
    match format {
        OutputFormat::Table => output::print_line(output::escape_control_chars(message)),
        OutputFormat::Json => {
            let time = pb::to_timestamp(summary.create_time_ms).unwrap_or_default();
            output::print_line(json!({
                "time": time.to_string(),
                "jobs": summary.job_count,
                "held": summary.held_job_count,
            }))
        }
    }
}
