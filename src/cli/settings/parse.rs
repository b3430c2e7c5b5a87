//! Parses the settings file. An error has the line number, the key and, for a common error, a correction.

use anyhow::anyhow;
use serde::de::DeserializeOwned;

/// The minimum Jaro-Winkler similarity of a known key that is suggested for an unknown one.
const MIN_SIMILARITY: f64 = 0.8;

/// Parts of the key paths of tables whose keys are user-defined names, which may contain dots.
const USER_KEYED_TABLES: [&str; 5] = [
    "queue_modes.",
    "groups.",
    "job_limits.queues.",
    ".queue_names.",
    ".labels.",
];

/// The details of serde's `unknown_field` error.
struct UnknownKey<'a> {
    key: &'a str,
    known_keys: Vec<&'a str>,
}

impl<'a> UnknownKey<'a> {
    /// serde exposes these details only as text. They improve the message, and never determine whether a file is valid.
    fn from_error(error: &'a toml::de::Error) -> Option<Self> {
        let details = error.message().strip_prefix("unknown field")?;
        let mut quoted_keys = details.split('`').skip(1).step_by(2);

        Some(Self {
            key: quoted_keys.next()?,
            known_keys: quoted_keys.collect(),
        })
    }

    fn find_most_similar_key(&self) -> Option<&'a str> {
        let compute_similarity = |known_key: &str| strsim::jaro_winkler(self.key, known_key);

        self.known_keys
            .iter()
            .copied()
            .filter(|known_key| compute_similarity(known_key) >= MIN_SIMILARITY)
            .max_by(|left, right| compute_similarity(left).total_cmp(&compute_similarity(right)))
    }
}

pub fn parse_toml<T: DeserializeOwned>(text: &str) -> anyhow::Result<T> {
    let document =
        toml::Deserializer::parse(text).map_err(|error| build_error::<T>(text, "", &error))?;

    serde_path_to_error::deserialize(document)
        .map_err(|error| build_error::<T>(text, &error.path().to_string(), error.inner()))
}

fn build_error<T: DeserializeOwned>(
    text: &str,
    key_path: &str,
    error: &toml::de::Error,
) -> anyhow::Error {
    let error_offset = error.span().unwrap_or_default().start;
    let preceding_text = text.get(..error_offset).unwrap_or_default();
    let line_index = preceding_text.matches('\n').count();
    let line = text.lines().nth(line_index).unwrap_or_default();

    let mut message =
        describe_unknown_key::<T>(key_path, error).unwrap_or_else(|| error.message().to_owned());
    if has_unquoted_dotted_name(key_path, line) {
        message += "; a name with a dot needs quotes, as in \"root.etl\"";
    } else if key_path == "clusters" {
        message += "; start each cluster with [[clusters]]";
    } else if key_path == "policy_byte_form" {
        message = "expected \"3.4\" or \"3.5\", with the quotes".into();
    }

    let line_number = line_index + 1;
    if key_path.is_empty() || key_path == "." {
        anyhow!("line {line_number}: {message}")
    } else {
        anyhow!("line {line_number}: {key_path}: {message}")
    }
}

/// Returns a message with a correction, if `error` is about a misplaced or misspelled key.
fn describe_unknown_key<T: DeserializeOwned>(
    key_path: &str,
    error: &toml::de::Error,
) -> Option<String> {
    let unknown_key = UnknownKey::from_error(error)?;
    let key = unknown_key.key;

    let is_inside_table = key_path.contains('.');
    if is_inside_table && is_top_level_key::<T>(key) {
        return Some(format!(
            "`{key}` belongs at the top of the file, above the first [table]"
        ));
    }

    let suggestion = unknown_key.find_most_similar_key()?;
    Some(format!("unknown key `{key}`; did you mean `{suggestion}`?"))
}

fn is_top_level_key<T: DeserializeOwned>(key: &str) -> bool {
    match toml::from_str::<T>(&format!("{key:?} = 0")) {
        Ok(_) => true,
        Err(error) => UnknownKey::from_error(&error).is_none(),
    }
}

/// Returns whether `line` has a name such as `root.etl` without quotes, which TOML parses as nested tables.
fn has_unquoted_dotted_name(key_path: &str, line: &str) -> bool {
    let is_user_keyed = USER_KEYED_TABLES
        .iter()
        .any(|table| key_path.contains(table));
    let key_text = line.split('=').next().unwrap_or_default();

    is_user_keyed && key_text.contains('.') && !key_text.contains(['"', '\''])
}
