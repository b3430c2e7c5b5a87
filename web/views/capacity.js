// Components shared by the views of queues: usage against guarantee and maximum, and status badges.

import { renderLegend } from "../charts.js";
import { formatNumber, formatPercent } from "../format.js";
import { renderBadge, renderLink, renderMutedText, renderStateBadge } from "../widgets.js";

/**
 * Returns the queue's capacities and usage in one partition, or an empty object if it has none there.
 * @param {pb.QueueJson} queue
 * @param {string} partitionName
 * @returns {pb.QueuePartitionJson}
 */
export function getQueuePartition(queue, partitionName) {
  return queue.partitions?.find(({ partition = "" }) => partition === partitionName) ?? {};
}

/**
 * Returns the text and layers of the capacity bar for one resource type.
 * @param {pb.QueuePartitionJson} queuePartition
 * @param {import("../resources.js").ResourceType} resourceType
 */
export function buildCapacityBar(queuePartition, resourceType) {
  const { getAmount, formatAmount } = resourceType;
  const used = getAmount(queuePartition.used);
  const guarantee = getAmount(queuePartition.effectiveMin);
  const maximum = getAmount(queuePartition.effectiveMax);

  return {
    text: `${formatAmount(used)} used, ${formatAmount(guarantee)} guaranteed, ${formatAmount(maximum)} maximum`,
    layers: [
      { className: "maximum", amount: maximum },
      { className: "guarantee", amount: guarantee },
      { className: "usage excess", amount: used > guarantee ? used : 0 },
      { className: "usage", amount: Math.min(used, guarantee) },
    ],
  };
}

/**
 * Formats `used` as a percentage of `total`, or returns an empty string if `total` is 0.
 * @param {number} used
 * @param {number} total
 */
export function formatUtilization(used, total) {
  return total > 0 ? formatPercent(used / total) : "";
}

/**
 * Renders a number of jobs as a link to their list.
 * @param {Params} filter
 * @param {Numeric} jobCount
 */
export function renderJobCount(filter, jobCount) {
  return Number(jobCount) > 0 ? renderLink("jobs", filter, formatNumber(jobCount)) : renderMutedText("0");
}

export function renderCapacityLegend() {
  return renderLegend([
    { className: "usage", text: "Used" },
    { className: "usage excess", text: "Used above guarantee" },
    { className: "guarantee", text: "Guarantee" },
    { className: "maximum", text: "Maximum" },
  ]);
}

/** @param {pb.QueueJson} queue */
export function renderQueueBadges(queue) {
  return [
    queue.state && queue.state !== "QUEUE_STATE_RUNNING" && renderStateBadge(queue.state),
    queue.paused && renderBadge("paused", "warning"),
    queue.observe && renderBadge("observe mode"),
    queue.created && renderBadge("auto-created"),
  ];
}
