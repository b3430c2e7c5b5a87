// The list of clusters and the view of one cluster: its state, and its usage in each partition.

import { fetchCaller } from "../actions/caller.js";
import { renderClusterButtons } from "../actions/cluster.js";
import { renderLegend, renderMeters } from "../charts.js";
import { h } from "../dom.js";
import { formatCount, formatEnum, formatLabels, formatNumber, formatPartition } from "../format.js";
import { sumResources } from "../resources.js";
import { renderUsageSection } from "../usage-chart.js";
import * as ui from "../widgets.js";

const LEGEND_ENTRIES = [
  { className: "usage", text: "Jobs of this gateway" },
  { className: "usage external", text: "External usage" },
];

/** @type {View} */
export async function renderClustersView(api) {
  const clusters = await api.listItems("ClusterService/ListClusters", "clusters", { withoutQueues: true });
  const activeCount = clusters.filter((cluster) => cluster.state === "CLUSTER_STATE_ACTIVE").length;
  const summary = `${formatCount(clusters.length, "cluster")}, ${formatNumber(activeCount)} active`;
  const heading = ui.renderHeading("Clusters", ui.renderMutedText(summary));

  if (clusters.length === 0) {
    const configFile = h("code", {}, "schedgate.toml");
    return [heading, ui.renderEmptyState("There are no clusters yet. Add one to ", configFile, ", or start an agent.")];
  }
  return [heading, ui.renderColumns(clusters.map(renderClusterCard)), renderLegend(LEGEND_ENTRIES)];
}

/** @type {View} */
export async function renderClusterView(api, params) {
  const [{ cluster = {} }, caller] = await Promise.all([
    api.callRpc("ClusterService/GetCluster", { id: params.id }),
    fetchCaller(api),
  ]);
  const capacity = sumResources((cluster.partitions ?? []).map((partition) => partition.capacity));

  return [
    ui.renderHeading(cluster.id, renderAnnotations(cluster), renderClusterButtons(caller, cluster)),
    renderStatusNotice(cluster),
    ui.renderColumns(
      ui.renderSection("Usage", renderPartitions(cluster), renderLegend(LEGEND_ENTRIES)),
      ui.renderSection("Details", renderDetails(cluster)),
    ),
    renderUsageSection(params, { cluster: cluster.id }, [{ name: "Current capacity", resources: capacity }]),
  ];
}

/** @param {pb.ClusterJson} cluster */
function renderAnnotations(cluster) {
  return [ui.renderClusterBadges(cluster), ui.renderMutedText(formatEnum(cluster.kind))];
}

/** @param {pb.ClusterJson} cluster */
function renderClusterCard(cluster) {
  return h(
    "section",
    { key: cluster.id },
    h("h2", {}, ui.renderClusterLink(cluster.id), renderAnnotations(cluster)),
    renderStatusNotice(cluster),
    renderPartitions(cluster),
    renderDetails(cluster),
  );
}

/** @param {pb.ClusterJson} cluster */
function renderStatusNotice({ id, state, message, jobs }) {
  if (state !== "CLUSTER_STATE_CORDONED") return message && ui.renderNotice(message);

  const progress = jobs
    ? ["Draining: ", ui.renderLink("jobs", { cluster: id, state: "unfinished" }, formatCount(jobs, "job")), " left."]
    : "Drained: it has no unfinished job.";
  return ui.renderNotice(message && [message, h("br", {})], progress);
}

/** @param {pb.ClusterJson} cluster */
function renderDetails(cluster) {
  const { id } = cluster;
  return ui.renderDescriptionList([
    ["Jobs", ui.renderLink("jobs", { cluster: id, state: "released" }, formatNumber(cluster.jobs))],
    ["Starting jobs", ui.renderLink("jobs", { cluster: id, state: "starting" }, formatNumber(cluster.startingJobs))],
    ["Pending in the cluster", cluster.pendingApplications && formatNumber(cluster.pendingApplications)],
    ["Reserved for", ui.renderJobLink(cluster.reservedFor)],
    ["Labels", formatLabels(cluster.labels)],
    ["Last report", ui.renderRelativeTime(cluster.reportTime) ?? "none"],
  ]);
}

/** @param {pb.ClusterJson} cluster */
function renderPartitions({ partitions = [] }) {
  if (partitions.length === 0) return h("p", { class: "muted" }, "It has not reported its capacity.");

  const hasNamedPartition = partitions.some(({ partition }) => partition);
  return partitions.map((clusterPartition) => [
    hasNamedPartition && h("h3", {}, formatPartition(clusterPartition.partition)),
    renderPartitionUsage(clusterPartition),
  ]);
}

/** @param {pb.ClusterPartitionJson} clusterPartition */
function renderPartitionUsage(clusterPartition) {
  return renderMeters(clusterPartition.capacity, ({ getAmount, formatAmount }) => {
    const gatewayUsage = getAmount(clusterPartition.charged);
    const externalUsage = getAmount(clusterPartition.outsideUse);
    const totalUsage = gatewayUsage + externalUsage;

    return {
      text: `${formatAmount(totalUsage)} of ${formatAmount(getAmount(clusterPartition.capacity))}`,
      layers: [
        { className: "usage external", amount: externalUsage > 0 ? totalUsage : 0 },
        { className: "usage", amount: gatewayUsage },
      ],
    };
  });
}
