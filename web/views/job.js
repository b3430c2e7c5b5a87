// The job view: its pending reason or failure cause, and then its attempts, output, details, timeline and definition.

import { fetchCaller, findPermission, isAllowed } from "../actions/caller.js";
import { renderJobButtons } from "../actions/job.js";
import { h } from "../dom.js";
import { formatDuration, formatEnum, formatNumber, formatTimestamp, stripControlSequences } from "../format.js";
import { formatResources } from "../resources.js";
import * as ui from "../widgets.js";
import { formatEndCause, listAttempts, loadOutputSection, renderAttempts, renderExternalLink } from "./job-attempts.js";
import { loadPendingSection } from "./job-pending.js";
import { formatLabelFilter } from "./jobs-labels.js";

/** @import { ApiClient } from "../api.js" */

const HIDDEN_TEXT = "hidden: only the job's owner, the service that submitted it and administrators may read it";
/** The launch kinds that have a command, which is private. */
const PRIVATE_LAUNCH_KEYS = ["yarn", "mantis", "task", "container"];

/** The title and the notice variant of the first section, in the states that need an explanation. */
const STATUS_STYLES = new Map([
  ["JOB_STATE_ASSIGNED", { title: "Why it has not started", variant: "info" }],
  ["JOB_STATE_SUBMITTED", { title: "Why it has not started", variant: "info" }],
  ["JOB_STATE_FAILED", { title: "Why it failed", variant: "error" }],
  ["JOB_STATE_LOST", { title: "Why it is lost", variant: "error" }],
  ["JOB_STATE_CANCELLED", { title: "Why it was cancelled", variant: "info" }],
]);

/** @type {View} */
export async function renderJobView(api, params) {
  // `params.id` may be a YARN application id, which only GetJob accepts.
  const { job = {}, events = [] } = await api.callRpc("JobService/GetJob", { id: params.id });
  const [caller, explanation] = await Promise.all([fetchCaller(api, { jobId: job.id }), fetchExplanation(api, job.id)]);
  const canReadOutput = isAllowed(caller, "ACTION_READ_JOB_OUTPUT");
  const attempts = listAttempts(events);
  const lastAttempt = attempts.at(-1)?.number;

  const [statusSection, outputSection] = await Promise.all([
    job.state === "JOB_STATE_QUEUED" ? loadPendingSection(api, job, explanation) : renderStatus(job, events, caller),
    lastAttempt !== undefined &&
      (canReadOutput
        ? loadOutputSection(api, job, lastAttempt, params)
        : ui.renderSection("Output", h("p", { class: "muted" }, `The output is ${HIDDEN_TEXT}.`))),
  ]);

  return [
    ui.renderHeading(job.definition?.name ?? job.id, renderJobBadges(job), renderJobButtons(caller, job)),
    statusSection,
    attempts.length > 0 && renderAttempts(job, attempts),
    outputSection,
    ui.renderColumns(
      ui.renderSection("Details", renderDetails(job, explanation)),
      ui.renderSection("Timeline", h("ol", { class: "timeline" }, events.map(renderEvent))),
    ),
    renderDefinition(canReadOutput ? job.definition : markHiddenLaunch(job.definition)),
  ];
}

/**
 * The view is still useful without an explanation, since the job's own `message` has its pending reason.
 * @param {ApiClient} api
 * @param {string | undefined} id
 * @returns {Promise<pb.ExplainJobResponseJson>}
 */
function fetchExplanation(api, id) {
  return api.callRpc("JobService/ExplainJob", { id }).catch(() => ({}));
}

/** @param {pb.JobJson} job */
function renderJobBadges(job) {
  return [
    ui.renderStateBadge(job.state),
    job.stopping && ui.renderBadge("stopping", "warning"),
    job.reappeared && ui.renderBadge("reappeared", "error"),
    job.awaitsConfirmation && ui.renderBadge("restore hold"),
  ];
}

/**
 * Renders the first section of a job that is not pending. A job that runs normally or has succeeded needs none.
 * @param {pb.JobJson} job
 * @param {pb.JobEventJson[]} events
 * @param {pb.GetCallerResponseJson} caller
 */
function renderStatus(job, events, caller) {
  const style = job.stopping ? { title: "Why it is stopping", variant: "warning" } : STATUS_STYLES.get(job.state ?? "");
  const text = describeStatus(job, events);
  if (!style && !text && !job.diagnostics) return null;

  const resubmission = findPermission(caller, "ACTION_RESUBMIT_JOB");
  const hasReadableFailure = job.state === "JOB_STATE_FAILED" && isAllowed(caller, "ACTION_READ_JOB_OUTPUT");
  return ui.renderSection(
    style?.title ?? "Status",
    text && h("p", { class: `notice reason ${style?.variant ?? "info"}` }, text),
    job.diagnostics && renderDiagnostics(job.diagnostics),
    hasReadableFailure &&
      resubmission?.reason &&
      h("p", { class: "muted" }, `It cannot be resubmitted here: ${resubmission.reason}.`),
  );
}

