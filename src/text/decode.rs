//! Converts the bytes of a file or a request to text. Entry point: [`decode_text`].

use std::borrow::Cow;

use encoding_rs::Encoding;

use super::line_counter::LineCounter;

/// Decodes `bytes` in `encoding`. A byte order mark overrides `encoding` and is removed.
///
/// `encoding` is `UTF_8`, or for an XML document [`super::xml::read_declared_encoding`].
pub fn decode_text<'a>(bytes: &'a [u8], encoding: &'static Encoding) -> DecodedText<'a> {
    let (text, _, has_errors) = encoding.decode(bytes);
    DecodedText { text, has_errors }
}

/// Decoded text, in which U+FFFD replaces each malformed byte sequence.
///
/// The caller decides whether a decoding error is fatal: one in a comment usually is not. Once the
/// input has an error, a correctly encoded U+FFFD in it counts as an error too.
#[derive(Debug)]
#[must_use]
pub struct DecodedText<'a> {
    text: Cow<'a, str>,
    has_errors: bool,
}

impl DecodedText<'_> {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Returns the numbers of the lines that failed to decode, ascending and counted from 1.
    pub fn find_malformed_lines(&self) -> Vec<i32> {
        let mut malformed_lines = Vec::new();
        if !self.has_errors {
            return malformed_lines;
        }

        let mut line_counter = LineCounter::new(&self.text);
        for (offset, _) in self.text.match_indices(char::REPLACEMENT_CHARACTER) {
            let line = line_counter.get_line_at(offset);
            if malformed_lines.last() != Some(&line) {
                malformed_lines.push(line);
            }
        }
        malformed_lines
    }

    /// Whether `fragment`, a line or a value that was parsed from this text, failed to decode.
    pub fn has_error_in(&self, fragment: &str) -> bool {
        self.has_errors && fragment.contains(char::REPLACEMENT_CHARACTER)
    }
}

#[cfg(test)]
mod tests {
    use encoding_rs::{UTF_8, WINDOWS_1252};

    use super::decode_text;

    #[test]
    fn byte_order_mark_overrides_encoding_and_is_removed() {
        let text = "\u{feff}café";
        let little_endian = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big_endian = text.encode_utf16().flat_map(u16::to_be_bytes).collect();

        for bytes in [text.as_bytes().to_vec(), little_endian, big_endian] {
            let decoded = decode_text(&bytes, WINDOWS_1252);
            assert_eq!(decoded.as_str(), "café");
            assert!(decoded.find_malformed_lines().is_empty());
        }
    }

    #[test]
    fn each_malformed_line_is_reported_once() {
        let decoded = decode_text(b"one\r\n\xe9t\xe9\rthree\nfour \xff", UTF_8);
        assert_eq!(decoded.find_malformed_lines(), [2, 4]);

        let (start, end) = decoded.as_str().split_at(3);
        assert!(!decoded.has_error_in(start));
        assert!(decoded.has_error_in(end));
    }

    #[test]
    fn correctly_encoded_replacement_character_is_not_an_error() {
        let decoded = decode_text("a\u{fffd}".as_bytes(), UTF_8);
        assert!(decoded.find_malformed_lines().is_empty());
        assert!(!decoded.has_error_in(decoded.as_str()));
    }
}
