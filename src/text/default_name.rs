//! Derives a job's default name from its command.
//!
//! A name is public and a command is private, so the result is a plain file name or [`FALLBACK_NAME`]. Shell syntax is
//! not parsed: a token with a quote, an escape or any other character that is not listed here yields the fallback.

use std::ffi::OsStr;

/// The name of a job whose program cannot be identified with certainty.
pub const FALLBACK_NAME: &str = "job";

// The characters that are accepted in addition to letters and digits. None can continue a token past whitespace.
const FILE_NAME_PUNCTUATION: &str = "._+-";
const PATH_PUNCTUATION: &str = "._+-/:@%$~";
const VALUE_PUNCTUATION: &str = "._+-/:@%$~,=";

/// Returns the base name of the program in `command`, which is a list of arguments or a single shell command line.
pub fn derive_default_name(command: &[impl AsRef<OsStr>]) -> String {
    let arguments: Vec<_> = command
        .iter()
        .map(|argument| argument.as_ref().to_string_lossy())
        .collect();
    let tokens: Vec<&str> = match arguments.as_slice() {
        [command_line] => command_line.split([' ', '\t', '\n']).collect(),
        _ => arguments.iter().map(AsRef::as_ref).collect(),
    };

    for token in tokens {
        let precedes_program =
            matches!(token, "" | "env" | "/usr/bin/env" | "/bin/env") || is_plain_assignment(token);
        if !precedes_program {
            return derive_name_from_path(token);
        }
    }
    FALLBACK_NAME.to_owned()
}

/// Returns the base name of a path or a URL, without the URL's query, fragment and parameters.
pub fn derive_name_from_path(location: &str) -> String {
    // A query may contain `/`, so it is removed first.
    let path = location
        .split_once(['?', '#', ';'])
        .map_or(location, |(path, _)| path);
    let file_name = path
        .rsplit_once('/')
        .map_or(path, |(_, file_name)| file_name);

    let is_plain_path = !path.starts_with('-') && is_plain(path, PATH_PUNCTUATION);
    if is_plain_path && !file_name.is_empty() && is_plain(file_name, FILE_NAME_PUNCTUATION) {
        file_name.to_owned()
    } else {
        FALLBACK_NAME.to_owned()
    }
}

/// Whether `token` is a variable assignment that certainly ends with the token.
fn is_plain_assignment(token: &str) -> bool {
    let Some((variable, value)) = token.split_once('=') else {
        return false;
    };
    !variable.is_empty() && is_plain(variable, "_") && is_plain(value, VALUE_PUNCTUATION)
}

/// Whether `text` has only letters, digits and characters of `punctuation`.
fn is_plain(text: &str, punctuation: &str) -> bool {
    text.chars()
        .all(|character| character.is_alphanumeric() || punctuation.contains(character))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn command_line_yields_only_its_program() {
        for (command_line, expected) in [
            ("/usr/bin/python3 load.py --password=a/secret", "python3"),
            ("load\tsecret\nsecret", "load"),
            ("A=secret  B=a/secret,$C ./load", "load"),
            ("/usr/bin/env A=secret $HOME/load", "load"),
            ("load;secret", "load"),
            ("env -u secret load", "job"),
            ("'load --key /secret'", "job"),
            ("'/my dir/load' secret", "job"),
            ("/my\\ dir/load secret", "job"),
            ("(A=secret load secret)", "job"),
            ("load</keys/secret", "job"),
            ("A='top secret' load", "job"),
            ("A=top\\ secret load", "job"),
            ("A=$'it\\'s secret x\\'' load", "job"),
            ("A=top\u{a0}secret load", "job"),
            ("A=$(cat secret) load", "job"),
            ("A=`cat secret` load", "job"),
            ("A=${B:-top secret} load", "job"),
            ("A=1;echo secret", "job"),
            ("A+=a/secret load", "job"),
            ("A=a/secret", "job"),
            ("$(cat secret)", "job"),
            ("", "job"),
        ] {
            assert_eq!(
                derive_default_name(&[command_line]),
                expected,
                "{command_line:?}"
            );
        }
    }

    #[test]
    fn no_character_in_an_assignment_exposes_its_value() {
        for character in (0..=0x7f).map(char::from) {
            if matches!(character, ' ' | '\t' | '\n') {
                continue;
            }
            let command_line = format!("A=x{character}secret/secret{character}x load");
            let name = derive_default_name(&[&command_line]);
            assert!(
                matches!(name.as_str(), "load" | "job"),
                "{command_line:?} yields {name}"
            );
        }
    }

    #[test]
    fn argument_list_yields_only_its_program() {
        let cases: [(&[&str], &str); 10] = [
            (&["./bin/größe.sh", "secret"], "größe.sh"),
            (&["A=secret", "load", "secret"], "load"),
            (&["env", "A=secret", "load"], "load"),
            (&["bash", "-c", "load secret"], "bash"),
            (&["load --key a/secret", "secret"], "job"),
            (&["load /secret/env", "secret"], "job"),
            (&["/my dir/load", "secret"], "job"),
            (&["A=1 load", "secret"], "job"),
            (&["/data/day=1/load", "secret"], "job"),
            (&[], "job"),
        ];
        for (arguments, expected) in cases {
            assert_eq!(derive_default_name(arguments), expected, "{arguments:?}");
        }
    }

    #[test]
    fn url_yields_only_its_file_name() {
        for (url, expected) in [
            ("hdfs://namenode:8020/apps/etl-1.0.jar", "etl-1.0.jar"),
            ("https://blob.example/c/app.py?sv=2024&sig=secret", "app.py"),
            ("https://blob.example/c/app.py?sig=a/secret", "app.py"),
            ("https://blob.example/c/app.py#a/secret", "app.py"),
            ("https://blob.example/c/app.py;session=a/secret", "app.py"),
            ("s3a://key:secret@bucket/app.jar", "app.jar"),
            ("https://user:secret@blob.example", "job"),
            ("https://blob.example/?secret", "job"),
            ("app.py --key a/secret", "job"),
        ] {
            assert_eq!(derive_name_from_path(url), expected, "{url:?}");
        }
    }
}
