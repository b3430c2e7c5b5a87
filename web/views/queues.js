// The queues view: the filter form, the totals, the queue tree, and the warnings about the queue configuration.

import { fetchCaller } from "../actions/caller.js";
import { getElement, h } from "../dom.js";
import { countRunningJobs, formatCount, formatNumber } from "../format.js";
import { formatRoundedAmount, listResourceTypes, sumResources } from "../resources.js";
import { replaceParams } from "../route.js";
import * as ui from "../widgets.js";
import { formatUtilization, getQueuePartition } from "./capacity.js";
import { parseMetric, renderPartitionSelect, renderResourceSelect, toLoadMetric } from "./metric.js";
import { canReadHistory } from "./queue-history.js";
import { QueueLoader, ROWS_PER_PAGE } from "./queue-loader.js";
import { renderQueueTable } from "./queue-tree.js";

const MAX_SEARCH_LENGTH = 256;
const ORDER_OPTIONS = [
  { value: "", text: "as configured" },
  { value: "usage", text: "by usage" },
];

/** @type {Column<pb.FindingJson>[]} */
const WARNING_COLUMNS = [
  { title: "Location", renderCell: ({ file, line }) => [file, line].filter(Boolean).join(":") },
  { title: "Setting", renderCell: ({ key }) => key && h("code", {}, key) },
  { title: "Message", renderCell: ({ message }) => message, className: "wide" },
];

/** @type {View} */
export async function renderQueuesView(api, params) {
  const [{ queues: [root] = [], queueCount, findings = [] }, caller] = await Promise.all([
    api.callRpc("QueueService/ListQueues", { pageSize: 1 }),
    fetchCaller(api),
  ]);
  const metric = parseMetric(root, params);
  const maxRows = Math.max(ROWS_PER_PAGE, Number.parseInt(params.rows ?? "") || 0);
  const request = { metric: toLoadMetric(metric), orderByUsage: params.order === "usage" };
  const loader = new QueueLoader(api, request, maxRows);

  const searchText = params.find?.trim();
  const isSmallTree = Number(queueCount) <= ROWS_PER_PAGE;
  const loadTree = () => (isSmallTree ? loader.loadSmallTree() : loader.loadLargeTree(root));
  const rows = await (searchText ? loader.loadSearchRows(searchText) : loadTree());

  const totalCapacity = metric.resourceType.getAmount(getQueuePartition(root, metric.partition).effectiveMax);
  const capacity = sumResources((root.partitions ?? []).map(({ effectiveMax }) => effectiveMax));
  const hasCapacity = listResourceTypes(capacity).length > 0;
  return [
    ui.renderHeading(
      "Queues",
      ui.renderMutedText(formatCount(queueCount, "queue")),
      canReadHistory(caller) && h("div", { class: "actions" }, ui.renderLink("queue-history", {}, "Revision history")),
    ),
    !hasCapacity && ui.renderNotice("No cluster has reported its capacity yet, so every queue's capacity is 0."),
    ui.renderParamForm(
      ui.renderInput("Find a queue", "find", params.find, { maxLength: MAX_SEARCH_LENGTH }),
      renderPartitionSelect(root, metric),
      renderResourceSelect(capacity, metric),
      ui.renderSelect("Order", "order", ORDER_OPTIONS, params.order),
    ),
    renderTotals(root, metric),
    rows.length === 0 && ui.renderEmptyState("No queue path matches."),
    rows.length > 0 && renderQueueTable(rows.slice(0, maxRows), metric, isSmallTree ? totalCapacity : undefined),
    rows.length > maxRows && renderShowMoreButton(maxRows),
    findings.length > 0 && renderWarnings(findings),
  ];
}

/**
 * @param {pb.QueueJson} root
 * @param {import("./metric.js").Metric} metric
 */
function renderTotals(root, { partition, resourceType }) {
  const { name, getAmount } = resourceType;
  const { used, effectiveMax } = getQueuePartition(root, partition);
  const utilization = formatUtilization(getAmount(used), getAmount(effectiveMax));
  return ui.renderStatCards([
    [`Total ${name}`, formatRoundedAmount(resourceType, getAmount(effectiveMax))],
    ["Used", [formatRoundedAmount(resourceType, getAmount(used)), h("small", {}, utilization)]],
    ["Running jobs", formatNumber(countRunningJobs(root))],
    ["Starting jobs", formatNumber(root.startingJobs)],
    ["Pending jobs", formatNumber(root.waitingJobs)],
  ]);
}

/** @param {number} rowCount */
function renderShowMoreButton(rowCount) {
  const handleClick = async () => {
    await replaceParams({ rows: String(rowCount + ROWS_PER_PAGE) });
    getElement("main").querySelector("tbody")?.rows[rowCount]?.querySelector("a")?.focus();
  };
  return h("div", { class: "pagination" }, h("button", { onClick: handleClick }, "Show more"));
}

/** @param {pb.FindingJson[]} warnings */
function renderWarnings(warnings) {
  const summary = h("summary", {}, `${formatCount(warnings.length, "warning")} about the queue configuration`);
  return h("details", { id: "warnings" }, summary, ui.renderTable(WARNING_COLUMNS, warnings));
}
