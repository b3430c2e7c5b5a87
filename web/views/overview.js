// The overview: the fleet's usage against its capacity, the most utilized queues, top users and pending reasons.

import { hasErrorCode, TRANSIENT_CODES } from "../api.js";
import { renderBar } from "../charts.js";
import { h } from "../dom.js";
import { countRunningJobs, formatCount, formatEnum, formatNumber, formatPartition, formatPercent } from "../format.js";
import { formatRoundedAmount, listResourceTypes, sumResources } from "../resources.js";
import { renderUsageSection } from "../usage-chart.js";
import * as ui from "../widgets.js";
import {
  buildCapacityBar,
  formatUtilization,
  getQueuePartition,
  renderCapacityLegend,
  renderJobCount,
} from "./capacity.js";
import { parseMetric, renderPartitionSelect, renderResourceSelect, toLoadMetric } from "./metric.js";
import { renderSearchForm } from "./search-form.js";

const MAX_ROWS = 6;
const NEARLY_FULL_FRACTION = 0.9;

/** @type {Record<pb.WaitReasonJson, string>} */
const REASON_NAMES = {
  WAIT_REASON_UNSPECIFIED: "Not blocked",
  WAIT_REASON_USER_LIMIT: "User limit",
  WAIT_REASON_QUEUE_MAXIMUM: "Queue maximum",
  WAIT_REASON_QUEUE_PARALLEL_JOBS: "Parallel jobs of the queue",
  WAIT_REASON_USER_PARALLEL_JOBS: "Parallel jobs of the user",
  WAIT_REASON_CLUSTER_ROOM: "Insufficient cluster capacity",
  WAIT_REASON_NO_CLUSTER: "No eligible cluster",
  WAIT_REASON_POLICY: "Routing policy",
  WAIT_REASON_PAUSED: "Queue paused",
  WAIT_REASON_BEHIND_EARLIER_JOB: "Blocked by earlier jobs",
  WAIT_REASON_SIZES_UNKNOWN: "Resources unresolved",
  WAIT_REASON_RESTORED: "Restore hold",
  WAIT_REASON_RETRY_DELAY: "Retry delay",
  WAIT_REASON_CLUSTER_PARALLEL_JOBS: "Parallel jobs in the cluster's queue",
  WAIT_REASON_CLUSTER_QUEUE_MASTERS: "ApplicationMaster limit of the queue",
  WAIT_REASON_CLUSTER_USER_MASTERS: "ApplicationMaster limit of the user",
};

/** @type {Column<pb.ClusterJson>[]} */
const CLUSTER_COLUMNS = [
  { title: "Cluster", renderCell: ({ id }) => ui.renderClusterLink(id), className: "primary-column" },
  { title: "State", renderCell: ui.renderClusterBadges },
  { title: "Kind", renderCell: ({ kind }) => formatEnum(kind) },
  { title: "Cause", renderCell: ({ message }) => message, className: "wide" },
  {
    title: "Last report",
    renderCell: ({ reportTime }) => ui.renderRelativeTime(reportTime) ?? "none",
    className: "number",
  },
  {
    title: "Jobs",
    renderCell: ({ id, jobs }) => renderJobCount({ cluster: id, state: "released" }, jobs),
    className: "number",
  },
];

/** @typedef {import("../api.js").ApiClient} ApiClient */
/** @typedef {import("./metric.js").Metric} Metric */

