// A job's attempts, and the output of one of them.

import { h } from "../dom.js";
import { formatDuration, formatEnum, formatTimestamp, stripControlSequences } from "../format.js";
import { replaceParams } from "../route.js";
import * as ui from "../widgets.js";

/**
 * @typedef {object} Attempt
 * @property {number} number
 * @property {string} [cluster]
 * @property {string} [startTime]
 * @property {pb.JobEventJson} [end] The event that ended it.
 */

/**
 * Returns the attempts that `events` show on a cluster, oldest first.
 * @param {pb.JobEventJson[]} events
 */
export function listAttempts(events) {
  /** @type {Attempt[]} */
  const attempts = [];
  for (const [number, attemptEvents] of Map.groupBy(events, (event) => event.attempt ?? 1)) {
    const cluster = attemptEvents.findLast((event) => event.cluster)?.cluster;
    const startTime = attemptEvents.find((event) => event.state === "JOB_STATE_RUNNING")?.time;
    // Events of version 0.1.0 have no end reason.
    const end = attemptEvents.findLast((event) => event.endReason);
    if (cluster) attempts.push({ number, cluster, startTime, end });
  }
  return attempts;
}

/**
 * @param {pb.JobJson} job
 * @param {Attempt[]} attempts
 */
export function renderAttempts(job, attempts) {
  const maxAttempts = job.definition?.retry?.maxAttempts;

  /** @type {Column<Attempt>[]} */
  const columns = [
    { title: "Attempt", renderCell: ({ number }) => (maxAttempts ? `${number} of ${maxAttempts}` : number) },
    { title: "Result", renderCell: (attempt) => renderResult(job, attempt) },
    { title: "Cluster", renderCell: ({ cluster }) => ui.renderClusterLink(cluster) },
    { title: "Started", renderCell: ({ startTime }) => formatTimestamp(startTime) },
    {
      title: "Runtime",
      renderCell: ({ startTime, end }) => startTime && formatDuration(startTime, end?.time ?? job.endTime),
    },
    { title: "Cause", renderCell: ({ end }) => end && formatEndCause(end) },
  ];
  const isTruncated = attempts.length < (attempts.at(-1)?.number ?? 0);
  return ui.renderSection(
    ["Attempts", isTruncated && ui.renderMutedText("that reached a cluster, in the last 100 events")],
    ui.renderTable(columns, attempts, { getKey: ({ number }) => String(number) }),
  );
}

/**
 * @param {pb.JobJson} job
 * @param {Attempt} attempt
 */
function renderResult(job, { end }) {
  if (end?.state === "JOB_STATE_QUEUED") return ui.renderBadge("failed, retried", "error");
  return ui.renderStateBadge(end?.state ?? job.state);
}

/**
 * Such as `out of memory, exit code 137`.
 * @param {{ endReason?: pb.EndReasonJson, exitCode?: number }} end
 */
export function formatEndCause({ endReason, exitCode }) {
  if (exitCode === undefined) return formatEnum(endReason);
  return endReason === "END_REASON_EXITED"
    ? `exit code ${exitCode}`
    : `${formatEnum(endReason)}, exit code ${exitCode}`;
}

/**
 * @param {import("../api.js").ApiClient} api
 * @param {pb.JobJson} job
 * @param {number} lastAttempt The last attempt that reached a cluster.
 * @param {Params} params `attempt` selects an earlier one.
 */
export async function loadOutputSection(api, job, lastAttempt, params) {
  const attemptNumbers = Array.from({ length: lastAttempt }, (_, index) => index + 1);
  const attempt = attemptNumbers.find((number) => String(number) === params.attempt) ?? lastAttempt;
  const { output = "", truncated, logUrl } = await api.callRpc("JobService/GetJobOutput", { id: job.id, attempt });
  const text = new TextDecoder().decode(Uint8Array.from(atob(output), (character) => character.charCodeAt(0)));

  return ui.renderSection(
    ["Output", truncated && ui.renderMutedText("only its tail is retained")],
    lastAttempt > 1 && renderAttemptButtons(attemptNumbers, attempt),
    renderOutputText(job, text),
    logUrl && h("p", {}, "Full log: ", renderExternalLink(logUrl)),
  );
}

/**
 * @param {number[]} attemptNumbers
 * @param {number} selectedNumber
 */
function renderAttemptButtons(attemptNumbers, selectedNumber) {
  const buttons = attemptNumbers.map((number) => {
    const onClick = () => replaceParams({ attempt: String(number) });
    return h("button", { type: "button", "aria-pressed": number === selectedNumber, onClick }, `Attempt ${number}`);
  });
  return h("div", { class: "filters" }, buttons);
}

/**
 * @param {pb.JobJson} job
 * @param {string} text
 */
function renderOutputText(job, text) {
  if (!text) return h("p", { class: "muted" }, "The gateway has no output of this attempt.");
  // The output of a YARN or Mantis job is its diagnostics.
  if (text === job.diagnostics) return h("p", { class: "muted" }, "The gateway has only the text above.");
  return h(
    "div",
    { class: "output", role: "group", "aria-label": "Output text", tabIndex: 0 },
    h("pre", {}, stripControlSequences(text)),
  );
}

/**
 * `url` originates from a cluster, and possibly from the job itself, so only HTTP and HTTPS URLs become links.
 * @param {string} url
 */
export function renderExternalLink(url) {
  return /^https?:\/\//i.test(url) ? h("a", { href: url, rel: "noreferrer" }, url) : url;
}
