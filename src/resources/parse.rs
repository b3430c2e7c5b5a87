//! Parses the text format of resources, such as `[memory=4g, vcores=2, gpu=1]`.
//!
//! Hadoop's callers match on three phrases of the error messages: "Can't parse resource value from",
//! "Acceptable units are M/Mi/G/Gi or empty" and "key=amount pairs separated by commas".

use std::str::FromStr;

use serde::{Deserialize, Deserializer};

use super::{
    memory::{MemorySyntax, parse_printed_size, suggest_size},
    names::{NETWORK, STANDARD_NAMES, VCORES, find_standard_name},
    resource_types::{ResourceTypes, resolve_custom_name},
    units::{convert_unit, to_millicores},
    vector::Resources,
};
use crate::error::truncate_for_message;

const MAX_TEXT_BYTES: usize = 4096;
const MAX_ERRORS: usize = 100;
/// The exclusive upper bound of a vcore amount.
const VCORES_BOUND: f64 = 1e12;

/// An error in the text format. The message quotes the input.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseResourcesError(String);

/// Parses `text`, and fails with its first error.
///
/// If `resource_types` is `None`, every valid custom resource name is accepted.
pub fn parse_resources(
    text: &str,
    resource_types: Option<&ResourceTypes>,
) -> Result<Resources, ParseResourcesError> {
    ParseOutput::from_text(text, resource_types).into_result()
}

/// Parses a value of a Hadoop file like [`parse_resources`], but only with Hadoop's units.
pub fn parse_hadoop_resources(
    text: &str,
    resource_types: Option<&ResourceTypes>,
) -> Result<Resources, ParseResourcesError> {
    ParseOutput::with_syntax(text, resource_types, MemorySyntax::Hadoop).into_result()
}

/// Accepts every valid custom resource name, as is needed for a cluster's capacity.
impl FromStr for Resources {
    type Err = ParseResourcesError;

    fn from_str(text: &str) -> Result<Self, ParseResourcesError> {
        parse_resources(text, None)
    }
}

impl<'de> Deserialize<'de> for Resources {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(serde::de::Error::custom)
    }
}

/// The result of parsing with error recovery: the valid amounts, and all errors.
#[derive(Debug, Default)]
pub struct ParseOutput {
    /// An amount that failed to parse is zero.
    pub resources: Resources,
    pub errors: Vec<ParseResourcesError>,
    /// The standard resources whose amounts are unknown because of an error.
    indeterminate_names: Vec<&'static str>,
}

impl ParseOutput {
    /// Parses `text` like [`parse_resources`], but continues after an error.
    pub fn from_text(text: &str, resource_types: Option<&ResourceTypes>) -> Self {
        Self::with_syntax(text, resource_types, MemorySyntax::Extended)
    }

    fn with_syntax(
        text: &str,
        resource_types: Option<&ResourceTypes>,
        syntax: MemorySyntax,
    ) -> Self {
        let mut output = Self::default();
        if text.len() > MAX_TEXT_BYTES {
            let message = format!(
                "the resource text must be at most {MAX_TEXT_BYTES} bytes, but is {}",
                text.len()
            );
            output.add_error(text, &message, STANDARD_NAMES);
            return output;
        }

        let mut seen_names: Vec<&str> = Vec::new();
        for pair in strip_delimiters(text).split(',') {
            if output.errors.len() == MAX_ERRORS {
                output.indeterminate_names.extend(STANDARD_NAMES);
                break;
            }

            let Some((key, value)) = split_pair(pair) else {
                let message = format!(
                    "{:?} is not valid: resources are key=amount pairs separated by commas",
                    truncate_for_message(pair.trim())
                );
                output.add_error(text, &message, STANDARD_NAMES);
                continue;
            };

            match parse_pair(key, value, resource_types, syntax) {
                Ok((name, amount)) => {
                    output.resources.set_amount(name, amount);
                    if seen_names
                        .iter()
                        .any(|seen_name| seen_name.eq_ignore_ascii_case(name))
                    {
                        let message = format!("{name} is specified twice");
                        output.add_error(text, &message, find_standard_name(key));
                    } else {
                        seen_names.push(name);
                    }
                }
                Err(message) => output.add_error(text, &message, find_standard_name(key)),
            }
        }
        output
    }

    /// Whether the standard resource `name` is absent or zero, and not only unparsable.
    pub fn is_missing(&self, name: &str) -> bool {
        self.resources.get_amount(name) == 0 && !self.indeterminate_names.contains(&name)
    }

    fn into_result(self) -> Result<Resources, ParseResourcesError> {
        match self.errors.into_iter().next() {
            Some(error) => Err(error),
            None => Ok(self.resources),
        }
    }

    fn add_error(
        &mut self,
        text: &str,
        message: &str,
        affected_names: impl IntoIterator<Item = &'static str>,
    ) {
        self.errors.push(ParseResourcesError(format!(
            "{message} (in {:?})",
            truncate_for_message(text)
        )));
        self.indeterminate_names.extend(affected_names);
    }
}