/** @type {View} */
export async function renderOverviewView(api, params) {
  const [{ root, metric, summary }, clusters, pendingSection] = await Promise.all([
    fetchSummary(api, params),
    api.listItems("ClusterService/ListClusters", "clusters", { withoutQueues: true }),
    loadPendingSection(api),
  ]);
  const partitions = clusters.flatMap((cluster) => cluster.partitions ?? []);
  const capacity = sumResources(partitions.map((partition) => partition.capacity));
  const unhealthyClusters = clusters.filter(({ state, message }) => state !== "CLUSTER_STATE_ACTIVE" || message);

  return [
    ui.renderHeading("Overview"),
    h(
      "div",
      { class: "search-row" },
      renderSearchForm(),
      ui.renderParamForm(renderPartitionSelect(root, metric), renderResourceSelect(capacity, metric)),
    ),
    clusters.length === 0 && ui.renderNotice("There are no clusters yet. Add one to the settings, or start an agent."),
    renderTotals(root, clusters, metric),
    renderNearlyFullNotice(partitions, metric),
    unhealthyClusters.length > 0 && renderUnhealthyClusters(unhealthyClusters),
    renderUsageSection(params, {}, [{ name: "Current capacity, all partitions", resources: capacity }]),
    ui.renderColumns(
      renderFullestQueues(root, summary, metric),
      renderStarvedQueues(summary, metric),
      renderTopUsers(summary.topUsers ?? [], metric),
      pendingSection,
    ),
  ];
}

/**
 * @param {ApiClient} api
 * @param {Params} params
 */
async function fetchSummary(api, params) {
  const { queue: root = {} } = await api.callRpc("QueueService/GetQueue", { path: "root" });
  const metric = parseMetric(root, params);
  const summary = await api.callRpc("QueueService/GetLoadSummary", {
    metric: toLoadMetric(metric),
    maxItems: MAX_ROWS,
  });
  return { root, metric, summary };
}

/**
 * @param {pb.QueueJson} root
 * @param {pb.ClusterJson[]} clusters
 * @param {Metric} metric
 */
function renderTotals(root, clusters, metric) {
  const { resourceType } = metric;
  const { name, getAmount } = resourceType;
  const allPartitions = clusters.flatMap((cluster) => cluster.partitions ?? []);
  const totals = sumPartitions(allPartitions.filter(({ partition = "" }) => partition === metric.partition));
  const [used, capacity] = [totals.used, totals.capacity].map(getAmount);
  const activeCount = clusters.filter(({ state }) => state === "CLUSTER_STATE_ACTIVE").length;

  return ui.renderStatCards([
    [
      `Used ${name}`,
      [
        formatUtilization(used, capacity),
        h("small", {}, `${formatRoundedAmount(resourceType, used)} of ${formatRoundedAmount(resourceType, capacity)}`),
      ],
    ],
    ["Running jobs", renderJobCount({ state: "running" }, countRunningJobs(root))],
    ["Starting jobs", renderJobCount({ state: "starting" }, root.startingJobs)],
    ["Pending jobs", renderJobCount({ state: "queued" }, root.waitingJobs)],
    [
      "Active clusters",
      ui.renderLink("clusters", {}, `${formatNumber(activeCount)} of ${formatNumber(clusters.length)}`),
    ],
  ]);
}

/** @param {pb.ClusterPartitionJson[]} partitions */
function sumPartitions(partitions) {
  return {
    used: sumResources(partitions.flatMap(({ charged, outsideUse }) => [charged, outsideUse])),
    capacity: sumResources(partitions.map(({ capacity }) => capacity)),
  };
}

/**
 * The totals and rankings show only `metric`, so this links to each other resource and partition that is nearly full.
 * @param {pb.ClusterPartitionJson[]} allPartitions
 * @param {Metric} metric
 */
function renderNearlyFullNotice(allPartitions, metric) {
  const links = [];
  for (const [partitionName, partitions] of Map.groupBy(allPartitions, ({ partition = "" }) => partition)) {
    const { used, capacity } = sumPartitions(partitions);
    const partition = formatPartition(partitionName);
    for (const { key, name, getAmount } of listResourceTypes(capacity)) {
      const fraction = getAmount(used) / getAmount(capacity);
      const isSelected = partitionName === metric.partition && key === metric.resourceType.key;
      if (isSelected || fraction < NEARLY_FULL_FRACTION) continue;

      const text = `${name} in partition ${partition}: ${formatPercent(fraction)}`;
      links.push(ui.renderLink("overview", { partition, resource: key }, text));
    }
  }
  return (
    links.length > 0 &&
    ui.renderNotice(
      "Nearly full: ",
      links.map((link, index) => [index > 0 && ", ", link]),
    )
  );
}

