// The action on a policy: roll it back to an earlier revision.

import { h } from "../dom.js";
import { formatCount, formatNumber } from "../format.js";
import { fetchPreview, renderShares } from "../views/policies-shares.js";
import * as ui from "../widgets.js";
import { renderActionButton, renderReasonInput } from "./dialog.js";

/** @param {pb.PolicyJson} target An earlier revision. */
export function renderPolicyRollbackButton(target) {
  return renderActionButton("Roll back", {
    title: `Roll back the policy of ${target.queue} to revision ${target.revision}?`,
    confirmText: "Roll back",
    isDestructive: true,
    fields: renderReasonInput("Comment (optional)"),
    loadPlan: (api) => planRollback(api, target),
  });
}

/**
 * @param {import("../api.js").ApiClient} api
 * @param {pb.PolicyJson} target
 * @returns {Promise<import("./dialog.js").Plan>}
 */
async function planRollback(api, { queue, revision }) {
  const history = await api.callRpc("PolicyService/ListPolicyRevisions", { queue, pageSize: 1 });
  const latest = history.revisions?.[0] ?? {};
  const request = { queue, revision, etag: latest.etag };

  const { policy = {} } = await api.callRpc("PolicyService/RollbackPolicy", { ...request, validateOnly: true });
  const [currentPreview, preview] = await Promise.all([
    fetchPreview(api, latest),
    fetchPreview(api, policy, { withReplay: true }),
  ]);
  const movedCount = Math.round(Number(preview.expectedMovedJobs ?? 0));
  const movedText = movedCount > 0 ? `About ${formatNumber(movedCount)}` : "None";

  return {
    effect: [
      h("h3", {}, `Now (revision ${latest.revision})`),
      renderShares(latest, currentPreview),
      h("h3", {}, "After"),
      renderShares(policy, preview),
      preview.replayedJobs &&
        h("p", {}, `${movedText} of the last ${formatCount(preview.replayedJobs, "job")} would have been rerouted.`),
      preview.warnings?.map((warning) => ui.renderNotice(warning)),
    ],
    execute: async ({ reason }) => {
      const response = await api.callRpc("PolicyService/RollbackPolicy", { ...request, comment: reason });
      return `The policy of ${queue} is at revision ${response.policy?.revision}, a copy of revision ${revision}.`;
    },
  };
}
