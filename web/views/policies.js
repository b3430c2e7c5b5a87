// The lists of current and of deleted policies, and the view of one policy with its revision history.

import { fetchCaller, isAllowed } from "../actions/caller.js";
import { renderPolicyRollbackButton } from "../actions/policy.js";
import { h } from "../dom.js";
import { formatNumber, formatTimestamp } from "../format.js";
import * as ui from "../widgets.js";
import { fetchPreview, renderShares, renderWeights } from "./policies-shares.js";

/** @import { ApiClient } from "../api.js" */
/** @typedef {pb.PolicyJson & { preview: pb.PreviewPolicyResponseJson }} PolicyRow */

/** Small, because each listed policy needs one PreviewPolicy call for its shares. */
const PAGE_SIZE = 20;
const HADOOP_POLICY_CLASS = /^org\.apache\.hadoop\..*\.(\w+?)(Broadcast|Router)?Policy(Manager)?$/;

/** @type {Column<PolicyRow>[]} */
const POLICY_COLUMNS = [
  { title: "Queue", renderCell: renderPolicyLink, className: "primary-column" },
  { title: "Type", renderCell: renderPolicyType },
  { title: "Current share of jobs", renderCell: (row) => renderShares(row, row.preview), className: "wide" },
  { title: "Revision", renderCell: (policy) => formatNumber(policy.revision), className: "number" },
  { title: "Updated", renderCell: (policy) => ui.renderRelativeTime(policy.updateTime), className: "number" },
  { title: "Author", renderCell: (policy) => policy.author },
];

/** @type {Column<PolicyRow>[]} */
const DELETION_COLUMNS = [
  { title: "Queue", renderCell: renderPolicyLink, className: "primary-column" },
  { title: "Deleted", renderCell: (policy) => ui.renderRelativeTime(policy.updateTime), className: "nowrap" },
  { title: "Author", renderCell: (policy) => policy.author },
  { title: "Comment", renderCell: (policy) => policy.comment },
];

/** @type {View} */
export async function renderPoliciesView(api, { page, deleted }) {
  const request = { deleted: Boolean(deleted), pageSize: PAGE_SIZE, pageToken: page };
  const { policies = [], nextPageToken, totalCount } = await api.callRpc("PolicyService/ListPolicies", request);
  const rows = await Promise.all(policies.map(async (row) => ({ ...row, preview: await fetchPreview(api, row) })));

  const otherListLink = deleted
    ? ui.renderLink("policies", {}, "Current policies")
    : ui.renderLink("policies", { deleted: "true" }, "Deleted policies");
  const emptyText = deleted
    ? "No policy has been deleted."
    : [
        "No policy is set, so jobs are distributed uniformly. Set one with ",
        h("code", {}, "schedgate policy set"),
        ".",
      ];
  return [
    ui.renderHeading(
      deleted ? "Deleted policies" : "Policies",
      ui.renderMutedText(`${formatNumber(totalCount)} in total`),
      h("div", { class: "actions" }, otherListLink),
    ),
    rows.length > 0
      ? ui.renderTable(deleted ? DELETION_COLUMNS : POLICY_COLUMNS, rows, { getKey: (row) => row.queue })
      : ui.renderEmptyState(emptyText),
    ui.renderPagination(nextPageToken),
  ];
}

/** @type {View} */
export async function renderPolicyView(api, { queue: name = "*", page }) {
  const queue = await resolvePolicyName(api, name);
  const [{ policy }, { policy: effectivePolicy }, { revisions, nextPageToken }, caller] = await Promise.all([
    api.findResource("PolicyService/GetPolicy", { queue }),
    api.findResource("PolicyService/GetPolicy", { queue, effective: true }),
    api.callRpc("PolicyService/ListPolicyRevisions", { queue, pageSize: PAGE_SIZE, pageToken: page }),
    fetchCaller(api),
  ]);
  const displayedPolicy = policy ?? effectivePolicy;

  return [
    ui.renderHeading(`Policy of ${queue}`),
    renderInheritanceNotice(policy, effectivePolicy),
    displayedPolicy && renderPreview(displayedPolicy, await fetchPreview(api, { ...displayedPolicy, queue })),
    ui.renderSection(
      "History",
      revisions ? renderRevisionTable(revisions, policy, caller) : ui.renderEmptyState("There are no revisions."),
      ui.renderPagination(nextPageToken, { first: "Newest", previous: "Newer", next: "Older" }),
    ),
  ];
}