/** @param {pb.ClusterJson[]} clusters */
function renderUnhealthyClusters(clusters) {
  // Clusters with more jobs sort first, so that truncation retains them.
  const rows = clusters.toSorted((left, right) => Number(right.jobs ?? 0) - Number(left.jobs ?? 0)).slice(0, MAX_ROWS);
  return ui.renderSectionWithControls(
    ["Unhealthy clusters", ui.renderBadge(formatNumber(clusters.length), "error")],
    clusters.length > MAX_ROWS && ui.renderLink("clusters", {}, "All clusters"),
    ui.renderTable(CLUSTER_COLUMNS, rows, { getKey: ({ id }) => id, className: "ranking" }),
  );
}

/**
 * @param {pb.QueueJson} root
 * @param {pb.GetLoadSummaryResponseJson} summary
 * @param {Metric} metric
 */
function renderFullestQueues(root, { fullestLeaves, leafCounts }, metric) {
  const { name, getAmount } = metric.resourceType;
  const isLimited = getAmount(getQueuePartition(root, metric.partition).effectiveMax) > 0;
  const counts = `${formatNumber(leafCounts?.nearMaximum)} near maximum, ${formatNumber(leafCounts?.aboveGuarantee)} above guarantee`;
  return ui.renderSection(
    ["Fullest queues", ui.renderMutedText(counts)],
    fullestLeaves
      ? [renderLeafTable(fullestLeaves, metric, "Of maximum", "effectiveMax"), renderCapacityLegend()]
      : ui.renderEmptyState(
          isLimited ? `No queue uses ${name}.` : `No queue has a maximum of ${name} in this partition.`,
        ),
  );
}

/**
 * @param {pb.GetLoadSummaryResponseJson} summary
 * @param {Metric} metric
 */
function renderStarvedQueues({ starvedLeaves, leafCounts }, metric) {
  return ui.renderSection(
    ["Starved queues", ui.renderMutedText(`${formatNumber(leafCounts?.starved)} below guarantee with pending jobs`)],
    starvedLeaves
      ? renderLeafTable(starvedLeaves, metric, "Of guarantee", "effectiveMin")
      : ui.renderEmptyState("No queue is starved."),
  );
}

/**
 * @param {pb.LeafLoadJson[]} leaves
 * @param {Metric} metric
 * @param {string} scaleTitle
 * @param {"effectiveMin" | "effectiveMax"} scaleField The capacity that usage is compared with.
 */
function renderLeafTable(leaves, { partition, resourceType }, scaleTitle, scaleField) {
  const { getAmount } = resourceType;
  /** @param {pb.LeafLoadJson} leaf */
  const renderUsageBar = (leaf) => {
    const { text, layers } = buildCapacityBar(leaf, resourceType);
    return renderBar(text, getAmount(leaf[scaleField]), layers);
  };

  /** @type {Column<pb.LeafLoadJson>[]} */
  const columns = [
    {
      title: "Queue",
      renderCell: ({ queue, paused }) => [
        ui.renderQueueLink(queue, partition),
        " ",
        paused && ui.renderBadge("paused", "warning"),
      ],
      className: "primary-column",
    },
    { title: "Usage", renderCell: renderUsageBar, className: "wide" },
    {
      title: "Used",
      renderCell: ({ used }) => formatRoundedAmount(resourceType, getAmount(used)),
      className: "number",
    },
    {
      title: scaleTitle,
      renderCell: (leaf) => formatUtilization(getAmount(leaf.used), getAmount(leaf[scaleField])),
      className: "number",
    },
    {
      title: "Pending",
      renderCell: ({ queue, waitingJobs }) => renderJobCount({ queue, state: "queued" }, waitingJobs),
      className: "number",
    },
  ];
  return ui.renderTable(columns, leaves, { getKey: ({ queue }) => queue, className: "ranking" });
}

