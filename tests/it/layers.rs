//! Each top-level module depends only on those below it, and the pure modules have no side effects.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// From the top down.
const IMPURE_LAYERS: [&str; 6] = ["cli", "api", "gateway", "clusters", "store", "clock"];
const PURE_LAYERS: [&str; 11] = [
    "scheduler",
    "job",
    "queues",
    "federation",
    "hadoop",
    "resources",
    "queue_path",
    "tls",
    "text",
    "error",
    "pb",
];
/// The only files of the pure layers that may read files.
const FILE_READERS: [&str; 2] = ["queues/input/disk.rs", "tls.rs"];

const CLOCKS_AND_RANDOMNESS: [&str; 6] = [
    "tokio::",
    "SystemTime",
    "UNIX_EPOCH",
    "Instant::",
    "rand::rng(",
    "make_rng(",
];
const FILE_ACCESS: [&str; 3] = ["fs::", "File::open", "env::var"];

struct SourceFile {
    path: PathBuf,
    /// On one line, without comments and without the file's own `#[cfg(test)] mod tests`.
    code: String,
}

fn read_module(name: &str) -> Vec<SourceFile> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(name);
    let mut files = Vec::new();
    if path.is_dir() {
        collect_files(&path, &mut files);
    } else {
        files.push(read_file(&path.with_extension("rs")));
    }
    files
}

fn collect_files(directory: &Path, files: &mut Vec<SourceFile>) {
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.file_stem().is_some_and(|stem| stem == "tests") {
            continue;
        }
        if path.is_dir() {
            collect_files(&path, files);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(read_file(&path));
        }
    }
}

fn read_file(path: &Path) -> SourceFile {
    let text = fs::read_to_string(path).unwrap();
    let production_text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = production_text
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"))
        .collect();
    SourceFile {
        path: path.to_owned(),
        code,
    }
}

/// The first path segment after each `crate::`, and after `crate::{` that of each list item.
fn list_used_modules(code: &str) -> Vec<String> {
    let mut modules = Vec::new();
    for path_text in code.split("crate::").skip(1) {
        let mut items = vec![String::new()];
        let mut depth = 0;

        for character in path_text.chars() {
            match character {
                '{' => depth += 1,
                '}' if depth > 1 => depth -= 1,
                '}' => break,
                ',' if depth == 1 => items.push(String::new()),
                _ if depth == 0 && !character.is_alphanumeric() && character != '_' => break,
                ' ' => {}
                _ => items.last_mut().unwrap().push(character),
            }
        }
        modules.extend(
            items
                .iter()
                .map(|item| item.split(':').next().unwrap().to_owned()),
        );
    }
    modules
}

#[test]
fn used_modules_are_found_in_paths_and_lists() {
    let modules = list_used_modules("use crate::{a::{b, c}, d}; crate::e_f::g()");
    assert_eq!(modules, ["a", "d", "e_f"]);
}

#[test]
fn modules_depend_only_on_lower_layers() {
    let layers = [&IMPURE_LAYERS[..], &PURE_LAYERS[..]].concat();

    for (index, module) in layers.iter().enumerate() {
        for file in read_module(module) {
            let used_modules = list_used_modules(&file.code);
            let higher_module = used_modules
                .iter()
                .find(|name| layers[..index].contains(&name.as_str()));
            assert_eq!(higher_module, None, "{}", file.path.display());
        }
    }
}

#[test]
fn pure_modules_use_no_clock_randomness_or_files() {
    for file in PURE_LAYERS.into_iter().flat_map(read_module) {
        let mut forbidden = CLOCKS_AND_RANDOMNESS.to_vec();
        if !FILE_READERS
            .iter()
            .any(|reader| file.path.ends_with(reader))
        {
            forbidden.extend(FILE_ACCESS);
        }

        let found = forbidden
            .into_iter()
            .find(|pattern| file.code.contains(pattern));
        assert_eq!(found, None, "{}", file.path.display());
    }
}
