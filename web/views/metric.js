// The partition and the resource in which a view shows usage, from its parameters `partition` and `resource`.

import { formatPartition } from "../format.js";
import { getResourceType, listResourceTypes } from "../resources.js";
import { renderSelect } from "../widgets.js";

/** @typedef {{ partition: string, resourceType: import("../resources.js").ResourceType }} Metric */

/**
 * @param {pb.QueueJson} queue Determines the partition if `params` has none.
 * @param {Params} params
 * @returns {Metric}
 */
export function parseMetric(queue, { partition = getInitialPartition(queue), resource = "memoryMb" }) {
  // A URL has no empty parameters, so it names the unlabelled partition as the page does.
  return { partition: partition === formatPartition("") ? "" : partition, resourceType: getResourceType(resource) };
}

/**
 * Returns the queue's default label, or else its first partition that has capacity.
 * @param {pb.QueueJson} queue
 */
function getInitialPartition({ defaultPartition, partitions = [] }) {
  const hasCapacity = (/** @type {pb.QueuePartitionJson} */ { effectiveMax }) =>
    listResourceTypes(effectiveMax).length > 0;
  return defaultPartition ?? partitions.find(hasCapacity)?.partition ?? "";
}

/**
 * @param {Metric} metric
 * @returns {pb.LoadMetricJson}
 */
export function toLoadMetric({ partition, resourceType }) {
  return { partition, resource: resourceType.apiName };
}

/**
 * Renders nothing if the queue has only one partition.
 * @param {pb.QueueJson} queue
 * @param {Metric} metric
 */
export function renderPartitionSelect({ partitions = [] }, metric) {
  const options = partitions.map(({ partition }) => formatPartition(partition)).map((text) => ({ value: text, text }));
  return options.length > 1 && renderSelect("Partition", "partition", options, formatPartition(metric.partition));
}

/**
 * Offers each resource that has a positive amount in `capacity`.
 * @param {pb.ResourcesJson} capacity
 * @param {Metric} metric
 */
export function renderResourceSelect(capacity, metric) {
  const options = listResourceTypes(capacity).map(({ key, name }) => ({ value: key, text: name }));
  return options.length > 1 && renderSelect("Resource", "resource", options, metric.resourceType.key);
}
