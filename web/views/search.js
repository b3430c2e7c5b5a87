// The search results: jobs by id, name or YARN application id, users, queues and clusters.

import { hasErrorCode } from "../api.js";
import { h } from "../dom.js";
import { formatEnum } from "../format.js";
import * as ui from "../widgets.js";
import { parseMetric, toLoadMetric } from "./metric.js";
import { renderQueueTable } from "./queue-tree.js";
import { renderSearchForm } from "./search-form.js";

const MAX_RESULTS = 10;
const APPLICATION_ID_PATTERN = /^application_(\d{1,13})_\d+$/;
const MAX_SCANNED_JOBS = 500;
/** The clocks of the replicas that accepted and dispatched a job may differ. */
const MAX_CLOCK_SKEW_MS = 1000;

/** @type {Column<pb.JobJson>[]} */
const JOB_COLUMNS = [
  {
    title: "Name",
    renderCell: ({ id, definition }) => ui.renderLink("job", { id }, definition?.name ?? id),
    className: "primary-column",
  },
  { title: "State", renderCell: ({ state }) => ui.renderStateBadge(state) },
  { title: "Id", renderCell: ({ id }) => ui.renderJobLink(id), className: "nowrap" },
  { title: "User", renderCell: ({ user }) => ui.renderUserLink(user) },
  { title: "Queue", renderCell: ({ queue, partition }) => ui.renderQueueLink(queue, partition) },
  { title: "Submitted", renderCell: ({ submitTime }) => ui.renderRelativeTime(submitTime), className: "number" },
];

/** @type {Column<pb.ClusterJson>[]} */
const CLUSTER_COLUMNS = [
  { title: "Cluster", renderCell: ({ id }) => ui.renderClusterLink(id), className: "primary-column" },
  { title: "State", renderCell: ui.renderClusterBadges },
  { title: "Kind", renderCell: ({ kind }) => formatEnum(kind) },
];

/** @typedef {import("../api.js").ApiClient} ApiClient */

/** @type {View} */
export async function renderSearchView(api, { text }) {
  const header = [ui.renderHeading("Search"), renderSearchForm(text)];
  if (!text) return header;

  const loaders = [loadJobSection, loadUserSection, loadQueueSection, loadClusterSection];
  const sections = await Promise.all(loaders.map((loadSection) => loadSection(api, text)));
  if (sections.some(Boolean)) return [header, sections];

  const hint = APPLICATION_ID_PATTERN.test(text)
    ? "If the gateway created this application, its tags in YARN have the job's id."
    : "A job's id or name and a user must match exactly. A queue's path and a cluster's id match by substring.";
  return [header, ui.renderEmptyState("Nothing matches. ", hint)];
}

/**
 * @param {ApiClient} api
 * @param {string} text
 */
async function loadJobSection(api, text) {
  const [jobWithId, { jobs: namedJobs = [], nextPageToken }] = await Promise.all([
    findJobById(api, text),
    api.callRpc("JobService/ListJobs", { name: text, pageSize: MAX_RESULTS }),
  ]);
  const jobs = jobWithId ? [jobWithId, ...namedJobs.filter(({ id }) => id !== jobWithId.id)] : namedJobs;
  if (jobs.length === 0) return null;

  return ui.renderSectionWithControls(
    "Jobs",
    nextPageToken && ui.renderLink("jobs", { name: text }, "All jobs with this name"),
    ui.renderTable(JOB_COLUMNS, jobs, { getKey: ({ id }) => id }),
  );
}

/**
 * @param {ApiClient} api
 * @param {string} id A job's or an application's, or any other text.
 */
async function findJobById(api, id) {
  try {
    return (await api.callRpc("JobService/GetJob", { id })).job;
  } catch (error) {
    if (!hasErrorCode(error, "not_found", "invalid_argument")) throw error;
    return findDispatchedApplication(api, id);
  }
}

/**
 * The ids that the gateway generates at dispatch have no index. They contain the time of the dispatch, so this scans
 * the last jobs that were submitted before it, and the last of those that are still active.
 * @param {ApiClient} api
 * @param {string} applicationId
 */
async function findDispatchedApplication(api, applicationId) {
  const dispatchTimeMs = APPLICATION_ID_PATTERN.exec(applicationId)?.[1];
  if (!dispatchTimeMs) return undefined;

  const submittedBefore = new Date(Number(dispatchTimeMs) + MAX_CLOCK_SKEW_MS).toISOString();
  /** @type {pb.JobStateJson[][]} */
  const stateFilters = [[], ["JOB_STATE_SUBMITTED", "JOB_STATE_RUNNING"]];
  for (const states of stateFilters) {
    const { jobs } = await api.callRpc("JobService/ListJobs", { submittedBefore, states, pageSize: MAX_SCANNED_JOBS });
    const job = jobs?.find(({ externalId }) => externalId === applicationId);
    if (job) return job;
  }
  return undefined;
}

/**
 * @param {ApiClient} api
 * @param {string} user
 */
async function loadUserSection(api, user) {
  const { jobs: [job] = [] } = await api.callRpc("JobService/ListJobs", { user, pageSize: 1 });
  if (!job) return null;

  const lastJobTime = ui.renderMutedText(" last submitted a job ", ui.renderRelativeTime(job.submitTime));
  return ui.renderSection("User", h("p", {}, ui.renderUserLink(job.user), lastJobTime));
}

/**
 * @param {ApiClient} api
 * @param {string} text
 */
async function loadQueueSection(api, text) {
  const { queue: root = {} } = await api.callRpc("QueueService/GetQueue", { path: "root" });
  const metric = parseMetric(root, {});
  const request = { pathContains: text, metric: toLoadMetric(metric), orderByUsage: true, pageSize: MAX_RESULTS };
  const { queues, nextPageToken } = await api.callRpc("QueueService/ListQueues", request);
  if (!queues) return null;

  const rows = queues.map((queue) => ({ queue, name: queue.path ?? "" }));
  return ui.renderSectionWithControls(
    "Queues",
    nextPageToken && ui.renderLink("queues", { find: text, order: "usage" }, "All matching queues"),
    renderQueueTable(rows, metric),
  );
}

/**
 * @param {ApiClient} api
 * @param {string} text
 */
async function loadClusterSection(api, text) {
  const clusters = await api.listItems("ClusterService/ListClusters", "clusters", { withoutQueues: true });
  const matches = clusters.filter(({ id }) => id?.toLowerCase().includes(text.toLowerCase()));
  return (
    matches.length > 0 &&
    ui.renderSection("Clusters", ui.renderTable(CLUSTER_COLUMNS, matches, { getKey: ({ id }) => id }))
  );
}
