//! A pull parser that yields XML tags, each with its line number and the text that precedes it.
//!
//! Entities that a document declares are never expanded.

use std::fmt::Display;

use encoding_rs::Encoding;
pub use quick_xml::escape::partial_escape as escape;
use quick_xml::{
    XmlVersion,
    escape::resolve_xml_entity,
    events::{BytesEnd, BytesRef, BytesStart, Event},
};

use super::line_counter::LineCounter;
use crate::error::truncate_for_message;

const MAX_DEPTH: usize = 32;

/// Returns the encoding that the XML declaration names, or UTF-8 if `bytes` has no declaration.
pub fn read_declared_encoding(bytes: &[u8]) -> &'static Encoding {
    let mut parser = quick_xml::Reader::from_reader(bytes);
    // A syntax error is reported later, when the decoded text is parsed.
    parser.read_event().ok();
    // A declaration that is readable as ASCII is not UTF-16, even if it names UTF-16.
    parser.encoding().output_encoding()
}

/// An error that stops parsing at [`Reader::line`].
#[derive(Debug, thiserror::Error)]
pub enum XmlError {
    #[error("the XML is not well formed: {0}")]
    Malformed(String),
    #[error("the DOCTYPE declares entities, which are not expanded")]
    EntityDeclaration,
}

impl XmlError {
    fn from_cause(cause: impl Display) -> Self {
        Self::Malformed(truncate_for_message(&cause.to_string()).into())
    }
}

/// A start tag or an end tag. An empty element yields both.
pub enum Tag<'a> {
    Open(BytesStart<'a>),
    Close(BytesEnd<'a>),
}

impl Tag<'_> {
    /// Returns the element name without its namespace prefix.
    pub fn get_local_name(&self) -> &str {
        match self {
            Self::Open(tag) => tag.local_name().into_inner(),
            Self::Close(tag) => tag.local_name().into_inner(),
        }
    }

    /// Returns the value of the attribute `name`, or an empty string if it is absent.
    pub fn get_attribute(&self, name: &str) -> Result<String, XmlError> {
        let Self::Open(tag) = self else {
            return Ok(String::new());
        };
        let Some(attribute) = tag.try_get_attribute(name).map_err(XmlError::from_cause)? else {
            return Ok(String::new());
        };

        let value = attribute
            .normalized_value(XmlVersion::Implicit1_0)
            .map_err(XmlError::from_cause)?;
        Ok(value.into())
    }
}

/// Reads the tags of one document in order, and checks that it has exactly one root element.
pub struct Reader<'a> {
    events: quick_xml::Reader<&'a [u8]>,
    /// The expected root element. It is used only in error messages.
    root_name: &'static str,
    line_counter: LineCounter<'a>,
    line: i32,
    text: String,
    depth: usize,
    has_root: bool,
}

impl<'a> Reader<'a> {
    pub fn new(document: &'a str, root_name: &'static str) -> Self {
        let mut events = quick_xml::Reader::from_str(document);
        events.config_mut().expand_empty_elements = true;

        Self {
            events,
            root_name,
            line_counter: LineCounter::new(document),
            line: 1,
            text: String::new(),
            depth: 0,
            has_root: false,
        }
    }

    /// The line number of the last tag or error.
    pub fn line(&self) -> i32 {
        self.line
    }

    /// The text between the last two tags.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The number of open elements.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// Returns the next tag, or `None` at the end of a well-formed document.
    pub fn next_tag(&mut self) -> Result<Option<Tag<'a>>, XmlError> {
        let root_name = self.root_name;
        self.text.clear();

        loop {
            self.line = self
                .line_counter
                .get_line_at(self.events.buffer_position() as usize);
            match self.events.read_event().map_err(XmlError::from_cause)? {
                Event::Start(tag) => {
                    self.enter_element()?;
                    return Ok(Some(Tag::Open(tag)));
                }
                Event::End(tag) => {
                    self.depth -= 1;
                    return Ok(Some(Tag::Close(tag)));
                }
                Event::Text(text) if self.depth == 0 && !text.trim().is_empty() => {
                    let cause = format!("there is text outside <{root_name}>");
                    return Err(XmlError::from_cause(cause));
                }
                Event::Text(text) => self.text.push_str(&text.xml10_content()),
                Event::CData(text) => self.text.push_str(&text.xml10_content()),
                Event::GeneralRef(reference) => self.push_reference(&reference)?,
                Event::DocType(declaration) if declaration.contains("<!ENTITY") => {
                    return Err(XmlError::EntityDeclaration);
                }
                Event::Eof if self.depth > 0 || !self.has_root => {
                    let cause = format!("the document ends before </{root_name}>");
                    return Err(XmlError::from_cause(cause));
                }
                Event::Eof => return Ok(None),
                _ => {}
            }
        }
    }

    /// Skips the remainder of the most recently opened element.
    pub fn skip_element(&mut self) -> Result<(), XmlError> {
        let element_depth = self.depth;
        while self.depth >= element_depth {
            if self.next_tag()?.is_none() {
                break;
            }
        }
        Ok(())
    }

    fn enter_element(&mut self) -> Result<(), XmlError> {
        if self.depth == 0 && self.has_root {
            return Err(XmlError::from_cause(format!(
                "the document has a second root element: wrap all elements in one <{}>",
                self.root_name
            )));
        }
        if self.depth == MAX_DEPTH {
            let cause = format!("elements are nested deeper than {MAX_DEPTH} levels");
            return Err(XmlError::from_cause(cause));
        }

        self.depth += 1;
        self.has_root = true;
        Ok(())
    }

    /// Appends the value of a character reference or of a predefined entity.
    fn push_reference(&mut self, reference: &BytesRef) -> Result<(), XmlError> {
        if let Some(character) = reference.resolve_char_ref().map_err(XmlError::from_cause)? {
            self.text.push(character);
        } else if let Some(replacement) = resolve_xml_entity(reference) {
            self.text.push_str(replacement);
        } else {
            let cause = format!("the entity &{}; is unknown", &**reference);
            return Err(XmlError::from_cause(cause));
        }
        Ok(())
    }
}
