//! Reads configuration files from disk. No other file of `queues` accesses the file system or the environment.

use std::{
    env,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use encoding_rs::UTF_8;
use url::Url;

use super::{
    overrides::resolve_properties,
    parser::{build_size_limit_error, parse_file},
    snapshot,
    xml::IncludeOutcome,
};
use crate::{
    pb::{ConfigFile, Finding},
    queues::{
        diagnostics::{Diagnostics, build_file_error},
        limits::{MAX_FILE_BYTES, MAX_FILES},
        property::{CAPACITY_SCHEDULER_PREFIX, Property},
    },
    text::decode_text,
};

/// The files that the ResourceManager reads from its configuration directory. A later file overrides an earlier one.
const DIRECTORY_FILE_NAMES: [&str; 4] = [
    "core-site.xml",
    "yarn-site.xml",
    "resource-types.xml",
    "capacity-scheduler.xml",
];
const MAX_INCLUDE_DEPTH: usize = 16;

/// Reads configuration files and Hadoop configuration directories, for [`QueueConfig::load`].
///
/// The result loads identically on any machine: includes, variables and a mapping rule file are resolved here.
/// It has only the properties that affect queues, so the passwords in a site file are never stored.
///
/// [`QueueConfig::load`]: crate::queues::QueueConfig::load
pub fn read_config_paths(paths: &[PathBuf]) -> Result<Vec<ConfigFile>, Vec<Finding>> {
    let mut diagnostics = Diagnostics::default();
    let mut reader = FileReader::default();
    let mut properties = Vec::new();
    for path in paths {
        for file in list_files(path, &mut diagnostics) {
            if let Err(error) = reader.read_properties(&file, &mut properties) {
                diagnostics.push(*error);
            }
        }
    }
    diagnostics.ensure_no_errors()?;

    let is_effective = resolve_properties(
        &mut properties,
        &|name| env::var(name).ok(),
        &mut diagnostics,
    );
    if let Err(error) = reader.inline_mapping_rules(&mut properties, &is_effective) {
        diagnostics.push(*error);
    }
    diagnostics.ensure_no_errors()?;

    snapshot::build_snapshots(properties, &is_effective)
}

/// Returns `path` itself, or for a directory the Hadoop configuration files in it.
fn list_files(path: &Path, diagnostics: &mut Diagnostics) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.into()];
    }

    let files: Vec<_> = DIRECTORY_FILE_NAMES
        .iter()
        .map(|name| path.join(name))
        .filter(|file| file.symlink_metadata().is_ok())
        .collect();
    if files.is_empty() {
        // Parsing this file fails with an error that names the converter, `yarn fs2cs`.
        let allocation_file = path.join("fair-scheduler.xml");
        if allocation_file.exists() {
            return vec![allocation_file];
        }

        let message = format!(
            "the directory has none of {}",
            DIRECTORY_FILE_NAMES.join(", ")
        );
        diagnostics.push(*build_file_error(
            &path.to_string_lossy(),
            0,
            "UNREADABLE_FILE",
            message,
        ));
    }
    files
}

/// Reads files within the limits on file count, total size and include depth.
#[derive(Default)]
struct FileReader {
    file_count: usize,
    byte_count: usize,
    /// The canonical paths of the files being parsed; each is included by the previous one.
    include_stack: Vec<PathBuf>,
}

impl FileReader {
    fn read_bytes(&mut self, path: &Path) -> Result<Vec<u8>, Box<Finding>> {
        let name = path.to_string_lossy();
        let remaining_bytes = MAX_FILE_BYTES.saturating_sub(self.byte_count) as u64;
        let mut bytes = Vec::new();
        if let Err(error) =
            File::open(path).and_then(|file| file.take(remaining_bytes + 1).read_to_end(&mut bytes))
        {
            let message = format!("cannot read the file: {error}");
            return Err(build_file_error(&name, 0, "UNREADABLE_FILE", message));
        }

        self.file_count += 1;
        self.byte_count += bytes.len();
        if self.file_count > MAX_FILES || self.byte_count > MAX_FILE_BYTES {
            return Err(build_size_limit_error(&name));
        }
        Ok(bytes)
    }

    fn read_properties(
        &mut self,
        path: &Path,
        properties: &mut Vec<Property>,
    ) -> Result<(), Box<Finding>> {
        let bytes = self.read_bytes(path)?;
        let canonical_path = fs::canonicalize(path).unwrap_or_else(|_| path.into());

        self.include_stack.push(canonical_path);
        let result = parse_file(
            &path.to_string_lossy(),
            &bytes,
            &mut |href, line, properties| self.read_include(path, href, line, properties),
            properties,
        );
        self.include_stack.pop();
        result
    }

    fn read_include(
        &mut self,
        including_path: &Path,
        href: &str,
        line: i32,
        properties: &mut Vec<Property>,
    ) -> Result<IncludeOutcome, Box<Finding>> {
        let name = including_path.to_string_lossy();
        let Some(path) = resolve_href(including_path, href) else {
            return Err(build_file_error(
                &name,
                line,
                "INCLUDE_NOT_ALLOWED",
                "only local files can be included",
            ));
        };
        let Ok(canonical_path) = fs::canonicalize(&path) else {
            return Ok(IncludeOutcome::NotFound);
        };
        if self.include_stack.contains(&canonical_path)
            || self.include_stack.len() > MAX_INCLUDE_DEPTH
        {
            let message =
                format!("includes form a cycle, or are nested more than {MAX_INCLUDE_DEPTH} deep");
            return Err(build_file_error(&name, line, "INCLUDE_CYCLE", message));
        }

        self.read_properties(&path, properties)?;
        Ok(IncludeOutcome::Included)
    }

    /// Replaces a `mapping-rule-json-file` that is in use with a `mapping-rule-json` that has the file's content.
    fn inline_mapping_rules(
        &mut self,
        properties: &mut [Property],
        is_effective: &[bool],
    ) -> Result<(), Box<Finding>> {
        let find_index = |name: &str| {
            (0..properties.len()).find(|&index| {
                is_effective[index]
                    && properties[index]
                        .key
                        .strip_prefix(CAPACITY_SCHEDULER_PREFIX)
                        == Some(name)
            })
        };
        let is_json_format = find_index("mapping-rule-format")
            .is_some_and(|index| properties[index].value.trim() == "json");
        if !is_json_format || find_index("mapping-rule-json").is_some() {
            return Ok(());
        }
        let Some(index) = find_index("mapping-rule-json-file") else {
            return Ok(());
        };

        let property = &mut properties[index];
        let path = resolve_relative_path(Path::new(&*property.file), property.value.trim());
        let bytes = self.read_bytes(&path)?;
        let decoded = decode_text(&bytes, UTF_8);

        property.key = format!("{CAPACITY_SCHEDULER_PREFIX}mapping-rule-json");
        property.value = decoded.as_str().into();
        property.has_decoding_error = decoded.has_error_in(&property.value);
        Ok(())
    }
}

/// Returns the local path that `href` refers to, or `None` for a URL that is not a local file.
fn resolve_href(including_path: &Path, href: &str) -> Option<PathBuf> {
    match Url::parse(href) {
        Ok(url) if url.scheme() == "file" => url.to_file_path().ok(),
        Ok(_) => None,
        Err(_) => Some(resolve_relative_path(including_path, href)),
    }
}

/// Resolves `path` against the directory of `base_file`.
fn resolve_relative_path(base_file: &Path, path: &str) -> PathBuf {
    base_file.with_file_name("").join(path)
}