/**
 * @param {pb.UserLoadJson[]} users
 * @param {Metric} metric
 */
function renderTopUsers(users, { partition, resourceType }) {
  const { key, name, getAmount } = resourceType;
  if (users.length === 0) return ui.renderSection("Top users", ui.renderEmptyState(`No user uses ${name}.`));

  /** @type {Column<pb.UserLoadJson>[]} */
  const columns = [
    {
      title: "User",
      renderCell: ({ user }) =>
        ui.renderLink("user", { name: user, partition: formatPartition(partition), resource: key }, user),
      className: "primary-column",
    },
    {
      title: "Usage",
      renderCell: ({ used }) =>
        renderAmountBar(formatRoundedAmount(resourceType, getAmount(used)), getAmount(used), getAmount(users[0].used)),
      className: "wide",
    },
    {
      title: "Used",
      renderCell: ({ used }) => formatRoundedAmount(resourceType, getAmount(used)),
      className: "number",
    },
    {
      title: "Active jobs",
      renderCell: ({ user, runningJobs }) => renderJobCount({ user, state: "released" }, runningJobs),
      className: "number",
    },
  ];
  return ui.renderSection(
    "Top users",
    ui.renderTable(columns, users, { getKey: ({ user }) => user, className: "ranking" }),
  );
}

/**
 * Only the leader counts the reasons. The other sections still render while it is unavailable or overloaded.
 * @param {ApiClient} api
 */
async function loadPendingSection(api) {
  let content;
  try {
    content = renderPendingReasons(await api.callRpc("QueueService/CountPendingReasons", {}));
  } catch (error) {
    if (!hasErrorCode(error, ...TRANSIENT_CODES)) throw error;
    content = ui.renderEmptyState(`No reasons: ${error.message}`);
  }
  return ui.renderSection("Pending jobs by reason", content);
}

/** @param {pb.CountPendingReasonsResponseJson} response */
function renderPendingReasons({ counts, waitingJobs, sampledJobs }) {
  if (!counts) return ui.renderEmptyState("No job is pending.");

  const isEstimate = Number(sampledJobs) < Number(waitingJobs);
  /** @param {pb.PendingReasonCountJson} entry */
  const getShare = ({ count }) => Number(count) / Number(sampledJobs);
  /** @param {pb.PendingReasonCountJson} entry */
  const formatJobCount = (entry) =>
    isEstimate
      ? `about ${formatNumber((getShare(entry) * Number(waitingJobs)).toPrecision(2))}`
      : formatNumber(entry.count);

  /** @type {Column<pb.PendingReasonCountJson>[]} */
  const columns = [
    {
      title: "Reason",
      renderCell: ({ reason = "WAIT_REASON_UNSPECIFIED" }) => REASON_NAMES[reason],
      className: "primary-column",
    },
    {
      title: "Share",
      renderCell: (entry) => renderAmountBar(formatPercent(getShare(entry)), getShare(entry), 1),
      className: "wide",
    },
    { title: "Jobs", renderCell: formatJobCount, className: "number" },
    { title: "Example", renderCell: ({ exampleJobId }) => ui.renderJobLink(exampleJobId), className: "number" },
  ];
  return [
    ui.renderTable(columns, counts, { getKey: ({ reason }) => reason, className: "ranking" }),
    isEstimate && ui.renderFootnote(`Estimated from a sample of ${formatCount(sampledJobs, "job")}.`),
  ];
}

/**
 * @param {string} label
 * @param {number} amount
 * @param {number} scaleMax
 */
function renderAmountBar(label, amount, scaleMax) {
  return renderBar(label, scaleMax, [{ className: "usage", amount }]);
}
