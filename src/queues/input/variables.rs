//! Substitutes `${variables}` in property values as Hadoop does.

use std::ops::Range;

use crate::{
    error::truncate_for_message,
    queues::{diagnostics::Diagnostics, limits::MAX_FILE_BYTES, property::Property},
};

/// Hadoop's limit on the substitutions in one value.
const MAX_SUBSTITUTIONS: usize = 20;

/// Looks up an environment variable.
pub type Environment<'a> = dyn Fn(&str) -> Option<String> + 'a;

pub struct VariableExpander<'a, 'p> {
    find_property: &'a dyn Fn(&str) -> Option<&'p Property>,
    environment: &'a Environment<'a>,
    /// The remaining number of bytes that substitution may insert, across all properties.
    remaining_bytes: usize,
}

impl<'a, 'p> VariableExpander<'a, 'p> {
    pub fn new(
        find_property: &'a dyn Fn(&str) -> Option<&'p Property>,
        environment: &'a Environment<'a>,
    ) -> Self {
        Self {
            find_property,
            environment,
            remaining_bytes: MAX_FILE_BYTES,
        }
    }

    /// Returns `property` with its variables substituted, or `None` if it has none or the size limit is exhausted.
    pub fn expand_property(
        &mut self,
        property: &Property,
        diagnostics: &mut Diagnostics,
    ) -> Option<Property> {
        if !property.value.contains("${") || self.remaining_bytes == 0 {
            return None;
        }

        let mut expanded = property.clone();
        for _ in 0..MAX_SUBSTITUTIONS {
            let Some(span) = find_innermost_variable(&expanded.value) else {
                return Some(expanded);
            };
            let name = &expanded.value[span.start + 2..span.end - 1];

            let replacement = if let Some(value) = self.lookup_environment(name) {
                value
            } else if let Some(definition) = (self.find_property)(name) {
                expanded.has_decoding_error |= definition.has_decoding_error;
                definition.value.clone()
            } else {
                let message = format!(
                    "${{{}}} is undefined, so it is not substituted",
                    truncate_for_message(name)
                );
                diagnostics.add_warning(property, "UNDEFINED_VARIABLE", message);
                return Some(expanded);
            };

            self.remaining_bytes = self.remaining_bytes.saturating_sub(replacement.len());
            if self.remaining_bytes == 0 {
                let message = format!("variables expand to more than {} MiB", MAX_FILE_BYTES >> 20);
                diagnostics.add_error(property, "TOO_LARGE", message);
                return Some(expanded);
            }
            expanded.value.replace_range(span, &replacement);
        }

        let message = format!(
            "the variables form a cycle, or require {MAX_SUBSTITUTIONS} or more substitutions"
        );
        diagnostics.add_error(property, "VARIABLE_CYCLE", message);
        Some(expanded)
    }

    /// Resolves `env.NAME`, `env.NAME-default` or `env.NAME:-default`, with a shell's semantics.
    fn lookup_environment(&self, variable: &str) -> Option<String> {
        let reference = variable.strip_prefix("env.")?;
        let Some((name, default)) = reference.split_once('-') else {
            return (self.environment)(reference);
        };

        let value = match name.strip_suffix(':') {
            Some(name) => (self.environment)(name).filter(|value| !value.is_empty()),
            None => (self.environment)(name),
        };
        Some(value.unwrap_or_else(|| default.into()))
    }
}

/// Returns the byte range of the first `${name}` that contains no other variable.
fn find_innermost_variable(text: &str) -> Option<Range<usize>> {
    text.match_indices("${").find_map(|(start, _)| {
        let suffix = &text[start + 2..];
        let name_length = suffix.find(['}', '$', ' '])?;
        let is_complete = name_length > 0 && suffix[name_length..].starts_with('}');
        is_complete.then_some(start..start + name_length + 3)
    })
}
