//! The counted resources and the order of each calculator.

use std::cmp::Ordering::{Equal, Greater, Less};

use proptest::prelude::*;

use super::fixtures::generate_resources;
use crate::resources::{Calculator, Resources};

fn build_calculators() -> [Calculator; 3] {
    [
        Calculator::Memory,
        Calculator::Dominant(["yarn.io/gpu".to_owned()].into()),
        Calculator::AllResources,
    ]
}

fn build_resources(text: &str) -> Resources {
    text.parse().unwrap()
}

#[test]
fn fit_and_ratio_use_only_counted_resources() {
    let limit = build_resources("memory=8,vcores=4,gpu=2,disk-mb=10,licence=1");

    for (text, expected_fits, expected_ratios) in [
        (
            "memory=8,vcores=4,gpu=2,disk-mb=10,licence=1",
            [true; 3],
            [1.0; 3],
        ),
        ("memory=10", [false; 3], [1.25; 3]),
        (
            "memory=4,vcores=4.5",
            [true, false, false],
            [0.5, 1.125, 1.125],
        ),
        ("gpu=3", [true, false, false], [0.0, 1.5, 1.5]),
        ("disk-mb=20", [true, true, false], [0.0, 0.0, 2.0]),
        ("licence=2", [true, true, false], [0.0, 0.0, 2.0]),
        ("fpga=1", [true, true, false], [0.0; 3]),
        ("network-mbps=1", [true; 3], [0.0; 3]),
    ] {
        let used = build_resources(text);
        let fits = build_calculators().map(|calculator| calculator.fits_in(&used, &limit));
        let ratios =
            build_calculators().map(|calculator| calculator.compute_dominant_share(&used, &limit));

        assert_eq!(fits, expected_fits, "{text}");
        assert_eq!(ratios, expected_ratios, "{text}");
    }
}

#[test]
fn dominant_calculator_compares_shares_in_descending_order() {
    let [_, dominant, _] = build_calculators();

    for (left, right, total, expected) in [
        (
            "memory=60,vcores=1",
            "memory=10,vcores=7",
            "memory=100,vcores=10",
            Less,
        ),
        (
            "memory=50,vcores=2",
            "memory=10,vcores=5",
            "memory=100,vcores=10",
            Greater,
        ),
        (
            "memory=50,vcores=1",
            "memory=10,vcores=5",
            "memory=100,vcores=10",
            Equal,
        ),
        ("memory=1,gpu=9", "memory=2", "memory=100,vcores=10", Less),
        (
            "memory=2,vcores=1",
            "memory=1,vcores=1",
            "memory=0",
            Greater,
        ),
        ("memory=2,vcores=1", "memory=1,vcores=2", "memory=0", Equal),
    ] {
        let [left, right, total] = [left, right, total].map(build_resources);
        let ordering = dominant.compare_resources(&left, &right, &total);
        assert_eq!(ordering, expected, "{left} and {right}");
    }
}

proptest! {
    #[test]
    fn rank_is_monotonic_and_consistent_with_comparison(
        left in generate_resources(),
        right in generate_resources(),
        total in generate_resources(),
    ) {
        let total = &total + &Resources::new(1, 0);
        let max_memory_mb = total.memory_mb.max(left.memory_mb).max(right.memory_mb);

        for calculator in build_calculators() {
            let left_rank = calculator.compute_rank(&left, &total);
            let right_rank = calculator.compute_rank(&right, &total);
            let sum_rank = calculator.compute_rank(&(&left + &right), &total);
            prop_assert!(left_rank <= sum_rank);

            // Larger amounts lose precision in a floating-point share.
            if max_memory_mb < 1 << 50 {
                let ordering = calculator.compare_resources(&left, &right, &total);
                prop_assert_eq!(left_rank.cmp(&right_rank), ordering);
            }
        }
    }
}
