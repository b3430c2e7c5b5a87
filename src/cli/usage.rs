//! `schedgate usage`: reports the resource usage of jobs and external work, as a table, JSON or CSV.

use std::{collections::BTreeSet, io};

use prost_types::Timestamp;

use super::{
    client::Client,
    input,
    output::{self, ReportFormat, Table},
};
use crate::pb::{self, UsageDimension};

const SECONDS_PER_HOUR: f64 = 3600.0;
const MIB_PER_GIB: f64 = 1024.0;
const TABLE_DECIMALS: i32 = 3;
const CSV_DECIMALS: i32 = 6;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  schedgate usage --since 7d --by user,queue
  schedgate usage --since 2027-01-01 --until 2027-02-01 --queue etl --by day -o csv")]
pub struct Args {
    /// The start, rounded down to the hour: an age, such as 7d, or an RFC 3339 date or time [default: 24h before the end]
    #[arg(long, value_name = "WHEN", value_parser = input::parse_timestamp)]
    since: Option<Timestamp>,
    /// The exclusive end, rounded up to the hour [default: now]
    #[arg(long, value_name = "WHEN", value_parser = input::parse_timestamp)]
    until: Option<Timestamp>,
    /// Only this queue and its descendants
    #[arg(long)]
    queue: Option<String>,
    /// Only this user
    #[arg(long)]
    user: Option<String>,
    /// The dimensions to group by. Days are in UTC
    #[arg(long, value_enum, value_delimiter = ',', default_value = "user,queue")]
    by: Vec<Dimension>,
}

/// In the order of the columns, which is the order of the rows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
enum Dimension {
    Hour,
    Day,
    User,
    Queue,
    Cluster,
}

impl Dimension {
    fn to_proto(self) -> UsageDimension {
        match self {
            Self::Hour => UsageDimension::Hour,
            Self::Day => UsageDimension::Day,
            Self::User => UsageDimension::User,
            Self::Queue => UsageDimension::Queue,
            Self::Cluster => UsageDimension::Cluster,
        }
    }

    fn get_field_name(self) -> &'static str {
        match self {
            Self::Hour | Self::Day => "start_time",
            Self::User => "user",
            Self::Queue => "queue",
            Self::Cluster => "cluster",
        }
    }

    fn format_cell(self, row: &pb::UsageRow) -> String {
        match self {
            Self::Hour | Self::Day => output::format_time(row.start_time),
            Self::User => row.user.clone(),
            Self::Queue => row.queue.clone(),
            Self::Cluster => row.cluster.clone(),
        }
    }
}

pub async fn run(client: &Client, args: Args, format: ReportFormat) -> anyhow::Result<()> {
    let mut dimensions = BTreeSet::from_iter(args.by);
    if dimensions.contains(&Dimension::Hour) {
        dimensions.remove(&Dimension::Day);
    }
    let request = pb::ListUsageRequest {
        start_time: args.since,
        end_time: args.until,
        queue: args.queue.unwrap_or_default(),
        user: args.user.unwrap_or_default(),
        group_by: dimensions
            .iter()
            .map(|dimension| dimension.to_proto().into())
            .collect(),
        ..Default::default()
    };
    let response = client.list_all_pages(request).await?;

    let report = Report::new(&response, dimensions);
    match format {
        ReportFormat::Table => Ok(report.print_table()?),
        ReportFormat::Json => output::print_json(&response),
        ReportFormat::Csv => Ok(report.print_csv()?),
    }
}

/// Formats the usage of one job, such as `1.5 GiB-hours, 2 vcore-hours`.
pub fn format_job_usage(usage: &pb::JobUsage) -> String {
    let mut parts = vec![
        format!(
            "{} GiB-hours",
            format_hours(usage.memory_mb_seconds / MIB_PER_GIB)
        ),
        format!("{} vcore-hours", format_hours(usage.vcore_seconds)),
    ];
    for (name, seconds) in &usage.custom_seconds {
        parts.push(format!("{} {name}-hours", format_hours(*seconds)));
    }
    parts.join(", ")
}

fn format_hours(seconds: f64) -> String {
    output::format_decimal(seconds / SECONDS_PER_HOUR, TABLE_DECIMALS)
}

struct Report<'a> {
    response: &'a pb::ListUsageResponse,
    dimensions: BTreeSet<Dimension>,
    /// Each custom resource that any row has.
    custom_names: BTreeSet<&'a str>,
}

impl<'a> Report<'a> {
    fn new(response: &'a pb::ListUsageResponse, dimensions: BTreeSet<Dimension>) -> Self {
        let rows = response.rows.iter();
        let custom_names = rows.flat_map(|row| row.custom_seconds.keys());
        Self {
            response,
            dimensions,
            custom_names: custom_names.map(String::as_str).collect(),
        }
    }

    fn iter_field_names(&self) -> impl Iterator<Item = &'static str> {
        let dimensions = self.dimensions.iter();
        dimensions.map(|dimension| dimension.get_field_name())
    }

    fn format_dimensions(&self, row: &pb::UsageRow) -> Vec<String> {
        let dimensions = self.dimensions.iter();
        dimensions
            .map(|dimension| dimension.format_cell(row))
            .collect()
    }

    fn iter_custom_seconds(&self, row: &pb::UsageRow) -> impl Iterator<Item = f64> {
        let names = self.custom_names.iter();
        names.map(|name| row.custom_seconds.get(*name).copied().unwrap_or(0.0))
    }

    fn print_table(&self) -> io::Result<()> {
        let mut headings: Vec<_> = self.iter_field_names().map(str::to_owned).collect();
        headings.extend(["source", "jobs", "gib-hours", "vcore-hours"].map(str::to_owned));
        headings.extend(self.custom_names.iter().map(|name| format!("{name}-hours")));

        let mut table = Table::from_headings(headings.iter().map(|name| name.to_uppercase()));
        for row in &self.response.rows {
            let mut cells = self.format_dimensions(row);
            cells.extend([
                if row.external { "external" } else { "gateway" }.to_owned(),
                row.job_count.to_string(),
                format_hours(row.memory_mb_seconds / MIB_PER_GIB),
                format_hours(row.vcore_seconds),
            ]);
            cells.extend(self.iter_custom_seconds(row).map(format_hours));
            table.add_row(cells);
        }

        output::print_note(&format!(
            "usage from {} to {}",
            output::format_time(self.response.start_time),
            output::format_time(self.response.end_time)
        ));
        table.print_or("there is no usage in that interval")
    }

    fn print_csv(&self) -> io::Result<()> {
        let total_names = [
            "external",
            "job_count",
            "memory_mb_seconds",
            "vcore_seconds",
        ];
        let field_names = self.iter_field_names().chain(total_names);
        let mut headings: Vec<_> = field_names.map(str::to_owned).collect();
        headings.extend(
            self.custom_names
                .iter()
                .map(|name| format!("{name}_seconds")),
        );

        let records = self.response.rows.iter().map(|row| {
            let amounts = [row.memory_mb_seconds, row.vcore_seconds].into_iter();
            let amounts = amounts.chain(self.iter_custom_seconds(row));

            let mut cells = self.format_dimensions(row);
            cells.extend([row.external.to_string(), row.job_count.to_string()]);
            cells.extend(amounts.map(|amount| output::format_decimal(amount, CSV_DECIMALS)));
            cells
        });
        output::print_csv(std::iter::once(headings).chain(records))
    }
}
