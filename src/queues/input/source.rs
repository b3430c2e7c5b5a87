//! A decoded configuration file, from which the format parsers build properties and errors.

use std::sync::Arc;

use crate::{
    pb::Finding,
    queues::{diagnostics::build_file_error, property::Property},
    text::DecodedText,
};

const SUPPORTED_FORMATS: &str = "The supported formats are Hadoop's XML, Ambari's key=value text, Ambari's JSON (a \
    configuration or a blueprint), EMR's classification JSON and the response of /ws/v1/cluster/scheduler-conf";

pub struct SourceFile<'a> {
    name: Arc<str>,
    decoded: DecodedText<'a>,
}

impl<'a> SourceFile<'a> {
    pub fn new(name: &str, decoded: DecodedText<'a>) -> Self {
        Self {
            name: name.into(),
            decoded,
        }
    }

    pub fn text(&self) -> &str {
        self.decoded.as_str()
    }

    pub fn build_property(&self, line: i32, key: &str, value: String) -> Property {
        Property {
            file: self.name.clone(),
            line,
            key: key.trim().into(),
            has_decoding_error: self.decoded.has_error_in(key) || self.decoded.has_error_in(&value),
            value,
            is_final: false,
        }
    }

    pub fn build_error(&self, line: i32, reason: &str, message: String) -> Box<Finding> {
        build_file_error(&self.name, line, reason, message)
    }

    pub fn build_unknown_format_error(&self, line: i32, cause: &str) -> Box<Finding> {
        self.build_error(
            line,
            "UNKNOWN_FORM",
            format!("{cause}. {SUPPORTED_FORMATS}"),
        )
    }

    pub fn build_json_error(&self, line: usize, error: &serde_json::Error) -> Box<Finding> {
        self.build_error(
            line as i32,
            "MALFORMED_FILE",
            format!("the JSON is not well formed: {error}"),
        )
    }
}
