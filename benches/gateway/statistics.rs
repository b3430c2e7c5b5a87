//! The results of benchmark runs, and their formatting.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The result of one run. Rate and CPU time are per item, such as one job of a batch. Latencies are per request.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Sample {
    pub items_per_second: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub cpu_us: f64,
}

/// The results of repeated runs of one benchmark. There must be at least one.
#[derive(Clone, Deserialize, Serialize)]
pub struct Samples(Vec<Sample>);

impl Samples {
    pub fn new(samples: Vec<Sample>) -> Self {
        Self(samples)
    }

    pub fn discard_first(&mut self, run_count: usize) {
        self.0.drain(..run_count);
    }

    /// Returns the median of each field, computed independently.
    pub fn compute_median(&self) -> Sample {
        let median_index = self.0.len() / 2;
        Sample {
            items_per_second: self.sort_values(|sample| sample.items_per_second)[median_index],
            p50_ms: self.sort_values(|sample| sample.p50_ms)[median_index],
            p99_ms: self.sort_values(|sample| sample.p99_ms)[median_index],
            cpu_us: self.sort_values(|sample| sample.cpu_us)[median_index],
        }
    }

    /// Returns the median ratio of each run's value to that of the run with the same index in `baseline`.
    pub fn compute_median_ratio(&self, baseline: &Self, get_value: fn(&Sample) -> f64) -> f64 {
        let pairs = self.0.iter().zip(&baseline.0);
        let mut ratios: Vec<_> = pairs
            .map(|(sample, baseline_sample)| get_value(sample) / get_value(baseline_sample))
            .collect();
        ratios.sort_by(f64::total_cmp);
        ratios[ratios.len() / 2]
    }

    pub fn compute_max_rate(&self) -> f64 {
        self.sort_values(|sample| sample.items_per_second)[self.0.len() - 1]
    }

    fn compute_min_rate(&self) -> f64 {
        self.sort_values(|sample| sample.items_per_second)[0]
    }

    fn sort_values(&self, get_value: fn(&Sample) -> f64) -> Vec<f64> {
        let mut values: Vec<_> = self.0.iter().map(get_value).collect();
        values.sort_by(f64::total_cmp);
        values
    }
}

/// Formats four table cells: the rate with its range, p50, p99 and CPU time.
impl fmt::Display for Samples {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let median = self.compute_median();
        write!(
            formatter,
            "{} ({}–{}) | {} | {} | {}",
            format_significant(median.items_per_second),
            format_significant(self.compute_min_rate()),
            format_significant(self.compute_max_rate()),
            format_significant(median.p50_ms),
            format_significant(median.p99_ms),
            format_significant(median.cpu_us)
        )
    }
}

/// One table row.
pub struct Measurement {
    pub name: &'static str,
    pub samples: Samples,
}

/// Formats `value` with three significant digits.
pub fn format_significant(value: f64) -> String {
    let decimal_places = 2 - value.max(1e-3).log10().floor() as i32;
    let scale = 10_f64.powi(decimal_places);
    let rounded = (value * scale).round() / scale;
    format!("{:.*}", decimal_places.max(0) as usize, rounded)
}
