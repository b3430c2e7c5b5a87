// A job's pending reason: the gateway's explanation, each limit with its rule, and each cluster's eligibility.

import { h } from "../dom.js";
import { formatCount, formatEnum, formatNumber, formatPercent } from "../format.js";
import { formatResources } from "../resources.js";
import * as ui from "../widgets.js";

/** @import { ApiClient } from "../api.js" */

/**
 * @typedef {object} UserLimitContext
 * @property {string} [queue] The job's queue.
 * @property {pb.ResourcesJson} [currentLimit] The user limit that the queue's page shows.
 * @property {pb.ResourcesJson} [totalRequest] The job's whole request in the partition.
 * @typedef {pb.LimitCheckJson & UserLimitContext} LimitRow
 */

const USER_LIMIT = "WAIT_REASON_USER_LIMIT";
const QUEUE_LIMITS = ["WAIT_REASON_QUEUE_MAXIMUM", "WAIT_REASON_QUEUE_PARALLEL_JOBS"];
const CLUSTER_CAPACITY = "WAIT_REASON_CLUSTER_ROOM";

/** @type {Column<LimitRow>[]} */
const LIMIT_COLUMNS = [
  { title: "Limit", renderCell: renderLimitName, className: "primary-column" },
  { title: "Applies to", renderCell: renderSubject },
  { title: "Maximum", renderCell: renderMaximum },
  { title: "Used or reserved", renderCell: renderUsage },
  { title: "Requested", renderCell: renderRequest },
  { title: "Shortfall", renderCell: (row) => row.shortfall && formatResources(row.shortfall) },
];

/** @type {Column<pb.ClusterChoiceJson>[]} */
const CLUSTER_COLUMNS = [
  { title: "Cluster", renderCell: (choice) => ui.renderClusterLink(choice.cluster), className: "primary-column" },
  { title: "Probability", renderCell: (choice) => formatPercent(choice.share), className: "number" },
  { title: "Exclusion reason", renderCell: (choice) => choice.passedOver, className: "wide" },
];

/** @type {Column<pb.PreemptionVictimJson>[]} */
const VICTIM_COLUMNS = [
  { title: "Preempts", renderCell: (victim) => ui.renderJobLink(victim.jobId), className: "primary-column" },
  { title: "User", renderCell: (victim) => ui.renderUserLink(victim.user) },
  { title: "Queue", renderCell: (victim) => ui.renderQueueLink(victim.queue) },
  { title: "Cluster", renderCell: (victim) => ui.renderClusterLink(victim.cluster) },
  { title: "Priority", renderCell: (victim) => formatNumber(victim.priority), className: "number" },
  { title: "Charge", renderCell: (victim) => formatResources(victim.charge) },
  { title: "Stopping", renderCell: (victim) => (victim.stopping ? "yes" : "no") },
];

/**
 * @param {ApiClient} api
 * @param {pb.JobJson} job
 * @param {pb.ExplainJobResponseJson} explanation
 */
export async function loadPendingSection(api, job, { summary, placeInLine, reservedCluster, victims, decision = {} }) {
  const rows = await Promise.all((decision.limits ?? []).map((check) => loadLimitRow(api, decision, check)));
  const rules = rows.flatMap(describeUserLimitRules);

  return ui.renderSection(
    "Why it is pending",
    h(
      "p",
      { class: "notice reason" },
      summary ?? job.message,
      placeInLine && ` Queue position: ${formatNumber(placeInLine)}.`,
      reservedCluster && ` Capacity is reserved for the job on ${reservedCluster}.`,
    ),
    victims && ui.renderTable(VICTIM_COLUMNS, victims, { getKey: (victim) => victim.jobId }),
    rows.length > 0 && ui.renderTable(LIMIT_COLUMNS, rows),
    rules.length > 0 && h("ul", { class: "rules" }, ...[...new Set(rules)].map((rule) => h("li", {}, rule))),
    decision.clusters && renderClusterChoices(decision.clusters),
  );
}

/**
 * @param {ApiClient} api
 * @param {pb.DecisionJson} decision
 * @param {pb.LimitCheckJson} check
 * @returns {Promise<LimitRow>}
 */
