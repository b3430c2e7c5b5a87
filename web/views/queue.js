// The queue view: capacity, usage over time, children, each user's usage against the user limit, settings and history.

import { fetchCaller } from "../actions/caller.js";
import { renderPauseButton } from "../actions/queue.js";
import { renderMeters } from "../charts.js";
import { h } from "../dom.js";
import { countRunningJobs, formatExact, formatNumber, formatPercent } from "../format.js";
import { formatResources, listResourceTypes, sumResources } from "../resources.js";
import { renderUsageSection } from "../usage-chart.js";
import * as ui from "../widgets.js";
import {
  buildCapacityBar,
  getQueuePartition,
  renderCapacityLegend,
  renderJobCount,
  renderQueueBadges,
} from "./capacity.js";
import { parseMetric, renderPartitionSelect, toLoadMetric } from "./metric.js";
import { loadHistorySection } from "./queue-history.js";
import { renderQueueTable } from "./queue-tree.js";
import { QUEUE_COLUMN, renderUserLimitTable, USER_COLUMN, USERS_PER_PAGE } from "./user-limits.js";

const MAX_CHILDREN = 10;
const ORDER_OPTIONS = [
  { value: "", text: "by usage" },
  { value: "name", text: "by name" },
];

/** @typedef {import("../api.js").ApiClient} ApiClient */
/** @typedef {import("./metric.js").Metric} Metric */

/** @type {View} */
export async function renderQueueView(api, params) {
  const { path = "root" } = params;
  const [{ queue = {} }, caller] = await Promise.all([
    api.callRpc("QueueService/GetQueue", { path }),
    fetchCaller(api, { queue: path }),
  ]);
  const metric = parseMetric(queue, params);
  const [{ policy }, childrenSection, usersSection, historySection] = await Promise.all([
    api.findResource("PolicyService/GetPolicy", { queue: queue.path, effective: true }),
    !queue.leaf && loadChildrenSection(api, queue, metric),
    loadUsersSection(api, queue, metric, params),
    loadHistorySection(api, caller, queue),
  ]);

  const { partitions = [] } = queue;
  const queuePartition = getQueuePartition(queue, metric.partition);
  return [
    ui.renderHeading(
      renderBreadcrumbs(queue.path ?? path, params.partition),
      renderQueueBadges(queue),
      h("div", { class: "actions" }, renderPauseButton(caller, queue)),
    ),
    queue.paused && ui.renderNotice("Paused: jobs are accepted but not assigned. ", queue.pauseReason),
    renderCapacitySection(queue, metric),
    renderUsageSection(params, { queue: queue.path }, [
      { name: "Current guarantee", resources: sumResources(partitions.map(({ effectiveMin }) => effectiveMin)) },
      { name: "Current maximum", resources: sumResources(partitions.map(({ effectiveMax }) => effectiveMax)) },
    ]),
    childrenSection,
    ui.renderColumns(
      ui.renderSection("Usage and limits", renderUsage(queue, queuePartition, policy)),
      ui.renderSection("Settings", renderSettings(queue)),
      queue.perReservation &&
        ui.renderSection("Each reservation", ui.renderDescriptionList(listUserSettings(queue.perReservation))),
    ),
    usersSection,
    historySection,
  ];
}

/**
 * @param {string} path
 * @param {string | undefined} partition
 */
function renderBreadcrumbs(path, partition) {
  const segments = path.split(".");
  const ancestorLinks = segments.slice(0, -1).map((segment, index) => {
    const ancestorPath = segments.slice(0, index + 1).join(".");
    return [ui.renderLink("queue", { path: ancestorPath, partition }, segment), "."];
  });
  return [ancestorLinks, segments.at(-1)];
}

/**
 * @param {pb.QueueJson} queue
 * @param {Metric} metric
 */
function renderCapacitySection(queue, metric) {
  const queuePartition = getQueuePartition(queue, metric.partition);
  const hasCapacity = listResourceTypes(queuePartition.effectiveMax).length > 0;
  return ui.renderSectionWithControls(
    "Capacity",
    ui.renderParamForm(renderPartitionSelect(queue, metric)),
    renderMeters(queuePartition.effectiveMax, (resourceType) => buildCapacityBar(queuePartition, resourceType)),
    hasCapacity ? renderCapacityLegend() : ui.renderEmptyState("This queue has no capacity in this partition."),
  );
}

/**
 * @param {ApiClient} api
 * @param {pb.QueueJson} parent
 * @param {Metric} metric
 */
