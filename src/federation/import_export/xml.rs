//! The format of `federation-weights.xml`.
//!
//! Parsing continues after an invalid value, and stops at the first structural error.

use super::collector::PolicyCollector;
use crate::{
    error::truncate_for_message,
    federation::weights::Weights,
    pb::PolicyWeights,
    text::{
        DecodedText, decode_text,
        xml::{self, Tag},
    },
};

const ROOT_ELEMENT: &str = "federationWeights";
const QUEUE_FIELDS: [&str; 4] = [
    "name",
    "routerPolicyWeights",
    "amrmPolicyWeights",
    "headroomAlpha",
];

pub fn parse_file(bytes: &[u8], collector: &mut PolicyCollector) {
    let decoded = decode_text(bytes, xml::read_declared_encoding(bytes));
    let mut parser = Parser {
        decoded: &decoded,
        reader: xml::Reader::new(decoded.as_str(), ROOT_ELEMENT),
        collector,
    };

    if let Err(error) = parser.parse_document() {
        collector.report_malformed(error.line, error.message);
    }
}

/// An error after which parsing cannot continue.
struct StructureError {
    line: i32,
    message: String,
}

type ParseResult<T = ()> = Result<T, StructureError>;

/// A recursive-descent parser. Each `parse_*` method starts after its element's start tag, and
/// consumes the end tag.
struct Parser<'a> {
    decoded: &'a DecodedText<'a>,
    reader: xml::Reader<'a>,
    collector: &'a mut PolicyCollector,
}

