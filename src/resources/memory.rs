//! Parses memory and disk sizes in the units that [`super::format_mebibytes`] prints, such as `1.5 GiB`.

use super::format::{UNITS, divide_to_nearest};

/// With more digits, the arithmetic could overflow.
const MAX_DIGITS: usize = 28;

#[derive(Clone, Copy, PartialEq)]
pub enum MemorySyntax {
    /// An integer with one of Hadoop's units.
    Hadoop,
    /// Also a decimal number with a printed unit.
    Extended,
}

/// Returns the size to the nearest MiB, or `None` unless `number` is decimal and `unit` is a printed unit in any case.
pub fn parse_printed_size(number: &str, unit: &str) -> Option<u128> {
    let (_, unit_size) = UNITS
        .into_iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
    let (integer, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = format!("{integer}{fraction}");
    if digits.len() > MAX_DIGITS || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }

    let scaled_size = digits.parse::<u128>().ok()? * unit_size as u128;
    let mebibytes = divide_to_nearest(scaled_size, 10_u128.pow(fraction.len() as u32));
    // A positive size never becomes zero.
    Some(mebibytes.max(u128::from(scaled_size > 0)))
}

/// Returns the equivalent in `syntax` of a size such as `1.5g` or `4GB`, with its unit read as binary.
pub fn suggest_size(number: &str, unit: &str, syntax: MemorySyntax) -> Option<String> {
    let (prefix, suffix) = unit.split_at_checked(1)?;
    if !matches!(suffix.to_ascii_lowercase().as_str(), "" | "b" | "i" | "ib") {
        return None;
    }

    let printed_unit = format!("{}iB", prefix.to_ascii_uppercase());
    let mebibytes = i64::try_from(parse_printed_size(number, &printed_unit)?).ok()?;
    Some(match syntax {
        MemorySyntax::Hadoop => mebibytes.to_string(),
        MemorySyntax::Extended => format!("{number}{printed_unit}"),
    })
}
