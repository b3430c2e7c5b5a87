// The usage report: the resource time of each group in a range of days, as a table and as a CSV file.

import { ApiClient, hasErrorCode, RpcError } from "../api.js";
import { formatCsv } from "../csv.js";
import { Component, h } from "../dom.js";
import { formatNumber, formatRounded } from "../format.js";
import { getResourceType } from "../resources.js";
import { buildHash, navigate } from "../route.js";
import { DAY_MS, getResourceSeconds } from "../usage-series.js";
import * as ui from "../widgets.js";

const PAGE_SIZE = 250;
const MAX_CSV_ROWS = 200_000;
const DEFAULT_DAY_COUNT = 7;
const DEFAULT_GROUPING = "user,queue";
const SECONDS_PER_HOUR = 3600;

/**
 * @typedef {object} Dimension
 * @property {string} name As in the CLI's `--by`.
 * @property {string} title
 * @property {pb.UsageDimensionJson} apiName
 * @property {(row: pb.UsageRowJson) => string | undefined} getText
 * @property {(text: string | undefined) => Content} renderText
 */

/** @type {Dimension[]} In the order of the gateway's rows. */
const DIMENSIONS = [
  {
    name: "day",
    title: "Day",
    apiName: "USAGE_DIMENSION_DAY",
    getText: (row) => row.startTime?.slice(0, 10),
    renderText: String,
  },
  {
    name: "user",
    title: "User",
    apiName: "USAGE_DIMENSION_USER",
    getText: (row) => row.user,
    renderText: ui.renderUserLink,
  },
  {
    name: "queue",
    title: "Queue",
    apiName: "USAGE_DIMENSION_QUEUE",
    getText: (row) => row.queue,
    renderText: ui.renderQueueLink,
  },
  {
    name: "cluster",
    title: "Cluster",
    apiName: "USAGE_DIMENSION_CLUSTER",
    getText: (row) => row.cluster,
    renderText: ui.renderClusterLink,
  },
];

const GROUPINGS = [
  "user",
  "queue",
  "cluster",
  "user,queue",
  "user,queue,cluster",
  "day",
  "day,user",
  "day,queue",
  "day,cluster",
];
const GROUPING_OPTIONS = GROUPINGS.map((value) => ({ value, text: value.replaceAll(",", ", ") }));

/** @typedef {{ request: pb.ListUsageRequestJson, dimensions: Dimension[], fileName: string }} Report */
/** @typedef {{ isLoading?: boolean, error?: RpcError }} DownloadState */

/** @type {View} */
export async function renderUsageView(api, params) {
  const {
    from = formatDate(Date.now() - (DEFAULT_DAY_COUNT - 1) * DAY_MS),
    to = formatDate(Date.now()),
    by = DEFAULT_GROUPING,
  } = params;
  const form = h(
    "form",
    { class: "filters", onSubmit: handleSubmit },
    ui.renderInput("From (UTC)", "from", from, { type: "date", required: true }),
    ui.renderInput("To (inclusive)", "to", to, { type: "date", required: true }),
    ui.renderSelect("Group by", "by", GROUPING_OPTIONS, by),
    ui.renderInput("Queue", "queue", params.queue),
    ui.renderInput("User", "user", params.user),
    ui.renderInput("Cluster", "cluster", params.cluster),
    h("button", { class: "primary" }, "Show"),
  );

  try {
    const report = parseReport(params, from, to, by);
    const request = { ...report.request, pageSize: PAGE_SIZE, pageToken: params.page };
    const { rows = [], nextPageToken } = await api.callRpc("QueueService/ListUsage", request);
    const isComplete = !nextPageToken && !params.page;
    const sortedRows = isComplete && !by.includes("day") ? rows.toSorted(compareByMemoryTime) : rows;
    return [
      ui.renderHeading("Usage", h(CsvButton, report)),
      form,
      rows.length > 0 ? renderReportTable(report.dimensions, sortedRows) : ui.renderEmptyState("No usage matches."),
      ui.renderPagination(nextPageToken),
    ];
  } catch (error) {
    // After an invalid filter the form remains visible, so that the user can correct it.
    if (!hasErrorCode(error, "not_found", "invalid_argument")) throw error;
    return [ui.renderHeading("Usage"), form, ui.renderError(error)];
  }
}

/** @param {SubmitEvent & { currentTarget: HTMLFormElement }} event */
function handleSubmit(event) {
  event.preventDefault();
  const fields = [...new FormData(event.currentTarget)].map(([name, value]) => [name, String(value).trim()]);
  navigate(buildHash("usage", Object.fromEntries(fields)));
}

/**
 * @param {Params} params
 * @param {string} from
 * @param {string} to
 * @param {string} by
 * @returns {Report}
 */