impl Parser<'_> {
    fn parse_document(&mut self) -> ParseResult {
        while self.open_child(&[ROOT_ELEMENT])?.is_some() {
            while self.open_child(&["weight"])?.is_some() {
                while self.open_child(&["queue"])?.is_some() {
                    self.parse_queue()?;
                }
            }
        }
        Ok(())
    }

    fn parse_queue(&mut self) -> ParseResult {
        let start_line = self.reader.line();
        let mut queue = String::new();
        let mut weights = PolicyWeights::default();

        let mut seen_fields = Vec::new();
        while let Some(field) = self.open_unique_child(&QUEUE_FIELDS, &mut seen_fields)? {
            match field {
                "name" => queue = self.parse_text()?,
                "routerPolicyWeights" => weights.router = self.parse_weight_list()?,
                "amrmPolicyWeights" => weights.amrm = self.parse_weight_list()?,
                _ => weights.headroom_alpha = self.parse_headroom_alpha()?,
            }
        }

        self.collector.add_policy(start_line, &queue, weights);
        Ok(())
    }

    fn parse_headroom_alpha(&mut self) -> ParseResult<f32> {
        let line = self.reader.line();
        let text = self.parse_text()?;
        Ok(self.collector.parse_headroom_alpha(line, &text))
    }

    fn parse_weight_list(&mut self) -> ParseResult<Weights> {
        let mut weights = Weights::new();
        while self.open_child(&["subClusterIdInfo"])?.is_some() {
            self.parse_weight_entry(&mut weights)?;
        }
        Ok(weights)
    }

    fn parse_weight_entry(&mut self, weights: &mut Weights) -> ParseResult {
        let mut line = self.reader.line();
        let mut cluster_id = String::new();
        let mut weight_text = None;

        let mut seen_fields = Vec::new();
        while let Some(field) = self.open_unique_child(&["id", "weight"], &mut seen_fields)? {
            if field == "id" {
                cluster_id = self.parse_text()?;
            } else {
                line = self.reader.line();
                weight_text = Some(self.parse_text()?);
            }
        }

        if let Some(weight_text) = weight_text {
            self.collector
                .insert_weight(line, weights, &cluster_id, &weight_text);
        } else {
            let message = format!("{:?} has no <weight>", truncate_for_message(&cluster_id));
            self.collector.report_malformed(line, message);
        }
        Ok(())
    }

    /// Parses an element that must contain only text.
    fn parse_text(&mut self) -> ParseResult<String> {
        match self.read_next_tag()? {
            None => Ok(self.reader.text().into()),
            Some(name) => Err(self.build_error(format!(
                "expected text, but found <{}>",
                truncate_for_message(&name)
            ))),
        }
    }

    /// Like [`Self::open_child`], but fails if the child is in `seen_names`, and adds it otherwise.
    fn open_unique_child(
        &mut self,
        allowed_names: &[&'static str],
        seen_names: &mut Vec<&'static str>,
    ) -> ParseResult<Option<&'static str>> {
        let Some(name) = self.open_child(allowed_names)? else {
            return Ok(None);
        };
        if seen_names.contains(&name) {
            return Err(self.build_error(format!("<{name}> is specified twice")));
        }

        seen_names.push(name);
        Ok(Some(name))
    }

    /// Opens the next child of the current element and returns its name, which must be one of
    /// `allowed_names`. Returns `None` at the end of the current element.
    fn open_child(&mut self, allowed_names: &[&'static str]) -> ParseResult<Option<&'static str>> {
        let child_name = self.read_next_tag()?;
        let build_mismatch_error = |actual: String| {
            let expected = allowed_names.join("> or <");
            self.build_error(format!("expected <{expected}>, but found {actual}"))
        };

        let preceding_text = self.reader.text().trim();
        if !preceding_text.is_empty() {
            return Err(build_mismatch_error(format!(
                "the text {:?}",
                truncate_for_message(preceding_text)
            )));
        }
        let Some(child_name) = child_name else {
            return Ok(None);
        };

        match allowed_names.iter().find(|name| **name == child_name) {
            Some(name) => Ok(Some(name)),
            None => Err(build_mismatch_error(format!(
                "<{}>",
                truncate_for_message(&child_name)
            ))),
        }
    }

    /// Reads the next tag, and returns its name if it is a start tag.
    fn read_next_tag(&mut self) -> ParseResult<Option<String>> {
        let tag = self
            .reader
            .next_tag()
            .map_err(|error| self.build_error(error.to_string()))?;
        if self.decoded.has_error_in(self.reader.text()) {
            let message = "the text is not valid in the file's encoding: save the file as UTF-8";
            return Err(self.build_error(message.into()));
        }

        match tag {
            Some(tag @ Tag::Open(_)) => Ok(Some(tag.get_local_name().into())),
            Some(Tag::Close(_)) | None => Ok(None),
        }
    }

    fn build_error(&self, message: String) -> StructureError {
        StructureError {
            line: self.reader.line(),
            message,
        }
    }
}

/// Wraps `body`, a concatenation of results of [`format_policy`], in the root element.
pub fn build_document(body: &str) -> String {
    let declaration = r#"<?xml version="1.0" encoding="UTF-8"?>"#;
    format!("{declaration}\n<{ROOT_ELEMENT}>\n{body}</{ROOT_ELEMENT}>\n")
}

pub fn format_policy(queue: &str, weights: &PolicyWeights) -> String {
    let mut text = String::from("  <weight>\n    <queue>\n");
    text += &format!("      <name>{}</name>\n", xml::escape(queue));
    text += &format_weight_list("routerPolicyWeights", &weights.router);
    text += &format_weight_list("amrmPolicyWeights", &weights.amrm);
    text += &format!(
        "      <headroomAlpha>{:?}</headroomAlpha>\n",
        weights.headroom_alpha
    );
    text += "    </queue>\n  </weight>\n";
    text
}

fn format_weight_list(element_name: &str, weights: &Weights) -> String {
    let mut text = format!("      <{element_name}>\n");
    for (cluster_id, weight) in weights {
        let fields = format!(
            "<id>{}</id><weight>{weight:?}</weight>",
            xml::escape(cluster_id)
        );
        text += &format!("        <subClusterIdInfo>{fields}</subClusterIdInfo>\n");
    }
    text += &format!("      </{element_name}>\n");
    text
}