/// Removes the optional enclosing brackets and trailing comma.
fn strip_delimiters(text: &str) -> &str {
    let trimmed = text.trim();
    let unbracketed = trimmed
        .strip_prefix('[')
        .and_then(|suffix| suffix.strip_suffix(']'));
    let list = unbracketed.unwrap_or(trimmed).trim_end();
    list.strip_suffix(',').unwrap_or(list)
}

/// Splits `key=value` into its trimmed parts. Returns `None` if `pair` has another syntax.
fn split_pair(pair: &str) -> Option<(&str, &str)> {
    let (key, value) = pair.split_once('=')?;
    let key = key.trim();
    if key.is_empty() || key.contains('[') || value.contains(['=', ']']) {
        return None;
    }
    Some((key, value.trim()))
}

/// Returns the canonical resource name and the amount, as [`Resources::set_amount`] takes them.
fn parse_pair<'a>(
    key: &'a str,
    value: &str,
    resource_types: Option<&'a ResourceTypes>,
    syntax: MemorySyntax,
) -> Result<(&'a str, i64), String> {
    let quantity = Quantity::from_text(value);
    match find_standard_name(key) {
        Some(VCORES) => Ok((VCORES, quantity.parse_millicores()?)),
        Some(NETWORK) => Ok((NETWORK, quantity.parse_mbps()?)),
        Some(memory_or_disk) => Ok((memory_or_disk, quantity.parse_mebibytes(syntax)?)),
        None => {
            let number = quantity.parse_integer()?;
            let name = resolve_custom_name(key, resource_types)?;
            let declaration =
                resource_types.and_then(|resource_types| resource_types.find_resource(name));
            let declared_unit = declaration.map_or("", |(_, unit)| unit);
            Ok((name, quantity.convert_number(number, declared_unit)?))
        }
    }
}

/// The value of a pair, such as `4 Gi`, split into its number and its optional unit.
struct Quantity<'a> {
    text: &'a str,
    number: &'a str,
    unit: &'a str,
}

impl<'a> Quantity<'a> {
    fn from_text(text: &'a str) -> Self {
        let unit_offset = text.trim_end_matches(char::is_alphabetic).len();
        let (number, unit) = text.split_at(unit_offset);
        Self {
            text,
            number: number.trim_end(),
            unit,
        }
    }

    fn parse_millicores(&self) -> Result<i64, String> {
        let is_decimal = self
            .number
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'.');
        match self.number.parse::<f64>() {
            Ok(vcores) if is_decimal && self.unit.is_empty() && vcores < VCORES_BOUND => {
                Ok(to_millicores(vcores))
            }
            _ => Err(self.format_error("vcores must be a number such as 2 or 0.5")),
        }
    }

    fn parse_mbps(&self) -> Result<i64, String> {
        let mbps = self.parse_integer()?;
        if !self.unit.is_empty() {
            return Err(self.format_error("network-mbps must not have a unit"));
        }
        Ok(mbps)
    }

    fn parse_mebibytes(&self, syntax: MemorySyntax) -> Result<i64, String> {
        if syntax == MemorySyntax::Extended
            && let Some(mebibytes) = parse_printed_size(self.number, self.unit)
        {
            return i64::try_from(mebibytes).map_err(|_| self.format_overflow_error());
        }

        self.parse_hadoop_mebibytes().map_err(|message| {
            match suggest_size(self.number, self.unit, syntax) {
                Some(suggestion) => format!("{message}; write {suggestion}"),
                None => message,
            }
        })
    }

    fn parse_hadoop_mebibytes(&self) -> Result<i64, String> {
        let number = self.parse_integer()?;
        let multiplier = match self.unit.to_ascii_lowercase().as_str() {
            "" | "m" | "mi" => 1,
            "g" | "gi" => 1 << 10,
            "ti" => 1 << 20,
            _ => {
                return Err(format!(
                    "unknown unit {:?}. Acceptable units are M/Mi/G/Gi or empty, and Ti",
                    truncate_for_message(self.unit)
                ));
            }
        };
        number
            .checked_mul(multiplier)
            .ok_or_else(|| self.format_overflow_error())
    }

    /// Parses the number, ignoring the unit.
    fn parse_integer(&self) -> Result<i64, String> {
        if self.number.is_empty() || !self.number.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(self.format_error("the amount must be a non-negative integer"));
        }
        self.number
            .parse()
            .map_err(|_| self.format_overflow_error())
    }

    /// Converts `number` from this quantity's unit to `declared_unit`, which is also the default.
    fn convert_number(&self, number: i64, declared_unit: &str) -> Result<i64, String> {
        if self.unit.is_empty() {
            return Ok(number);
        }

        match convert_unit(number, self.unit, declared_unit) {
            None => Err(self.format_error(
                "the amount overflows a 64-bit integer, \
                 or its unit is not one of p u n m k M G T P Ki Mi Gi Ti Pi",
            )),
            Some(0) if number > 0 => {
                Err(self.format_error("the amount is less than 1 in the resource's declared unit"))
            }
            Some(amount) => Ok(amount),
        }
    }

    fn format_overflow_error(&self) -> String {
        self.format_error("the amount overflows a 64-bit integer")
    }

    fn format_error(&self, cause: &str) -> String {
        format!(
            "Can't parse resource value from {:?}: {cause}",
            truncate_for_message(self.text)
        )
    }
}
