//! Escapes control characters in the log, so that a logged value cannot add a line or control a terminal.

use std::{fmt, io};

use tracing_subscriber::{
    field::RecordFields,
    fmt::{
        FormatFields,
        format::{DefaultFields, Writer},
    },
};

use crate::text::{escape_all_controls, escape_non_c0_controls};

/// Formats the message and the fields of a text log line.
pub struct EscapedFields;

impl<'writer> FormatFields<'writer> for EscapedFields {
    fn format_fields<R: RecordFields>(
        &self,
        mut writer: Writer<'writer>,
        fields: R,
    ) -> fmt::Result {
        let mut text = String::new();
        DefaultFields::new().format_fields(Writer::new(&mut text), fields)?;
        writer.write_str(&escape_all_controls(&text))
    }
}

/// Writes JSON log lines. The subscriber passes each complete line to one `write` call.
pub struct EscapedJsonWriter<W>(pub W);

impl<W: io::Write> io::Write for EscapedJsonWriter<W> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(line);
        self.0.write_all(escape_non_c0_controls(&text).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, sync::Arc};

    use super::*;

    #[test]
    fn text_log_escapes_the_message_and_display_fields() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let subscriber = tracing_subscriber::fmt()
            .with_ansi(false)
            .fmt_fields(EscapedFields)
            .with_writer(Arc::new(file.reopen().unwrap()))
            .finish();

        tracing::subscriber::with_default(subscriber, || {
            tracing::warn!(error = %"a\nb\u{1b}\u{9b}", "c\u{202e}");
        });

        let log = fs::read_to_string(file.path()).unwrap();
        assert!(
            log.ends_with("c\\u202e error=a\\u000ab\\u001b\\u009b\n"),
            "{log:?}"
        );
    }
}
