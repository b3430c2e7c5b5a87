//! The `[generator]` table of the settings file.

use std::{ops::RangeInclusive, time::Duration};

use serde::Deserialize;

const INTERVAL_RANGE: RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_hours(365 * 24);

/// The algorithm that computes the weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GeneratorRule {
    Uniform,
    LoadBased,
}

/// The curve along which a cluster's weight decreases from `pending_minimum` to `pending_maximum`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scaling {
    #[serde(alias = "LINEAR")]
    Linear,
    #[serde(alias = "QUADRATIC")]
    Quadratic,
    #[serde(alias = "LOG")]
    Log,
    #[serde(alias = "NONE")]
    None,
}

/// The settings of the policy generator. The defaults are Hadoop's.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GeneratorSettings {
    /// If `None`, the generator runs only for a request that specifies a rule.
    pub rule: Option<GeneratorRule>,
    #[serde(with = "humantime_serde")]
    pub interval: Duration,
    /// The ids of the clusters that are assigned no weight.
    pub blacklist: Vec<String>,
    /// The maximum number of clusters whose weight is reduced, starting from the most loaded.
    pub edit_maximum: usize,
    /// A cluster with at most this many pending applications has weight 1.
    pub pending_minimum: u32,
    /// A cluster with at least this many pending applications has `weight_minimum`.
    pub pending_maximum: u32,
    pub weight_minimum: f64,
    pub scaling: Scaling,
}

impl Default for GeneratorSettings {
    fn default() -> Self {
        Self {
            rule: None,
            interval: Duration::from_hours(1),
            blacklist: Vec::new(),
            edit_maximum: 3,
            pending_minimum: 100,
            pending_maximum: 1000,
            weight_minimum: 0.0,
            scaling: Scaling::Linear,
        }
    }
}

impl GeneratorSettings {
    /// Fails with a message that names every setting that is out of range.
    pub fn validate_values(&self) -> Result<(), String> {
        let Self {
            interval,
            pending_minimum,
            pending_maximum,
            weight_minimum,
            ..
        } = *self;

        let mut errors = Vec::new();
        if !INTERVAL_RANGE.contains(&interval) {
            let interval = humantime::format_duration(interval);
            errors.push(format!(
                "interval must be from 1s to 365d, but is {interval}"
            ));
        }
        if pending_maximum < pending_minimum {
            errors.push(format!(
                "pending_maximum ({pending_maximum}) must be at least \
                 pending_minimum ({pending_minimum})"
            ));
        }
        if !(0.0..1.0).contains(&weight_minimum) {
            errors.push(format!(
                "weight_minimum must be at least 0 and below 1, but is {weight_minimum}"
            ));
        }

        if errors.is_empty() {
            Ok(())
        } else {
            Err(errors.join("; "))
        }
    }

    /// Returns the weight of a cluster with `pending_apps`, as Hadoop's `LoadBasedGlobalPolicy` does.
    pub(super) fn compute_load_based_weight(&self, pending_apps: i64) -> f32 {
        let excess = pending_apps as f64 - f64::from(self.pending_minimum);
        let range = f64::from(self.pending_maximum) - f64::from(self.pending_minimum);

        let scale = if excess <= 0.0 {
            1.0
        } else if excess >= range {
            0.0
        } else {
            match self.scaling {
                Scaling::Linear => 1.0 - excess / range,
                Scaling::Quadratic => 1.0 - (excess / range).powi(2),
                Scaling::Log => 1.0 - excess.ln() / range.ln(),
                Scaling::None => 1.0,
            }
        };
        (self.weight_minimum + (1.0 - self.weight_minimum) * scale) as f32
    }
}
