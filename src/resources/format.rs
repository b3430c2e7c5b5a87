//! Formats memory and disk sizes with binary units.

/// Each unit with its size in MiB, largest first.
pub const UNITS: [(&str, i64); 4] = [
    ("PiB", 1 << 30),
    ("TiB", 1 << 20),
    ("GiB", 1 << 10),
    ("MiB", 1),
];

/// Four decimals distinguish any two numbers of MiB in GiB.
const MAX_DECIMALS: u32 = 4;

/// Formats `mebibytes` in the largest unit, and with the fewest decimals, that identify it uniquely:
/// rounding the text to the nearest MiB yields `mebibytes`.
pub fn format_mebibytes(mebibytes: i64) -> String {
    let units = UNITS.into_iter().filter(|(_, size)| mebibytes >= *size);

    for (unit, unit_size) in units {
        let (amount, unit_size) = (mebibytes as u128, unit_size as u128);
        for decimal_count in 0..=MAX_DECIMALS {
            let scale = 10_u128.pow(decimal_count);
            let digits = divide_to_nearest(amount * scale, unit_size);
            if divide_to_nearest(digits * unit_size, scale) != amount {
                continue;
            }

            let (integer, fraction, width) =
                (digits / scale, digits % scale, decimal_count as usize);
            return match decimal_count {
                0 => format!("{integer} {unit}"),
                _ => format!("{integer}.{fraction:0width$} {unit}"),
            };
        }
    }
    format!("{mebibytes} MiB")
}

/// Rounds a half up.
pub fn divide_to_nearest(dividend: u128, divisor: u128) -> u128 {
    (dividend + divisor / 2) / divisor
}
