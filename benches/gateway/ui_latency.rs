//! The latency of the user interfaces: each CLI command, and each view of the web page.

use std::{path::Path, process::Command};

use crate::{
    cli_latency::{QUEUE, measure_commands},
    deployment::Deployment,
    server::run_checked,
};

pub struct UiLatency {
    pub name: String,
    pub median_ms: f64,
}

/// Measures the web page only if `pages_script`, the path of benches/pages.py, is given.
pub async fn measure_ui_latency(
    deployment: &Deployment,
    pages_script: Option<&Path>,
    script_args: &[&str],
) -> Vec<UiLatency> {
    let mut latencies = measure_commands(deployment).await;
    if let Some(script) = pages_script {
        latencies.extend(measure_pages(deployment, script, script_args));
    }
    latencies
}

fn measure_pages(deployment: &Deployment, script: &Path, script_args: &[&str]) -> Vec<UiLatency> {
    let url = format!("http://{}", deployment.server.address());
    let mut command = Command::new("python");
    command.arg("-B").arg(script);
    command.args([&url, QUEUE, &deployment.job_ids[0]]);
    command.args(script_args);

    let stdout = run_checked(&mut command);
    let median_ms_by_view: serde_json::Map<_, _> = serde_json::from_slice(&stdout).unwrap();
    median_ms_by_view
        .into_iter()
        .map(|(view, median_ms)| UiLatency {
            name: format!("Page: {view}"),
            median_ms: median_ms.as_f64().unwrap(),
        })
        .collect()
}