/**
 * Expands a queue's short name to its full path, unless a policy was ever stored under the short name.
 * @param {ApiClient} api
 * @param {string} name
 */
async function resolvePolicyName(api, name) {
  if (name === "*" || name.includes(".")) return name;

  const { revisions } = await api.callRpc("PolicyService/ListPolicyRevisions", { queue: name, pageSize: 1 });
  if (revisions) return name;

  const { queue } = await api.findResource("QueueService/GetQueue", { path: name });
  return queue?.path ?? name;
}

/**
 * @param {pb.PolicyJson | undefined} policy The queue's own policy.
 * @param {pb.PolicyJson | undefined} effectivePolicy The policy that routes the queue's jobs.
 */
function renderInheritanceNotice(policy, effectivePolicy) {
  if (!effectivePolicy)
    return ui.renderNotice("No policy applies to this queue, so its jobs are distributed uniformly.");
  if (effectivePolicy.queue === policy?.queue) return null;

  const text = policy ? "This policy is overridden by that of " : "This queue has no policy, and inherits that of ";
  return ui.renderNotice(text, renderPolicyLink(effectivePolicy), ".");
}

/**
 * @param {pb.PolicyJson} policy
 * @param {pb.PreviewPolicyResponseJson} preview
 */
function renderPreview(policy, preview) {
  const excludedShares = (preview.shares ?? []).filter(({ reason }) => reason);
  return ui.renderSection(
    ["Current share of jobs", ui.renderMutedText(renderPolicyType(policy))],
    preview.warnings?.map((warning) => ui.renderNotice(warning)),
    renderShares(policy, preview),
    ui.renderDescriptionList(excludedShares.map(({ cluster, reason }) => [cluster, `excluded: ${reason}`])),
  );
}

/**
 * @param {pb.PolicyJson[]} revisions
 * @param {pb.PolicyJson | undefined} activePolicy
 * @param {pb.GetCallerResponseJson} caller
 */
function renderRevisionTable(revisions, activePolicy, caller) {
  /** @param {pb.PolicyJson} policy */
  const isInEffect = (policy) => (activePolicy ? policy.revision === activePolicy.revision : policy.deleted);
  /** @param {pb.PolicyJson} policy */
  const renderRevisionNumber = ({ revision }) => [
    formatNumber(revision),
    " ",
    revision === activePolicy?.revision && ui.renderBadge("active", "success"),
  ];

  /** @type {Column<pb.PolicyJson>[]} */
  const columns = [
    { title: "Revision", renderCell: renderRevisionNumber, className: "primary-column" },
    { title: "Type", renderCell: (policy) => (policy.deleted ? ui.renderBadge("deleted") : renderPolicyType(policy)) },
    { title: "Weights", renderCell: (policy) => policy.weights && renderWeights(policy.weights) },
    { title: "Updated", renderCell: (policy) => formatTimestamp(policy.updateTime) },
    { title: "Author", renderCell: (policy) => policy.author },
    { title: "Comment", renderCell: (policy) => policy.comment },
  ];
  if (isAllowed(caller, "ACTION_ROLL_BACK_POLICY")) {
    columns.push({
      title: "Action",
      renderCell: (policy) => !isInEffect(policy) && renderPolicyRollbackButton(policy),
    });
  }
  return ui.renderTable(columns, revisions, { getKey: (policy) => policy.revision });
}

/** @param {pb.PolicyJson} policy */
function renderPolicyLink({ queue }) {
  return ui.renderLink("policy", { queue }, queue === "*" ? "* (default)" : queue);
}

/**
 * Displays Hadoop's `….WeightedLocalityPolicyManager` as `weighted-locality`, like the CLI.
 * @param {pb.PolicyJson} policy
 */
function renderPolicyType({ type = "" }) {
  const classPrefix = HADOOP_POLICY_CLASS.exec(type)?.[1];
  const shortName = classPrefix?.replace(/(?<=.)[A-Z]/g, "-$&").toLowerCase();
  return h("span", { title: type }, shortName ?? type);
}
