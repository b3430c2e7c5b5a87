//! Lists the totals of accounted usage.

use std::ops::Range;

use super::{
    admission::CallContext,
    arguments::to_unix_time_ms,
    job_filter::parse_job_filter,
    operation::Operation,
    pagination::{Page, build_token_error},
};
use crate::{
    clock::get_unix_time_ms,
    error::{Error, Result},
    gateway::Gateway,
    pb::{self, UsageDimension},
    store::{Dimensions, HOUR_MS, TimeGrouping, UsageQuery, UsageReportRow},
};

const DEFAULT_INTERVAL_MS: i64 = 24 * HOUR_MS;
/// The last hour of the year 9999, which is the limit of a timestamp.
const MAX_TIME_MS: i64 = 253_402_297_200_000;

pub async fn list_usage(
    gateway: &Gateway,
    context: &CallContext,
    request: pb::ListUsageRequest,
) -> Result<pb::ListUsageResponse> {
    context.require_operation(Operation::ListUsage)?;

    let filter = pb::ListUsageRequest {
        page_size: 0,
        page_token: String::new(),
        ..request.clone()
    };
    let page = Page::with_filter("usage", &filter, request.page_size, &request.page_token)?;
    let query = build_query(gateway, context, filter, &page)?;
    let hours = query.hours.clone();

    let report_time = pb::to_timestamp(get_unix_time_ms());
    if page.start_after().is_none() {
        gateway.flush_usage().await?;
    }
    let rows = gateway
        .read_store(move |store| store.list_usage(&query))
        .await?;

    // The token has the interval, because the default interval depends on the current time.
    let format_key = |row: &UsageReportRow| format!("{}:{}:{}", hours.start, hours.end, row.key);
    let page_items = page.collect_items(rows.into_iter(), format_key);
    Ok(pb::ListUsageResponse {
        rows: page_items.items.into_iter().map(|row| row.row).collect(),
        next_page_token: page_items.next_page_token,
        start_time: Some(to_hour_timestamp(hours.start)),
        end_time: Some(to_hour_timestamp(hours.end)),
        report_time,
    })
}

/// Unlike in [`pb::to_timestamp`], 0 is the Unix epoch and not an unset time.
fn to_hour_timestamp(hour: i64) -> prost_types::Timestamp {
    pb::to_timestamp(hour * HOUR_MS).unwrap_or_default()
}

fn build_query(
    gateway: &Gateway,
    context: &CallContext,
    request: pb::ListUsageRequest,
    page: &Page,
) -> Result<UsageQuery> {
    let (hours, after_key) = match page.start_after() {
        Some(key) => parse_page_key(key).ok_or_else(build_token_error)?,
        None => (parse_hours(&request)?, String::new()),
    };
    let (dimensions, time_grouping) = parse_grouping(&request.group_by)?;

    let filter = pb::JobFilter {
        queue: request.queue,
        user: request.user,
        cluster: request.cluster,
        ..pb::JobFilter::default()
    };
    let mut filter = parse_job_filter(filter, context.caller(), &gateway.get_snapshot().state)?;
    filter.users.sort();
    filter.users.dedup();
    // The root includes the external usage that has no queue.
    if filter.queue == "root" {
        filter.queue.clear();
    }

    Ok(UsageQuery {
        hours,
        queue: filter.queue,
        users: filter.users,
        cluster: filter.cluster,
        dimensions,
        time_grouping,
        after_key,
        // One extra row indicates whether there is a next page.
        max_rows: page.size() + 1,
    })
}

fn parse_page_key(key: &str) -> Option<(Range<i64>, String)> {
    let mut fields = key.splitn(3, ':');
    let mut parse_hour = || {
        let hour: i64 = fields.next()?.parse().ok()?;
        (0..=MAX_TIME_MS / HOUR_MS).contains(&hour).then_some(hour)
    };
    let hours = parse_hour()?..parse_hour()?;
    let after_key = fields.next().filter(|key| !key.contains('\0'))?;
    Some((hours, after_key.to_owned()))
}

/// Returns the hours that overlap the request's interval.
fn parse_hours(request: &pb::ListUsageRequest) -> Result<Range<i64>> {
    let parse_time = |time| to_unix_time_ms(time).clamp(0, MAX_TIME_MS);
    let end_time_ms = request.end_time.map_or_else(get_unix_time_ms, parse_time);
    let default_start_time_ms = (end_time_ms - DEFAULT_INTERVAL_MS).max(0);
    let start_time_ms = request.start_time.map_or(default_start_time_ms, parse_time);

    let hours = start_time_ms / HOUR_MS..(end_time_ms + HOUR_MS - 1) / HOUR_MS;
    match (request.start_time, request.end_time) {
        (Some(_), Some(_)) if start_time_ms > end_time_ms => {
            let message = format!(
                "start_time is {} seconds after end_time",
                (start_time_ms - end_time_ms) as f64 / 1000.0
            );
            Err(Error::invalid("start_time", "BAD_INTERVAL", message))
        }
        _ => Ok(hours.start..hours.end.max(hours.start)),
    }
}

fn parse_grouping(numbers: &[i32]) -> Result<(Dimensions, TimeGrouping)> {
    let mut dimensions = Dimensions::NONE;
    let mut time_grouping = TimeGrouping::Whole;

    for &number in numbers {
        match UsageDimension::try_from(number).unwrap_or_default() {
            UsageDimension::User => dimensions.has_user = true,
            UsageDimension::Queue => dimensions.has_queue = true,
            UsageDimension::Cluster => dimensions.has_cluster = true,
            UsageDimension::Hour => time_grouping = TimeGrouping::Hour,
            UsageDimension::Day if time_grouping == TimeGrouping::Hour => {}
            UsageDimension::Day => time_grouping = TimeGrouping::Day,
            UsageDimension::Unspecified => {
                let message = format!("{number} is not a valid usage dimension");
                return Err(Error::invalid("group_by", "UNKNOWN_DIMENSION", message));
            }
        }
    }
    Ok((dimensions, time_grouping))
}
