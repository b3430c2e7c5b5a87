//! The benchmark of each RPC. Entry point: [`measure_rpcs`].

use crate::{
    deployment::Deployment,
    json_rpcs::{measure_json_reads, measure_json_submission},
    load::LoadConfig,
    queue_write_rpcs::measure_queue_writes,
    read_rpcs::measure_reads,
    report_rpcs::measure_reports,
    statistics::Measurement,
    suite::{RowFilter, Suite},
    watch_rpcs::measure_watches,
    write_rpcs::measure_writes,
};

/// Measures each RPC that `row_filter` selects. The order is significant: writes grow the store, so reads run first.
pub async fn measure_rpcs(
    deployment: &Deployment,
    config: LoadConfig,
    row_filter: RowFilter<'_>,
) -> Vec<Measurement> {
    let mut suite = Suite::new(deployment, config, row_filter);

    measure_reads(&mut suite).await;
    measure_json_reads(&mut suite).await;
    measure_reports(&mut suite).await;

    measure_writes(&mut suite).await;
    measure_json_submission(&mut suite).await;
    measure_watches(&mut suite).await;
    measure_queue_writes(&mut suite).await;

    suite.into_measurements()
}