async function loadChildrenSection(api, { path = "" }, metric) {
  const request = { parent: path, metric: toLoadMetric(metric), orderByUsage: true, pageSize: MAX_CHILDREN };
  const { queues = [], nextPageToken } = await api.callRpc("QueueService/ListQueues", request);
  const rows = queues.map((queue) => ({ queue, name: queue.path?.slice(path.length + 1) ?? "" }));

  const listParams = { find: `${path}.`, order: "usage", partition: metric.partition };
  return ui.renderSectionWithControls(
    nextPageToken ? "Children with the largest usage" : "Children",
    nextPageToken && ui.renderLink("queues", listParams, "All descendants"),
    rows.length > 0 ? renderQueueTable(rows, metric) : ui.renderEmptyState("This queue has no children."),
  );
}

/**
 * @param {ApiClient} api
 * @param {pb.QueueJson} queue
 * @param {Metric} metric
 * @param {Params} params
 */
async function loadUsersSection(api, queue, metric, { order, page }) {
  const { limits, nextPageToken } = await api.callRpc("QueueService/ListUserLimits", {
    queue: queue.path,
    ...toLoadMetric(metric),
    orderByUsage: order !== "name",
    pageSize: USERS_PER_PAGE,
    pageToken: page,
  });

  return ui.renderSectionWithControls(
    "Users",
    ui.renderParamForm(ui.renderSelect("Order", "order", ORDER_OPTIONS, order)),
    limits
      ? renderUserLimitTable(queue.leaf ? [USER_COLUMN] : [USER_COLUMN, QUEUE_COLUMN], limits)
      : ui.renderEmptyState("No user has an unfinished job in this queue."),
    ui.renderPagination(nextPageToken),
  );
}

/**
 * @param {pb.QueueJson} queue
 * @param {pb.QueuePartitionJson} queuePartition
 * @param {pb.PolicyJson | undefined} policy
 */
function renderUsage(queue, queuePartition, policy) {
  const guaranteedShare = formatPercent(queuePartition.absoluteCapacity);
  const maximumShare = formatPercent(queuePartition.absoluteMaxCapacity);

  return ui.renderDescriptionList([
    ["Used", formatResources(queuePartition.used)],
    ["Guarantee", renderCapacity(queuePartition.effectiveMin, queuePartition.configuredMin)],
    ["Maximum", renderCapacity(queuePartition.effectiveMax, queuePartition.configuredMax)],
    ["Share of partition", `${guaranteedShare}, up to ${maximumShare}`],
    ["Maximum user limit", queuePartition.userCeiling && formatResources(queuePartition.userCeiling)],
    ["Running jobs", renderJobCount({ queue: queue.path, state: "running" }, countRunningJobs(queue))],
    ["Starting jobs", renderJobCount({ queue: queue.path, state: "starting" }, queue.startingJobs)],
    ["Pending jobs", renderJobCount({ queue: queue.path, state: "queued" }, queue.waitingJobs)],
    [
      "Policy",
      policy?.revision
        ? ui.renderLink("policy", { queue: policy.queue }, policy.queue === "*" ? "* (default)" : policy.queue)
        : "none: uniform",
    ],
  ]);
}

/**
 * @param {pb.ResourcesJson | undefined} effectiveResources
 * @param {string | undefined} configuredValue
 */
function renderCapacity(effectiveResources, configuredValue) {
  return [
    formatResources(effectiveResources),
    configuredValue && ui.renderMutedText(` (configured as ${configuredValue})`),
  ];
}

/**
 * Hadoop's arithmetic can produce a negative limit, which admits no jobs.
 * @param {Numeric} limit
 */
function formatCountLimit(limit) {
  return limit === undefined ? "no limit" : formatNumber(Math.max(Number(limit), 0));
}

/**
 * @param {pb.ReservationLimitsJson} settings
 * @returns {[string, Content][]}
 */
function listUserSettings({ minimumUserLimitPercent, userLimitFactor, maxApplications, maxApplicationsPerUser }) {
  return [
    ["Minimum user limit", `${formatExact(minimumUserLimitPercent)}%`],
    ["User limit factor", userLimitFactor === -1 ? "none: up to the maximum" : formatExact(userLimitFactor)],
    ["Max applications", formatCountLimit(maxApplications)],
    ["Max applications per user", formatCountLimit(maxApplicationsPerUser)],
  ];
}

/** @param {pb.QueueJson} queue */
function renderSettings(queue) {
  return ui.renderDescriptionList([
    ...(queue.leaf ? listUserSettings(queue) : []),
    ["Max parallel applications", formatCountLimit(queue.maxParallelApps)],
    ["Maximum allocation", formatResources(queue.maximumAllocation, "not set")],
    ["Maximum priority", queue.maxPriority],
    ["Strict user limit", queue.strictUserLimit && "yes"],
    ["Preemptible", queue.preemptible && "yes"],
    ["Ordering", queue.orderingPolicy],
    ["Node labels", queue.accessiblePartitions?.join(", ")],
    ["Default label", queue.defaultPartition],
  ]);
}
