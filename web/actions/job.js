// The actions on a job: change its priority, resubmit it and cancel it.

import { h } from "../dom.js";
import { formatNumber } from "../format.js";
import { formatResources } from "../resources.js";
import { buildHash, navigate } from "../route.js";
import * as ui from "../widgets.js";
import { isAllowed } from "./caller.js";
import { renderActionButton, renderReasonInput } from "./dialog.js";

/** @import { ApiClient } from "../api.js" */
/** @import { Plan } from "./dialog.js" */

const PRIORITY_INPUT_ATTRIBUTES = { type: "number", required: true, min: -(2 ** 31), max: 2 ** 31 - 1, step: 1 };

/**
 * The request id of each resubmission that has not succeeded, so that a retry from a new dialog reuses it.
 * @type {Map<string | undefined, string>}
 */
const requestIdByJobId = new Map();

/**
 * @param {pb.GetCallerResponseJson} caller
 * @param {pb.JobJson} job
 */
export function renderJobButtons(caller, job) {
  const name = job.definition?.name ?? job.id;
  return h(
    "div",
    { class: "actions" },
    isAllowed(caller, "ACTION_SET_JOB_PRIORITY") &&
      renderActionButton("Change priority", {
        title: `Change the priority of ${name}?`,
        confirmText: "Change priority",
        fields: ui.renderInput("New priority", "priority", "", PRIORITY_INPUT_ATTRIBUTES),
        loadPlan: (api) => planPriorityChange(api, job),
      }),
    isAllowed(caller, "ACTION_RESUBMIT_JOB") &&
      renderActionButton("Resubmit", {
        title: `Resubmit ${name}?`,
        confirmText: "Resubmit",
        loadPlan: (api) => planResubmission(api, job),
      }),
    isAllowed(caller, "ACTION_CANCEL_JOB") &&
      !job.stopping &&
      renderActionButton("Cancel job", {
        title: `Cancel ${name}?`,
        confirmText: "Cancel job",
        isDestructive: true,
        fields: renderReasonInput(),
        loadPlan: (api) => planCancellation(api, job),
      }),
  );
}

/**
 * @param {ApiClient} api
 * @param {pb.JobJson} job
 * @returns {Promise<Plan>}
 */
async function planPriorityChange(api, { id, queue, priority }) {
  const { placeInLine, summary } = await api.callRpc("JobService/ExplainJob", { id });
  return {
    effect: [
      h("p", {}, `In ${queue}, a higher priority is assigned first. The job must still pass every limit.`),
      ui.renderDescriptionList([
        ["Current priority", formatNumber(priority)],
        ["Queue position", placeInLine && formatNumber(placeInLine)],
      ]),
      h("p", { class: "muted" }, summary),
    ],
    execute: async (values) => {
      const newPriority = Number(values.priority);
      // An update adds an event even if the value is the same, so a retry skips one that has been applied.
      const { job } = await api.callRpc("JobService/GetJob", { id });
      if ((job?.priority ?? 0) !== newPriority)
        await api.callRpc("JobService/UpdateJob", { id, priority: newPriority });
      return `The priority of job ${id} is now ${newPriority}.`;
    },
  };
}

/**
 * Submits the stored definition unchanged, like `schedgate resubmit`.
 * @param {ApiClient} api
 * @param {pb.JobJson} job
 * @returns {Promise<Plan>}
 */
async function planResubmission(api, { id, definition }) {
  const { violations, decision = {} } = await api.callRpc("JobService/ValidateJob", { job: definition });
  if (violations) {
    const items = violations.map(({ field, message }) => h("li", {}, `${field}: ${message}`));
    return { effect: [ui.renderNotice("The gateway would now reject this job."), h("ul", {}, items)] };
  }

  const requestId = requestIdByJobId.get(id) ?? `console-${crypto.getRandomValues(new BigUint64Array(2)).join("-")}`;
  requestIdByJobId.set(id, requestId);
  return {
    effect: [
      h("p", {}, "This creates a new job with the original definition. ", decision.summary),
      ui.renderDescriptionList([
        ["User", definition?.user],
        ["Queue", decision.queue],
        ["Priority", formatNumber(definition?.priority)],
        ["Quota usage", formatResources(decision.charge)],
      ]),
    ],
    execute: async () => {
      const { job } = await api.callRpc("JobService/SubmitJob", { job: definition, requestId });
      requestIdByJobId.delete(id);
      navigate(buildHash("job", { id: job?.id }));
      return `Submitted job ${job?.id}.`;
    },
  };
}

/**
 * @param {ApiClient} api
 * @param {pb.JobJson} job
 * @returns {Promise<Plan>}
 */
async function planCancellation(api, { id }) {
  const { job = {} } = await api.callRpc("JobService/GetJob", { id });
  if (job.endReason && job.state !== "JOB_STATE_LOST") return { effect: ui.renderNotice("The job has finished.") };

  return {
    effect: h("p", {}, describeCancellation(job), " This cannot be undone."),
    execute: async ({ reason }) => {
      const response = await api.callRpc("JobService/CancelJob", { id, reason });
      if (response.job?.state === "JOB_STATE_CANCELLED") return `Cancelled job ${id}.`;
      if (response.job?.stopping) return `Job ${id} is being stopped.`;
      if (response.job?.state === "JOB_STATE_LOST") return `Job ${id} will be stopped if it is reported again.`;
      return `Job ${id} had already finished.`;
    },
  };
}

/** @param {pb.JobJson} job */
function describeCancellation({ state, user, queue, cluster, charge, endReason }) {
  if (state === "JOB_STATE_QUEUED")
    return `This pending job of ${user} will be removed from ${queue} and will not run.`;
  if (endReason) return `This lost job of ${user} will be stopped if ${cluster} reports it again.`;
  return `This job of ${user} will be stopped on ${cluster}, which then frees ${formatResources(charge)} in ${queue}.`;
}
