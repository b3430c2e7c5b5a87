// The table of queues: a tree that the user can expand, or a flat list.

import { renderBar } from "../charts.js";
import { h } from "../dom.js";
import { countRunningJobs, formatNumber, formatPartition } from "../format.js";
import { formatRoundedAmount } from "../resources.js";
import { refreshView } from "../route.js";
import * as ui from "../widgets.js";
import {
  buildCapacityBar,
  formatUtilization,
  getQueuePartition,
  renderCapacityLegend,
  renderJobCount,
  renderQueueBadges,
} from "./capacity.js";
import { toggleRow } from "./queue-loader.js";

const MAX_INDENT_LEVELS = 8;

/** @typedef {import("./queue-loader.js").QueueRow} QueueRow */
/** @typedef {import("./metric.js").Metric} Metric */

/**
 * @param {QueueRow[]} rows
 * @param {Metric} metric
 * @param {number} [totalCapacity] The scale of every bar. Without it, each bar's scale is twice its queue's guarantee,
 *   so that a bar is visible even with thousands of queues.
 */
export function renderQueueTable(rows, metric, totalCapacity) {
  const options = { getKey: (/** @type {QueueRow} */ row) => row.queue.path, className: "tree" };
  return [ui.renderTable(buildColumns(metric, totalCapacity), rows, options), renderCapacityLegend()];
}

/**
 * @param {Metric} metric
 * @param {number | undefined} totalCapacity
 * @returns {Column<QueueRow>[]}
 */
function buildColumns(metric, totalCapacity) {
  const { resourceType } = metric;
  const { name, getAmount } = resourceType;
  /** @param {QueueRow} row */
  const getPartition = (row) => getQueuePartition(row.queue, metric.partition);

  /** @param {QueueRow} row */
  const renderUsageBar = (row) => {
    const { effectiveMin, effectiveMax, used } = getPartition(row);
    const { text, layers } = buildCapacityBar(getPartition(row), metric.resourceType);
    const ownScale = 2 * getAmount(effectiveMin) || getAmount(effectiveMax) || getAmount(used);
    return renderBar(text, totalCapacity ?? ownScale, layers);
  };
  /** @param {QueueRow} row */
  const renderUtilization = (row) => {
    const { used, effectiveMin } = getPartition(row);
    return formatUtilization(getAmount(used), getAmount(effectiveMin));
  };
  /** @type {(title: string, field: "used" | "effectiveMin" | "effectiveMax") => Column<QueueRow>} */
  const buildAmountColumn = (title, field) => ({
    title,
    renderCell: (row) => formatRoundedAmount(resourceType, getAmount(getPartition(row)[field])),
    className: "number",
  });
  /** @type {(title: string, state: string, countJobs: (queue: pb.QueueJson) => Numeric) => Column<QueueRow>} */
  const buildCountColumn = (title, state, countJobs) => ({
    title,
    renderCell: ({ queue }) => renderJobCount({ queue: queue.path, state }, countJobs(queue)),
    className: "number",
  });

  const barTitle = totalCapacity === undefined ? "Usage against guarantee" : `Share of total ${name}`;
  return [
    { title: "Queue", renderCell: (row) => renderQueueName(row, metric), className: "primary-column" },
    { title: barTitle, renderCell: renderUsageBar, className: "wide" },
    buildAmountColumn("Used", "used"),
    { title: "Of guarantee", renderCell: renderUtilization, className: "number" },
    buildAmountColumn("Guarantee", "effectiveMin"),
    buildAmountColumn("Maximum", "effectiveMax"),
    buildCountColumn("Running", "running", countRunningJobs),
    buildCountColumn("Starting", "starting", (queue) => queue.startingJobs),
    buildCountColumn("Pending", "queued", (queue) => queue.waitingJobs),
  ];
}

/**
 * @param {QueueRow} row
 * @param {Metric} metric
 */
function renderQueueName(row, { partition, resourceType }) {
  const { queue, depth } = row;
  const { defaultPartition } = queue;
  const resource = resourceType.key === "memoryMb" ? "" : resourceType.key;
  return h(
    "div",
    { class: "tree-node", style: { paddingLeft: `${Math.min(depth ?? 0, MAX_INDENT_LEVELS)}rem` } },
    depth !== undefined && renderToggle(row),
    ui.renderLink("queue", { path: queue.path, partition, resource }, row.name),
    renderQueueBadges(queue),
    defaultPartition &&
      defaultPartition !== partition &&
      ui.renderBadge(`default label ${formatPartition(defaultPartition)}`),
    !row.isExpanded && renderLeafCounts(queue.leafCounts),
  );
}

/**
 * Shows the status counts of the leaves under a collapsed parent.
 * @param {pb.LeafCountsJson} [leafCounts]
 */
function renderLeafCounts({ nearMaximum, aboveGuarantee, starved } = {}) {
  return [
    nearMaximum && ui.renderBadge(`${formatNumber(nearMaximum)} near maximum`, "error"),
    aboveGuarantee && ui.renderBadge(`${formatNumber(aboveGuarantee)} above guarantee`, "warning"),
    starved && ui.renderBadge(`${formatNumber(starved)} starved`, "info"),
  ];
}

/**
 * A leaf has a spacer of the button's width, so that the names of siblings align.
 * @param {QueueRow} row
 */
function renderToggle(row) {
  if (row.queue.leaf) return h("span", { class: "toggle" });

  const handleClick = () => {
    toggleRow(row);
    refreshView();
  };
  return h("button", {
    class: "toggle",
    "aria-label": `Queues in ${row.queue.path}`,
    "aria-expanded": row.isExpanded,
    onClick: handleClick,
  });
}