/**
 * @param {pb.JobJson} job
 * @param {pb.JobEventJson[]} events
 */
function describeStatus(job, events) {
  const { state, cluster } = job;
  const detail = stripStatePrefix(job);

  if (state === "JOB_STATE_CANCELLED") {
    const actor = events.find((event) => event.actor && event.message === job.message)?.actor;
    const subject = actor ? `${actor} cancelled it` : "It was cancelled";
    return detail ? `${subject}: ${detail}` : `${subject}, with no reason given.`;
  }
  if (state === "JOB_STATE_FAILED") {
    return `It failed${cluster ? ` on ${cluster}` : ""}: ${detail || formatEndCause(job)}`;
  }
  if (state === "JOB_STATE_SUCCEEDED") return "";
  if (detail) return `${detail.charAt(0).toUpperCase()}${detail.slice(1)}`;
  if (state === "JOB_STATE_ASSIGNED") return `It is assigned to ${cluster}, which has not accepted it yet.`;
  if (state === "JOB_STATE_SUBMITTED") return `${cluster} has accepted it, and has not reported its start yet.`;
  return "";
}

/**
 * Returns `message` without a leading repetition of `state`, as in `cancelled: REASON`.
 * @param {{ state?: string, message?: string }} jobOrEvent
 */
function stripStatePrefix({ state, message = "" }) {
  const [prefix, ...details] = message.split(": ");
  return prefix === formatEnum(state) ? details.join(": ") : message;
}

/**
 * @param {pb.JobJson} job
 * @param {pb.ExplainJobResponseJson} explanation
 */
function renderDetails(job, { state, decision }) {
  const { definition = {} } = job;
  const labelLinks = Object.entries(definition.labels ?? {})
    .sort()
    .map(([name, value]) => ui.renderLink("jobs", { labels: formatLabelFilter(name, value) }, `${name}=${value}`));

  return ui.renderDescriptionList([
    ["Id", h("code", {}, job.id)],
    ["User", ui.renderUserLink(job.user)],
    ["Submitted by", job.submittedBy],
    ["Queue", ui.renderQueueLink(job.queue, job.partition)],
    ["Partition", job.partition],
    ["Priority", formatNumber(job.priority)],
    ["Quota usage", formatResources(job.charge)],
    ["Cluster", ui.renderClusterLink(job.cluster)],
    ["Pinned to", ui.renderClusterLink(job.pinnedCluster)],
    ["Routing", state !== "JOB_STATE_QUEUED" && decision?.summary],
    ["Application type", definition.hadoopRpc?.applicationType],
    ["External id", job.externalId ?? definition.hadoopRpc?.applicationId],
    ["Tracking URL", job.link && renderExternalLink(job.link)],
    ["Image", definition.container?.image],
    ["Labels", labelLinks.length > 0 && h("div", { class: "label-links" }, labelLinks)],
    ["Time in queue", job.submitTime && formatDuration(job.submitTime, job.releaseTime ?? job.endTime)],
    ["Request id", job.requestId],
  ]);
}

/**
 * `diagnostics` is untrusted text from the job or its cluster. The gateway omits it for unauthorized users.
 * @param {string} diagnostics
 */
function renderDiagnostics(diagnostics) {
  return h("pre", { class: "diagnostics" }, stripControlSequences(diagnostics));
}

/** @param {pb.JobEventJson} event */
function renderEvent(event) {
  const message = stripStatePrefix(event);
  const metadata = [
    formatTimestamp(event.time),
    event.cluster && `on ${event.cluster}`,
    event.actor && `by ${event.actor}`,
  ];
  return h(
    "li",
    { key: event.cursor },
    ui.renderStateBadge(event.state),
    " ",
    ui.renderMutedText(metadata.filter(Boolean).join(" ")),
    message && h("p", {}, message),
    event.diagnostics && renderDiagnostics(event.diagnostics),
  );
}

/**
 * Replaces the launch that the gateway has emptied, which is otherwise indistinguishable from a job without a command.
 * @param {pb.JobDefinitionJson} definition
 */
function markHiddenLaunch(definition = {}) {
  const launchKey = PRIVATE_LAUNCH_KEYS.find((key) => key in definition);
  return launchKey ? { ...definition, [launchKey]: HIDDEN_TEXT } : definition;
}

/** @param {object | undefined} definition */
function renderDefinition(definition = {}) {
  const text = JSON.stringify(definition, null, 2);
  return h("details", { id: "definition" }, h("summary", {}, "Definition"), h("pre", {}, text));
}
