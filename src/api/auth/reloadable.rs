//! A value that is loaded from files, and reloaded when their content changes.
//!
//! If a reload fails, the last valid value remains in effect.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Context;
use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;

struct FileSnapshot {
    path: PathBuf,
    /// `None` if the file could not be read.
    content: Option<Vec<u8>>,
}

/// Reads the source files of a value, and records their content to detect changes.
#[derive(Default)]
pub struct FileTracker {
    snapshots: Vec<FileSnapshot>,
}

impl FileTracker {
    pub fn read_file(&mut self, path: &Path) -> anyhow::Result<Vec<u8>> {
        let result = fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        self.snapshots.push(FileSnapshot {
            path: path.into(),
            content: result.as_ref().ok().cloned(),
        });
        result
    }

    /// Compares content, because some methods of replacing a secret change neither mtime nor inode.
    fn has_changes(&self) -> bool {
        self.snapshots
            .iter()
            .any(|snapshot| fs::read(&snapshot.path).ok() != snapshot.content)
    }
}

type Loader<T> = dyn Fn(&mut FileTracker) -> anyhow::Result<T> + Send + Sync;

pub struct Reloadable<T> {
    /// The settings key that errors and log lines name.
    setting_name: &'static str,
    loader: Box<Loader<T>>,
    files: Mutex<FileTracker>,
    value: ArcSwap<T>,
}

impl<T> Reloadable<T> {
    /// Loads the initial value. `loader` must read every file through its argument.
    pub fn new(
        setting_name: &'static str,
        loader: impl Fn(&mut FileTracker) -> anyhow::Result<T> + Send + Sync + 'static,
    ) -> anyhow::Result<Self> {
        let mut files = FileTracker::default();
        let value = loader(&mut files).context(setting_name)?;

        Ok(Self {
            setting_name,
            loader: Box::new(loader),
            files: Mutex::new(files),
            value: ArcSwap::from_pointee(value),
        })
    }

    pub fn get(&self) -> Guard<Arc<T>> {
        self.value.load()
    }

    /// Performs blocking I/O.
    pub fn reload_if_changed(&self) {
        let mut files = self.files.lock();
        if !files.has_changes() {
            return;
        }

        *files = FileTracker::default();
        match (self.loader)(&mut files) {
            Ok(value) => {
                self.value.store(Arc::new(value));
                tracing::info!(target: "audit", setting = self.setting_name, "reloaded");
            }
            Err(error) => tracing::error!(
                setting = self.setting_name,
                cause = format!("{error:#}"),
                "not reloaded: the last valid files remain in effect"
            ),
        }
    }
}
