//! Repeats a 32-bit floating-point addition with the rounding of every step, in logarithmic time.

const MANTISSA_BITS: u32 = f32::MANTISSA_DIGITS - 1;
const MANTISSA_MASK: u32 = (1 << MANTISSA_BITS) - 1;

/// Returns the result of `count` times `sum += addend`. Neither number may be negative.
///
/// While the exponent is unchanged, every addition after the first increases the mantissa by the same step. The
/// first can differ, because a tie rounds to an even mantissa.
pub fn add_repeatedly(mut sum: f32, addend: f32, mut count: usize) -> f32 {
    let get_exponent = |number: f32| number.to_bits() >> MANTISSA_BITS;

    while count > 0 {
        let previous_exponent = get_exponent(sum);
        sum += addend;
        count -= 1;

        let next_sum = sum + addend;
        if next_sum == sum || next_sum.is_nan() {
            break;
        }
        if get_exponent(next_sum) == previous_exponent {
            let step = next_sum.to_bits() - sum.to_bits();
            let max_step_count = (MANTISSA_MASK - (sum.to_bits() & MANTISSA_MASK)) / step;
            let step_count = count.min(max_step_count as usize);

            sum = f32::from_bits(sum.to_bits() + step * step_count as u32);
            count -= step_count;
        }
    }
    sum
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    use super::*;

    #[test]
    fn result_equals_that_of_a_loop() {
        let mut rng = Pcg64::seed_from_u64(1);
        for _ in 0..2000 {
            // A short mantissa makes ties frequent.
            let [start, addend] = [(); 2].map(|()| {
                let mantissa = rng.random_range(0..1 << 24) >> rng.random_range(0..24);
                mantissa as f32 / (1_u64 << rng.random_range(10..40)) as f32
            });
            let count = rng.random_range(0..5000);

            let expected = (0..count).fold(start, |sum, _| sum + addend);
            let actual = add_repeatedly(start, addend, count);
            assert_eq!(actual, expected, "{start} + {count} * {addend}");
        }
    }
}
