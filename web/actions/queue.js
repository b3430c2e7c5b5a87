// The actions on queues: pause or resume one, and roll back the configuration of all.

import { h } from "../dom.js";
import { formatCount, formatEnum, formatNumber } from "../format.js";
import * as ui from "../widgets.js";
import { isAllowed } from "./caller.js";
import { renderActionButton, renderReasonInput } from "./dialog.js";

/** @import { ApiClient } from "../api.js" */
/** @import { Plan } from "./dialog.js" */

const MAX_LISTED_CHANGES = 100;
const MAX_LISTED_DIAGNOSTICS = 10;

/** @type {Column<pb.QueueChangeJson>[]} */
const CHANGE_COLUMNS = [
  { title: "Queue", renderCell: (change) => change.queue, className: "primary-column" },
  { title: "Change", renderCell: formatChangeName },
  { title: "Now", renderCell: (change) => change.before },
  { title: "After", renderCell: (change) => change.after },
];

/**
 * @param {pb.GetCallerResponseJson} caller Has the permissions on `queue`.
 * @param {pb.QueueJson} queue
 */
export function renderPauseButton(caller, { path, paused }) {
  if (isAllowed(caller, "ACTION_RESUME_QUEUE")) {
    return renderActionButton("Resume", {
      title: `Resume ${path}?`,
      confirmText: "Resume",
      loadPlan: (api) => planResumption(api, path),
    });
  }
  if (!isAllowed(caller, "ACTION_PAUSE_QUEUE")) return null;
  if (paused) return ui.renderMutedText("A parent queue is paused.");

  return renderActionButton("Pause", {
    title: `Pause ${path}?`,
    confirmText: "Pause",
    fields: renderReasonInput(),
    loadPlan: (api) => planPause(api, path),
  });
}

/**
 * @param {pb.GetCallerResponseJson} caller
 * @param {pb.QueueRevisionJson} revision
 */
export function renderQueueRollbackButton(caller, { revision }) {
  if (!isAllowed(caller, "ACTION_ROLL_BACK_QUEUES")) return null;

  return renderActionButton("Roll back", {
    title: `Roll back all queues to revision ${revision}?`,
    confirmText: "Roll back",
    isDestructive: true,
    fields: renderReasonInput("Comment (optional)"),
    loadPlan: (api) => planRollback(api, revision),
  });
}

/**
 * @param {ApiClient} api
 * @param {string | undefined} path
 * @returns {Promise<Plan>}
 */
async function planPause(api, path) {
  const { queue = {} } = await api.callRpc("QueueService/GetQueue", { path });
  return {
    effect: [
      h("p", {}, "No job is assigned in this queue or below it until it is resumed. It still accepts submissions."),
      ui.renderDescriptionList([
        ["Remain pending", formatCount(queue.waitingJobs, "job")],
        ["Keep running", formatCount(queue.runningJobs, "job")],
      ]),
    ],
    execute: async ({ reason }) => {
      await api.callRpc("QueueService/PauseQueue", { path, reason });
      return `Paused ${path}.`;
    },
  };
}

/**
 * @param {ApiClient} api
 * @param {string | undefined} path
 * @returns {Promise<Plan>}
 */
async function planResumption(api, path) {
  const { queue = {} } = await api.callRpc("QueueService/GetQueue", { path });
  return {
    effect: [
      h("p", {}, "Its pending jobs are assigned again, within the queue's limits."),
      ui.renderDescriptionList([
        ["Pending", formatCount(queue.waitingJobs, "job")],
        ["Reason for the pause", queue.pauseReason],
      ]),
    ],
    execute: async () => {
      const response = await api.callRpc("QueueService/ResumeQueue", { path });
      return response.queue?.paused ? `Resumed ${path}, but a parent queue is still paused.` : `Resumed ${path}.`;
    },
  };
}

/**
 * @param {ApiClient} api
 * @param {string | undefined} revision
 * @returns {Promise<Plan>}
 */
async function planRollback(api, revision) {
  const dryRun = await api.callRpc("QueueService/RollbackQueues", { revision, validateOnly: true });
  const { etag, changes = [], findings: diagnostics = [] } = dryRun;
  const omittedChangeCount = changes.length - MAX_LISTED_CHANGES;
  const omittedDiagnosticCount = diagnostics.length - MAX_LISTED_DIAGNOSTICS;

  return {
    effect: [
      h("p", {}, `This replaces revision ${dryRun.revision} with a copy of revision ${revision}, for every queue.`),
      diagnostics.slice(0, MAX_LISTED_DIAGNOSTICS).map(({ message }) => ui.renderNotice(message)),
      omittedDiagnosticCount > 0 && h("p", {}, `And ${formatNumber(omittedDiagnosticCount)} more warnings.`),
      changes.length > 0
        ? ui.renderTable(CHANGE_COLUMNS, changes.slice(0, MAX_LISTED_CHANGES))
        : h("p", {}, "No queue's effective settings would change."),
      omittedChangeCount > 0 && h("p", {}, `And ${formatNumber(omittedChangeCount)} more changes.`),
    ],
    execute: async ({ reason }) => {
      const response = await api.callRpc("QueueService/RollbackQueues", { revision, etag, comment: reason });
      return `The queues are at revision ${response.revision}, with the configuration of revision ${revision}.`;
    },
  };
}

/** @param {pb.QueueChangeJson} change */
function formatChangeName({ field, kind, partition }) {
  const name = field ?? formatEnum(kind?.replace("QUEUE_", ""));
  return partition ? `${name} (label ${partition})` : name;
}
