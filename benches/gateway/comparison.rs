//! The comparison with Hadoop's Router. Each target is reported as met or missed, and a miss is not an error.

use std::{collections::BTreeMap, fs, path::Path};

use serde::Deserialize;

use crate::{
    scenarios::StartupResult,
    statistics::{Measurement, Samples, format_significant},
};

/// The RPC benchmarks that appear in the first table.
pub const SUMMARY_ROWS: [&str; 8] = [
    "GetUserLimit",
    "GetQueue",
    "GetPolicy",
    "ValidateJob",
    "SubmitJob",
    "SubmitJobs of 500, each job",
    "Submit, lease and finish",
    "SetPolicy",
];

/// The contents of the file that benches/compare.py writes.
#[derive(Deserialize)]
pub struct HadoopResults {
    startup_ms: f64,
    idle_rss_mib: f64,
    reload_ms: f64,
    samples: RouterSamples,
}

#[derive(Deserialize)]
struct RouterSamples {
    submit: Samples,
    get_queue: Samples,
    get_policy: Samples,
    set_policy: Samples,
}

impl HadoopResults {
    pub fn from_file(path: &Path) -> Self {
        serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
    }

    pub fn list_measurements(&self) -> [Measurement; 4] {
        let build_measurement = |name, samples: &Samples| Measurement {
            name,
            samples: samples.clone(),
        };
        [
            build_measurement("Router: submission", &self.samples.submit),
            build_measurement("Router: queue read", &self.samples.get_queue),
            build_measurement("Router: policy read", &self.samples.get_policy),
            build_measurement("Router: policy write", &self.samples.set_policy),
        ]
    }

    pub fn get_max_submit_rate(&self) -> f64 {
        self.samples.submit.compute_max_rate()
    }

    /// Compares the gateway's medians with the Router's maximum rates, and with its median CPU time and p99 latency.
    pub fn print_comparison(
        &self,
        gateway_samples: &BTreeMap<&str, Samples>,
        startup: StartupResult,
    ) {
        println!(
            "\n| Operation | schedgate | Compared with | Times better | Target |\n|---|---|---|---|---|"
        );
        self.print_rates(gateway_samples);
        self.print_costs(gateway_samples, startup);
    }

    fn print_rates(&self, gateway_samples: &BTreeMap<&str, Samples>) {
        let print_rate_row = |name: &str, router_samples: &Samples, target_ratio: f64| {
            // The YARN and PostgreSQL benchmarks are optional.
            let Some(samples) = gateway_samples.get(name) else {
                return;
            };
            let rate = samples.compute_median().items_per_second;
            let baseline = router_samples.compute_max_rate();
            print_row(
                &format!("{name}, per second"),
                rate,
                baseline,
                rate / baseline,
                target_ratio,
            );
        };

        let router = &self.samples;
        print_rate_row("SubmitJob", &router.submit, 25.0);
        print_rate_row("SubmitJobs of 500, each job", &router.submit, 40.0);
        print_rate_row("Submitted until ACCEPTED on YARN", &router.submit, 2.0);
        print_rate_row(
            "Submit, lease and finish on PostgreSQL",
            &router.submit,
            10.0,
        );
        print_rate_row("GetUserLimit", &router.get_queue, 10.0);
        print_rate_row("GetQueue", &router.get_queue, 10.0);
        print_rate_row("SetPolicy", &router.set_policy, 2.0);
    }

    fn print_costs(&self, gateway_samples: &BTreeMap<&str, Samples>, startup: StartupResult) {
        let get_median = |name: &str| gateway_samples[name].compute_median();
        let print_cpu_row = |name: &str, router_samples: &Samples, target_ratio: f64| {
            let baseline = router_samples.compute_median().cpu_us;
            print_cost_row(
                &format!("{name}, CPU µs"),
                get_median(name).cpu_us,
                baseline,
                target_ratio,
            );
        };

        let router = &self.samples;
        print_cpu_row("GetUserLimit", &router.get_queue, 10.0);
        print_cpu_row("GetQueue", &router.get_queue, 10.0);
        print_cpu_row("GetPolicy", &router.get_policy, 5.0);
        print_cost_row(
            "ValidateJob, CPU µs, against the no-op",
            get_median("ValidateJob").cpu_us,
            get_median("No-op tonic").cpu_us,
            0.5,
        );
        print_cost_row(
            "SubmitJob at the Router's top rate, p99 ms",
            get_median("SubmitJob, open loop").p99_ms,
            router.submit.compute_median().p99_ms,
            10.0,
        );
        print_cost_row(
            "Start to ready, ms",
            startup.startup_ms,
            self.startup_ms,
            20.0,
        );
        print_cost_row(
            "Idle RSS, MiB",
            startup.idle_rss_mib,
            self.idle_rss_mib,
            10.0,
        );
        print_cost_row(
            "Reload of 5,000 leaves, ms, against a ResourceManager",
            get_median("ReloadQueues, 5,000 leaves").p50_ms,
            self.reload_ms,
            20.0,
        );
    }
}

/// Prints a row for a metric where lower is better.
fn print_cost_row(name: &str, cost: f64, baseline: f64, target_ratio: f64) {
    print_row(name, cost, baseline, baseline / cost, target_ratio);
}

fn print_row(name: &str, value: f64, baseline: f64, ratio: f64, target_ratio: f64) {
    let status = if ratio >= target_ratio {
        "met"
    } else {
        "**missed**"
    };
    println!(
        "| {name} | {} | {} | {} | {target_ratio}: {status} |",
        format_significant(value),
        format_significant(baseline),
        format_significant(ratio)
    );
}
