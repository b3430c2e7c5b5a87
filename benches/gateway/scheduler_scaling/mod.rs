//! The scheduler's cost in several backlog scenarios, each at two sizes. Entry point:
//! [`measure_scheduler_scaling`].

mod backlog;
mod cases;

use crate::{load::LoadConfig, statistics::format_significant};
use cases::Case;

const SIZE_RATIO: u64 = 10;

/// Prints one row for each case whose name contains `name_filter`. A `scale` of 100 is the baseline size.
pub async fn measure_scheduler_scaling(config: LoadConfig, scale: u64, name_filter: &str) {
    println!("\n| Scheduler | Base size, CPU µs | Ten times, CPU µs | Ratio |\n|---|---|---|---|");

    for case in Case::ALL {
        let name = case.get_name();
        if !name.contains(name_filter) {
            continue;
        }
        let small_cpu_us = case.measure_cpu_us(config, scale).await;
        let large_cpu_us = case.measure_cpu_us(config, SIZE_RATIO * scale).await;
        println!(
            "| {name} | {} | {} | {:.1} |",
            format_significant(small_cpu_us),
            format_significant(large_cpu_us),
            large_cpu_us / small_cpu_us
        );
    }
}
