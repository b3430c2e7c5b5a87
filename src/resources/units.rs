//! Unit conversion and rounding of single amounts. Unit prefixes are Hadoop's, and case-sensitive.

/// In each list, a prefix's index is its exponent.
const DECIMAL_PREFIXES: [&str; 6] = ["", "k", "M", "G", "T", "P"];
const BINARY_PREFIXES: [&str; 6] = ["", "Ki", "Mi", "Gi", "Ti", "Pi"];
const FRACTIONAL_PREFIXES: [&str; 5] = ["", "m", "u", "n", "p"];

/// The size of a unit relative to the base unit.
struct Scale {
    numerator: i128,
    denominator: i128,
}

impl Scale {
    fn from_unit(unit: &str) -> Option<Self> {
        let find_exponent = |prefixes: &[&str]| {
            let index = prefixes.iter().position(|prefix| *prefix == unit)?;
            Some(index as u32)
        };

        let (numerator, denominator) = if let Some(exponent) = find_exponent(&DECIMAL_PREFIXES) {
            (1000_i128.pow(exponent), 1)
        } else if let Some(exponent) = find_exponent(&BINARY_PREFIXES) {
            (1024_i128.pow(exponent), 1)
        } else {
            (1, 1000_i128.pow(find_exponent(&FRACTIONAL_PREFIXES)?))
        };
        Some(Self {
            numerator,
            denominator,
        })
    }
}

/// Converts `amount` from `source_unit` to `target_unit`, truncating as Hadoop does.
///
/// Returns `None` if a unit is unknown or the result overflows.
pub fn convert_unit(amount: i64, source_unit: &str, target_unit: &str) -> Option<i64> {
    let source = Scale::from_unit(source_unit)?;
    let target = Scale::from_unit(target_unit)?;

    let dividend = i128::from(amount).checked_mul(source.numerator * target.denominator)?;
    let divisor = source.denominator * target.numerator;
    (dividend / divisor).try_into().ok()
}

/// Converts `vcores` to thousandths, rounding up. Floating-point representation error does not
/// cause rounding: 0.35 converts to 350.
pub fn to_millicores(vcores: f64) -> i64 {
    let nearest = (vcores * 1000.0).round();
    if nearest / 1000.0 < vcores {
        (nearest as i64).saturating_add(1)
    } else {
        nearest as i64
    }
}

/// Rounds `amount` up to a multiple of `step`. Returns `amount` if `step` is 0.
pub fn round_up(amount: i64, step: i64) -> i64 {
    match amount.checked_rem(step) {
        Some(remainder) if remainder > 0 => amount.saturating_add(step - remainder),
        _ => amount,
    }
}