async function loadLimitRow(api, { queue, limits = [], charge }, check) {
  if (check.kind !== USER_LIMIT) return check;

  const { subject: user, partition } = check;
  const { limit } = await api.findResource("QueueService/GetUserLimit", { queue, user, partition });
  // The check of a queue's maximum has the whole request in the same partition.
  const maximum = limits.find((other) => other.kind === "WAIT_REASON_QUEUE_MAXIMUM" && other.partition === partition);
  return { ...check, queue, currentLimit: limit, totalRequest: maximum?.asked ?? charge };
}

/** @param {pb.ClusterChoiceJson[]} choices */
function renderClusterChoices(choices) {
  const availableCount = choices.filter(({ share }) => share).length;
  const summary = `Routing: ${formatNumber(availableCount)} of ${formatCount(choices.length, "cluster")} available`;
  const table = ui.renderTable(CLUSTER_COLUMNS, choices, { getKey: (choice) => choice.cluster });
  return h("details", { id: "routing" }, h("summary", {}, summary), table);
}

/** @param {LimitRow} row */
function renderLimitName({ kind, binds }) {
  const name = kind === CLUSTER_CAPACITY ? "cluster capacity" : formatEnum(kind);
  return [name, " ", binds && ui.renderBadge("exceeded", "warning")];
}

/** @param {LimitRow} row */
function renderSubject({ kind = "WAIT_REASON_UNSPECIFIED", subject, cluster, partition }) {
  /** @type {Content} */
  let name = subject;
  if (kind === USER_LIMIT) name = ui.renderUserLink(subject);
  if (kind === CLUSTER_CAPACITY) name = ui.renderClusterLink(subject);
  if (QUEUE_LIMITS.includes(kind)) name = ui.renderQueueLink(subject, partition);
  return [name, cluster && ` on ${cluster}`, partition && ` (label ${partition})`];
}

/** @param {LimitRow} row */
function renderMaximum(row) {
  if (isJobCountLimit(row)) return formatCount(row.maxJobs, "job");
  if (!hasAdjustedLimit(row)) return formatResources(row.limit);
  return [formatResources(row.currentLimit), renderSubtext(`${formatResources(row.limit)} for this job`)];
}

/**
 * Links the amount to the active jobs that use it.
 * @param {LimitRow} row
 */
function renderUsage(row) {
  const { kind = "WAIT_REASON_UNSPECIFIED", subject, queue } = row;
  const text = isJobCountLimit(row) ? formatCount(row.jobs, "job") : formatResources(row.used);

  if (kind === USER_LIMIT) return ui.renderLink("jobs", { user: subject, queue, state: "released" }, text);
  if (kind === CLUSTER_CAPACITY) return ui.renderLink("jobs", { cluster: subject, state: "released" }, text);
  if (QUEUE_LIMITS.includes(kind)) return ui.renderLink("jobs", { queue: subject, state: "released" }, text);
  return text;
}

/** @param {LimitRow} row */
function renderRequest(row) {
  if (isJobCountLimit(row)) return "1 job";
  if (!row.excludesLastContainer) return formatResources(row.asked);
  return [formatResources(row.totalRequest), renderSubtext(`${formatResources(row.asked, "none")} counted`)];
}

/** @param {string} text */
function renderSubtext(text) {
  return [" ", h("span", { class: "subtext" }, text)];
}

/**
 * Explains each amount that differs from the queue's page or from the job's request.
 * @param {LimitRow} row
 */
function describeUserLimitRules(row) {
  const rules = [];
  if (hasAdjustedLimit(row)) {
    const cause = row.usesCeiling
      ? `${row.subject} has no usage in this queue, so the job is checked against the highest value that it can reach`
      : "it grows with the queue's usage, so the job is checked against the value that it would have as the job starts";
    rules.push(
      `The user limit is ${formatResources(row.currentLimit)} now, but ${cause}: ${formatResources(row.limit)}.`,
    );
  }
  if (row.excludesLastContainer) {
    rules.push(
      "As in YARN, a job's last container may exceed the user limit, so only its other containers are counted.",
    );
  }
  return rules;
}

/** @param {LimitRow} row */
function hasAdjustedLimit({ currentLimit, limit }) {
  return currentLimit !== undefined && formatResources(currentLimit) !== formatResources(limit);
}

/**
 * Whether the limit counts jobs instead of resources.
 * @param {LimitRow} row
 */
function isJobCountLimit({ kind }) {
  return kind?.endsWith("_JOBS");
}
