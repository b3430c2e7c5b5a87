// Loads the hourly or daily totals of `ListUsage`, and converts them to the average usage in each period.

export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;

/** @typedef {{ queue?: string, user?: string, cluster?: string }} UsageFilter */
/** @typedef {{ value: string, text: string, durationMs: number, periodMs: number }} TimeRange */
/** @typedef {{ rows: pb.UsageRowJson[], startMs: number, endMs: number, periodMs: number }} UsageHistory */

/** @type {TimeRange[]} No range has more rows than fit in one page. */
export const TIME_RANGES = [
  { value: "24h", text: "24 hours", durationMs: DAY_MS, periodMs: HOUR_MS },
  { value: "7d", text: "7 days", durationMs: 7 * DAY_MS, periodMs: HOUR_MS },
  { value: "30d", text: "30 days", durationMs: 30 * DAY_MS, periodMs: DAY_MS },
  { value: "90d", text: "90 days", durationMs: 90 * DAY_MS, periodMs: DAY_MS },
];

/**
 * @param {import("./api.js").ApiClient} api
 * @param {UsageFilter} filter
 * @param {TimeRange} range
 * @returns {Promise<UsageHistory>}
 */
export async function fetchUsageHistory(api, filter, { durationMs, periodMs }) {
  const startMs = Math.floor((Date.now() - durationMs) / periodMs) * periodMs;
  const { rows = [], reportTime = "" } = await api.callRpc("QueueService/ListUsage", {
    ...filter,
    startTime: new Date(startMs).toISOString(),
    groupBy: [periodMs === HOUR_MS ? "USAGE_DIMENSION_HOUR" : "USAGE_DIMENSION_DAY"],
    pageSize: 1000,
  });
  // The browser's clock may be skewed, which would distort the current period's length.
  return { rows, startMs, endMs: Date.parse(reportTime), periodMs };
}

/**
 * Returns the amounts of `row` multiplied by seconds, in the form that a `ResourceType` reads.
 * @param {pb.UsageRowJson} row
 * @returns {pb.ResourcesJson}
 */
export function getResourceSeconds({ memoryMbSeconds = 0, vcoreSeconds, customSeconds = {} }) {
  const customEntries = Object.entries(customSeconds).map(([key, seconds]) => [key, String(seconds)]);
  return { memoryMb: String(memoryMbSeconds), vcores: vcoreSeconds, custom: Object.fromEntries(customEntries) };
}

/**
 * Returns every period of `history`, including those without usage. `total` includes `external`.
 * @param {UsageHistory} history
 * @param {import("./resources.js").ResourceType} resourceType
 */
export function computeAverages({ rows, startMs, endMs, periodMs }, resourceType) {
  const periodCount = Math.max(1, Math.ceil((endMs - startMs) / periodMs));
  const periods = Array.from({ length: periodCount }, (_, index) => ({
    startMs: startMs + index * periodMs,
    total: 0,
    external: 0,
  }));

  for (const row of rows) {
    const period = periods[(Date.parse(row.startTime ?? "") - startMs) / periodMs];
    if (!period) continue;

    const seconds = Math.min(periodMs, endMs - period.startMs) / 1000;
    const average = resourceType.getAmount(getResourceSeconds(row)) / seconds;
    period.total += average;
    if (row.external) period.external += average;
  }
  return periods;
}
