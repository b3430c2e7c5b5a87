// The job list. The gateway filters, counts and paginates it, so its cost is independent of the total job count.

import { hasErrorCode, RpcError } from "../api.js";
import { h } from "../dom.js";
import { formatCount, formatDuration } from "../format.js";
import { formatResources } from "../resources.js";
import { buildHash, navigate } from "../route.js";
import * as ui from "../widgets.js";
import { parseLabelFilter } from "./jobs-labels.js";

/** @import { ApiClient } from "../api.js" */

const PAGE_SIZE = 50;
/** The gateway bounds the work of one request, so a page of a filtered list may require several. */
const MAX_REQUESTS_PER_PAGE = 25;
/** Every update counts the jobs again, so a larger total is only a lower bound. */
const MAX_COUNTED_JOBS = 10_000;
const ACTIVE_STATES = ["assigned", "submitted", "running"];
const UNFINISHED_STATES = ["queued", ...ACTIVE_STATES];
const ALL_STATES = [...UNFINISHED_STATES, "succeeded", "failed", "cancelled", "lost"];

/** The values of the `state` parameter, each with the states that it selects. */
const STATE_OPTIONS = [
  { value: "", text: "any", states: [] },
  { value: "unfinished", text: "unfinished", states: UNFINISHED_STATES },
  { value: "released", text: "active", states: ACTIVE_STATES },
  { value: "starting", text: "starting", states: ["assigned", "submitted"] },
  ...ALL_STATES.map((state) => ({ value: state, text: state, states: [state] })),
];

/** @type {Column<pb.JobJson>[]} */
const COLUMNS = [
  {
    title: "Name",
    renderCell: (job) => ui.renderLink("job", { id: job.id }, job.definition?.name ?? job.id),
    className: "primary-column",
  },
  { title: "State", renderCell: (job) => h("span", { title: job.message }, ui.renderStateBadge(job.state)) },
  { title: "Id", renderCell: (job) => h("code", {}, job.id), className: "nowrap" },
  { title: "User", renderCell: (job) => ui.renderUserLink(job.user) },
  { title: "Queue", renderCell: (job) => ui.renderQueueLink(job.queue, job.partition) },
  { title: "Cluster", renderCell: (job) => ui.renderClusterLink(job.cluster) },
  { title: "Quota usage", renderCell: (job) => formatResources(job.charge), className: "nowrap" },
  { title: "Submitted", renderCell: (job) => ui.renderRelativeTime(job.submitTime), className: "number" },
  {
    title: "Runtime",
    renderCell: (job) => job.startTime && formatDuration(job.startTime, job.endTime),
    className: "number",
  },
];

/** @type {View} */
export async function renderJobsView(api, params) {
  try {
    const filter = parseFilter(params);
    const [page, total] = await Promise.all([fetchJobPage(api, filter, params.page), fetchTotalText(api, filter)]);
    return [ui.renderHeading("Jobs", ui.renderMutedText(total)), renderFilterForm(params), renderJobPage(page, params)];
  } catch (error) {
    // After an invalid filter the form remains visible, so that the user can correct it.
    if (!hasErrorCode(error, "not_found", "invalid_argument")) throw error;
    return [ui.renderHeading("Jobs"), renderFilterForm(params), ui.renderError(error)];
  }
}

/**
 * @param {Params} params
 * @returns {pb.JobFilterJson}
 */
function parseFilter({ name, queue, user, cluster, state = "", labels = "" }) {
  const option = STATE_OPTIONS.find(({ value }) => value === state.toLowerCase());
  if (!option) throw new RpcError("invalid_argument", `Invalid state "${state}": select one of the listed states.`);

  const states = option.states.map((value) => /** @type {pb.JobStateJson} */ (`JOB_STATE_${value.toUpperCase()}`));
  const withReappeared = option.value === "unfinished";
  return { name, queue, user, cluster, states, withReappeared, labels: parseLabelFilter(labels) };
}

/**
 * @param {ApiClient} api
 * @param {pb.JobFilterJson} filter
 * @param {string | undefined} firstPageToken
 */
async function fetchJobPage(api, filter, firstPageToken) {
  /** @type {pb.JobJson[]} */
  const jobs = [];
  let pageToken = firstPageToken;
  for (let requestCount = 0; requestCount < MAX_REQUESTS_PER_PAGE; requestCount++) {
    const pageSize = PAGE_SIZE - jobs.length;
    const response = await api.callRpc("JobService/ListJobs", { ...filter, pageSize, pageToken });
    jobs.push(...(response.jobs ?? []));
    pageToken = response.nextPageToken;
    if (!pageToken || jobs.length === PAGE_SIZE) break;
  }
  return { jobs, nextPageToken: pageToken };
}

/**
 * @param {ApiClient} api
 * @param {pb.JobFilterJson} filter
 */
async function fetchTotalText(api, filter) {
  const request = { filter, maxExaminedJobs: MAX_COUNTED_JOBS };
  const { counts = [], truncated } = await api.callRpc("JobService/CountJobs", request);
  const total = counts.reduce((sum, { count = 0 }) => sum + Number(count), 0);

  if (!truncated) return formatCount(total, "job");
  return total > 0 ? `at least ${formatCount(total, "job")}` : "";
}

/**
 * @param {{ jobs: pb.JobJson[], nextPageToken?: string }} page
 * @param {Params} params
 */
function renderJobPage({ jobs, nextPageToken }, params) {
  return [
    jobs.length > 0
      ? ui.renderTable(COLUMNS, jobs, { getKey: (job) => job.id })
      : ui.renderEmptyState(describeEmptyPage(nextPageToken, params)),
    ui.renderPagination(nextPageToken, { first: "Newest", previous: "Newer", next: "Older" }),
  ];
}

/**
 * @param {string | undefined} nextPageToken
 * @param {Params} params
 */
function describeEmptyPage(nextPageToken, params) {
  if (nextPageToken) return "No match so far. Older jobs have not been searched yet.";
  if (Object.values(params).some(Boolean)) return ["No job matches. ", ui.renderLink("jobs", {}, "Show all jobs")];
  return ["There are no jobs yet. Submit one with ", h("code", {}, "schedgate submit"), "."];
}

/** @param {Params} params */
function renderFilterForm(params) {
  return h(
    "form",
    { class: "filters", onSubmit: handleFilterSubmit },
    ui.renderInput("Name", "name", params.name),
    ui.renderInput("Queue", "queue", params.queue),
    ui.renderInput("User", "user", params.user),
    ui.renderSelect("State", "state", STATE_OPTIONS, params.state?.toLowerCase()),
    ui.renderInput("Cluster", "cluster", params.cluster),
    ui.renderInput("Labels", "labels", params.labels, { placeholder: "team=etl" }),
    ui.renderInput("Job id", "id"),
    h("button", { class: "primary" }, "Show"),
  );
}

/** @param {SubmitEvent & { currentTarget: HTMLFormElement }} event */
function handleFilterSubmit(event) {
  event.preventDefault();
  const fields = [...new FormData(event.currentTarget)].map(([name, value]) => [name, String(value).trim()]);
  const { id, ...filter } = Object.fromEntries(fields);
  navigate(id ? buildHash("job", { id }) : buildHash("jobs", filter));
}
