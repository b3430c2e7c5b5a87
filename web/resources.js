// Reads and formats the API's `Resources` message.

import { formatBandwidth, formatBytes, formatCount, formatNumber, formatRounded, selectByteUnit } from "./format.js";

/**
 * @typedef {object} ResourceType
 * @property {string} key A field of `Resources`, or a key of its `custom` map.
 * @property {string} name
 * @property {string} apiName The `resource` of a `LoadMetric`.
 * @property {(resources: pb.ResourcesJson | undefined) => number} getAmount
 * @property {(amount: number) => string} formatAmount
 * @property {(amount: number) => string} formatWithUnit For text that does not also show `name`.
 */

/** @type {ResourceType[]} */
const STANDARD_TYPES = [
  {
    key: "memoryMb",
    name: "memory",
    apiName: "memory",
    getAmount: (resources) => Number(resources?.memoryMb ?? 0),
    formatAmount: formatBytes,
    formatWithUnit: formatBytes,
  },
  {
    key: "vcores",
    name: "vcores",
    apiName: "vcores",
    getAmount: (resources) => Number(resources?.vcores ?? 0),
    formatAmount: formatNumber,
    formatWithUnit: (amount) => formatCount(amount, "vcore"),
  },
  {
    key: "diskMb",
    name: "disk",
    apiName: "disk-mb",
    getAmount: (resources) => Number(resources?.diskMb ?? 0),
    formatAmount: formatBytes,
    formatWithUnit: (amount) => `${formatBytes(amount)} disk`,
  },
  {
    key: "networkMbps",
    name: "network",
    apiName: "network-mbps",
    getAmount: (resources) => Number(resources?.networkMbps ?? 0),
    formatAmount: formatBandwidth,
    formatWithUnit: formatBandwidth,
  },
];

/**
 * @param {string} key
 * @returns {ResourceType}
 */
export function getResourceType(key) {
  const standardType = STANDARD_TYPES.find((type) => type.key === key);
  if (standardType) return standardType;

  const name = key.replace(/^yarn\.io\//, "");
  return {
    key,
    name,
    apiName: key,
    getAmount: (resources) => getCustomAmount(resources?.custom ?? {}, key),
    formatAmount: formatNumber,
    formatWithUnit: (amount) => `${formatNumber(amount)} ${name}`,
  };
}

/**
 * @param {Record<string, Numeric>} customAmounts
 * @param {string} key User input, so inherited properties such as `constructor` must not match.
 */
function getCustomAmount(customAmounts, key) {
  return Object.hasOwn(customAmounts, key) ? Number(customAmounts[key]) : 0;
}

/**
 * Returns the resource types that have a positive amount in `resources`.
 * @param {pb.ResourcesJson | undefined} resources
 */
export function listResourceTypes(resources) {
  const customTypes = Object.keys(resources?.custom ?? {}).map(getResourceType);
  return [...STANDARD_TYPES, ...customTypes].filter((type) => type.getAmount(resources) > 0);
}

/**
 * Formats an amount for comparison with others. Unlike `formatAmount`, it never uses a smaller unit to
 * avoid rounding.
 * @param {ResourceType} type
 * @param {number} amount
 */
export function formatRoundedAmount(type, amount) {
  if (type.formatAmount !== formatBytes || amount === 0) return type.formatAmount(amount);

  const unit = selectByteUnit(amount);
  return `${formatRounded(amount / unit.size)} ${unit.name}`;
}

/**
 * @param {(pb.ResourcesJson | undefined)[]} resourcesList
 * @returns {pb.ResourcesJson}
 */
export function sumResources(resourcesList) {
  /** @param {ResourceType} type */
  const sumEntry = (type) => [type.key, resourcesList.reduce((sum, resources) => sum + type.getAmount(resources), 0)];
  const customKeys = new Set(resourcesList.flatMap((resources) => Object.keys(resources?.custom ?? {})));
  const custom = Object.fromEntries([...customKeys].map(getResourceType).map(sumEntry));
  return { ...Object.fromEntries(STANDARD_TYPES.map(sumEntry)), custom };
}

/** @param {pb.ResourcesJson | undefined} resources */
export function formatResources(resources, emptyText = "0") {
  const amounts = listResourceTypes(resources).map((type) => type.formatWithUnit(type.getAmount(resources)));
  return amounts.join(", ") || emptyText;
}