function parseReport({ queue, user, cluster }, from, to, by) {
  const [fromMs, toMs] = [from, to].map(parseDate);
  if (fromMs > toMs) throw new RpcError("invalid_argument", `The first day, ${from}, is after the last day, ${to}.`);
  if (!GROUPINGS.includes(by)) throw new RpcError("invalid_argument", `Unknown grouping "${by}".`);

  const dimensions = DIMENSIONS.filter(({ name }) => by.split(",").includes(name));
  const request = {
    queue,
    user,
    cluster,
    startTime: new Date(fromMs).toISOString(),
    endTime: new Date(toMs + DAY_MS - 1).toISOString(),
    groupBy: dimensions.map(({ apiName }) => apiName),
  };
  return { request, dimensions, fileName: `usage-${from}-${to}.csv` };
}

/** @param {string} text */
function parseDate(text) {
  const timeMs = Date.parse(text);
  if (Number.isNaN(timeMs) || formatDate(timeMs) !== text) {
    throw new RpcError("invalid_argument", `Invalid date "${text}": expected YYYY-MM-DD.`);
  }
  return timeMs;
}

/** @param {number} timeMs */
function formatDate(timeMs) {
  return new Date(timeMs).toISOString().slice(0, 10);
}

/** @type {(left: pb.UsageRowJson, right: pb.UsageRowJson) => number} */
const compareByMemoryTime = (left, right) => Number(right.memoryMbSeconds ?? 0) - Number(left.memoryMbSeconds ?? 0);

/** @param {pb.UsageRowJson[]} rows */
function listResourceKeys(rows) {
  const customKeys = new Set(rows.flatMap(({ customSeconds = {} }) => Object.keys(customSeconds)));
  return ["memoryMb", "vcores", ...[...customKeys].sort()];
}

/**
 * @param {Dimension[]} dimensions
 * @param {pb.UsageRowJson[]} rows
 */
function renderReportTable(dimensions, rows) {
  /** @type {Column<pb.UsageRowJson>[]} */
  const dimensionColumns = dimensions.map(({ title, getText, renderText }, index) => ({
    title,
    renderCell: (row) => renderText(getText(row)) || ui.renderMutedText("unknown"),
    className: index === 0 ? "primary-column" : undefined,
  }));
  /** @type {Column<pb.UsageRowJson>[]} */
  const resourceColumns = listResourceKeys(rows).map((key) => {
    const { name, getAmount } = getResourceType(key);
    const [unit, unitSize] = key === "memoryMb" ? ["GiB", 1024] : [key === "vcores" ? "vcore" : name, 1];
    return {
      title: `${unit}-hours`,
      renderCell: (row) => formatRounded(getAmount(getResourceSeconds(row)) / unitSize / SECONDS_PER_HOUR),
      className: "number",
    };
  });

  /** @type {Column<pb.UsageRowJson>[]} */
  const columns = [
    ...dimensionColumns,
    { title: "Source", renderCell: ({ external }) => (external ? "external" : "gateway") },
    { title: "Jobs started", renderCell: ({ jobCount }) => formatNumber(jobCount), className: "number" },
    ...resourceColumns,
  ];
  return ui.renderTable(columns, rows, {
    getKey: (row) => JSON.stringify([row.startTime, row.user, row.queue, row.cluster, row.external]),
  });
}

/**
 * Fetches every page, and returns the columns of `schedgate usage -o csv`.
 * @param {Report} report
 */
async function fetchCsv({ request, dimensions }) {
  const rows = await new ApiClient().listItems("QueueService/ListUsage", "rows", request, MAX_CSV_ROWS + 1);
  if (rows.length > MAX_CSV_ROWS) {
    const message = `The report has more than ${formatNumber(MAX_CSV_ROWS)} rows. Add a filter, or use schedgate usage.`;
    throw new RpcError("resource_exhausted", message);
  }

  const resourceKeys = listResourceKeys(rows);
  const customHeadings = resourceKeys.slice(2).map((key) => `${key}_seconds`);
  const headings = ["external", "job_count", "memory_mb_seconds", "vcore_seconds", ...customHeadings];
  const records = rows.map((row) => [
    ...dimensions.map(({ getText }) => getText(row) ?? ""),
    row.external ?? false,
    Number(row.jobCount ?? 0),
    ...resourceKeys.map((key) => getResourceType(key).getAmount(getResourceSeconds(row))),
  ]);
  return formatCsv([[...dimensions.map(({ name }) => name), ...headings], ...records]);
}

/** @extends {Component<Report, DownloadState>} */
class CsvButton extends Component {
  async #downloadCsv() {
    if (this.state.isLoading) return;

    this.setState({ isLoading: true, error: undefined });
    try {
      const url = URL.createObjectURL(new Blob([await fetchCsv(this.props)], { type: "text/csv" }));
      Object.assign(document.createElement("a"), { href: url, download: this.props.fileName }).click();
      URL.revokeObjectURL(url);
    } catch (error) {
      if (!(error instanceof RpcError)) throw error;
      this.setState({ error });
    } finally {
      this.setState({ isLoading: false });
    }
  }

  render() {
    const { isLoading, error } = this.state;
    const button = h("button", { onClick: () => this.#downloadCsv() }, isLoading ? "Loading…" : "Download CSV");
    return h("div", { class: "actions" }, error && ui.renderError(error), button);
  }
}
