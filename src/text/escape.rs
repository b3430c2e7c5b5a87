//! Escapes the characters of untrusted text that can control a terminal, or break or reorder a line.
//!
//! | Destination | Function | ESC becomes |
//! |---|---|---|
//! | A terminal or an error message | [`escape_control_chars`] | `\u{1b}` |
//! | A line of the text log | [`escape_all_controls`] | `\u001b` |
//! | Serialized JSON, in output or in the log | [`escape_non_c0_controls`] | (escaped by the JSON encoder) |

use std::borrow::Cow;

/// Escapes every control character in Rust's syntax, such as `\n` and `\u{1b}`.
pub fn escape_control_chars(text: &str) -> String {
    escape_matching(text, is_control, push_rust_escape).into_owned()
}

/// Escapes every control character as `\uXXXX`, the syntax of the JSON log.
pub fn escape_all_controls(text: &str) -> Cow<'_, str> {
    escape_matching(text, is_control, push_json_escape)
}

/// Escapes as `\uXXXX` the control characters that a JSON encoder does not escape. Valid JSON has
/// them only inside strings, so the value and the indentation of `json` do not change.
pub fn escape_non_c0_controls(json: &str) -> Cow<'_, str> {
    escape_matching(json, is_non_c0_control, push_json_escape)
}

fn is_control(character: char) -> bool {
    character.is_ascii_control() || is_non_c0_control(character)
}

fn is_non_c0_control(character: char) -> bool {
    matches!(
        character,
        // DEL and the C1 controls.
        '\u{7f}'..='\u{9f}'
        // The line and paragraph separators.
        | '\u{2028}' | '\u{2029}'
        // The bidirectional marks.
        | '\u{61c}' | '\u{200e}' | '\u{200f}'
        // The bidirectional embeddings, overrides and isolates.
        | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
    )
}

fn push_rust_escape(output: &mut String, character: char) {
    output.extend(character.escape_default());
}

fn push_json_escape(output: &mut String, character: char) {
    output.push_str(&format!("\\u{:04x}", u32::from(character)));
}

fn escape_matching(
    text: &str,
    needs_escape: impl Fn(char) -> bool,
    push_escape: impl Fn(&mut String, char),
) -> Cow<'_, str> {
    if !text.contains(&needs_escape) {
        return Cow::Borrowed(text);
    }

    let mut output = String::with_capacity(text.len());
    for character in text.chars() {
        if needs_escape(character) {
            push_escape(&mut output, character);
        } else {
            output.push(character);
        }
    }
    Cow::Owned(output)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bidirectional_marks_are_escaped_for_every_destination() {
        let text = "a\u{61c}b\u{200e}c\u{200f}";

        assert_eq!(escape_control_chars(text), r"a\u{61c}b\u{200e}c\u{200f}");
        assert_eq!(escape_all_controls(text), r"a\u061cb\u200ec\u200f");
        assert_eq!(escape_non_c0_controls(text), r"a\u061cb\u200ec\u200f");
    }

    #[test]
    fn newline_is_preserved_only_in_json() {
        let text = "é\n\u{9b}";

        assert_eq!(escape_control_chars(text), r"é\n\u{9b}");
        assert_eq!(escape_all_controls(text), r"é\u000a\u009b");
        assert_eq!(escape_non_c0_controls(text), "é\n\\u009b");
    }
}
