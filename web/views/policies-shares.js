// Stacked bars of a policy's shares and weights, by cluster.

import { renderLegend } from "../charts.js";
import { h } from "../dom.js";
import { formatExact, formatNumber, formatPercent } from "../format.js";
import * as ui from "../widgets.js";

const COLOR_COUNT = 8;
const MAX_LEGEND_ENTRIES = 12;
const NO_REPLAY = -1;

/** @type {Map<string, string>} Caches each cluster's color class, so that it has the same color in every bar. */
const colorClassByCluster = new Map();

/**
 * Returns an empty preview for a policy that routes nothing.
 * @param {import("../api.js").ApiClient} api
 * @param {pb.PolicyJson} policy
 * @returns {Promise<pb.PreviewPolicyResponseJson>}
 */
export async function fetchPreview(api, { queue, type, params, routable, deleted }, { withReplay = false } = {}) {
  if (deleted || !routable) return {};

  const replayJobs = withReplay ? undefined : NO_REPLAY;
  return api.callRpc("PolicyService/PreviewPolicy", { policy: { queue, type, params }, replayJobs });
}

/**
 * @param {pb.PolicyJson} policy
 * @param {pb.PreviewPolicyResponseJson} preview
 */
export function renderShares(policy, { shares = [], leafCount }) {
  if (policy.deleted) return h("div", {}, ui.renderBadge("deleted"), " Its jobs use the inherited policy, if any.");
  if (!policy.routable) return h("div", {}, ui.renderBadge("not routable", "error"), " ", policy.unroutableReason);

  const amounts = shares.map(({ cluster = "", share = 0 }) => ({ cluster, amount: Number(share) }));
  const leaves = leafCount === "1" ? "its only leaf" : `${formatNumber(leafCount)} leaves`;
  return h(
    "div",
    {},
    renderShareBar(amounts, formatPercent),
    leafCount && h("span", { class: "subtext" }, `Over ${leaves}, by the hash of each full path.`),
  );
}

/** @param {pb.PolicyWeightsJson} weights */
export function renderWeights({ router = {} }) {
  const clusters = Object.keys(router).sort();
  const amounts = clusters.map((cluster) => ({ cluster, amount: Number(router[cluster]) }));
  return renderShareBar(amounts, formatExact);
}

/** @param {string} cluster */
function getColorClass(cluster) {
  const colorClass = colorClassByCluster.get(cluster) ?? `color-${colorClassByCluster.size % COLOR_COUNT}`;
  colorClassByCluster.set(cluster, colorClass);
  return colorClass;
}

/**
 * Renders one segment for each positive amount.
 * @param {{ cluster: string, amount: number }[]} amounts
 * @param {(amount: number) => string} formatAmount
 */
function renderShareBar(amounts, formatAmount) {
  const positiveAmounts = amounts.filter(({ amount }) => amount > 0);
  if (positiveAmounts.length === 0) return h("div", { class: "muted" }, "No cluster receives jobs.");

  const totalAmount = positiveAmounts.reduce((sum, { amount }) => sum + amount, 0);
  const segments = positiveAmounts.map(({ cluster, amount }) => ({
    className: getColorClass(cluster),
    text: `${cluster} ${formatAmount(amount)}`,
    width: `${(100 * amount) / totalAmount}%`,
  }));
  const segmentElements = segments.map(({ className, text, width }) =>
    h("span", { class: className, title: text, style: { width } }),
  );

  const omittedCount = segments.length - MAX_LEGEND_ENTRIES;
  const omittedEntries = omittedCount > 0 ? [{ className: "", text: `and ${formatNumber(omittedCount)} more` }] : [];
  const legend = renderLegend([...segments.slice(0, MAX_LEGEND_ENTRIES), ...omittedEntries]);
  return [h("div", { class: "split" }, segmentElements), legend];
}
