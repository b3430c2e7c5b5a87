// The actions on a cluster: cordon, drain and uncordon.

import { h } from "../dom.js";
import { formatCount, formatEnum } from "../format.js";
import { buildHash, navigate } from "../route.js";
import * as ui from "../widgets.js";
import { isAllowed } from "./caller.js";
import { renderActionButton, renderReasonInput } from "./dialog.js";

/** @import { ApiClient } from "../api.js" */
/** @import { Plan } from "./dialog.js" */

/**
 * @param {pb.GetCallerResponseJson} caller
 * @param {pb.ClusterJson} cluster
 */
export function renderClusterButtons(caller, { id, state }) {
  if (!isAllowed(caller, "ACTION_CORDON_CLUSTER")) return null;

  /**
   * @param {string} verb
   * @param {(api: ApiClient, id: string | undefined) => Promise<Plan>} planAction
   * @param {Content} [fields]
   */
  const renderButton = (verb, planAction, fields) =>
    renderActionButton(verb, {
      title: `${verb} ${id}?`,
      confirmText: verb,
      fields,
      loadPlan: (api) => planAction(api, id),
    });

  const buttons =
    state === "CLUSTER_STATE_CORDONED"
      ? renderButton("Uncordon", planUncordon)
      : [
          renderButton("Cordon", planCordon, renderReasonInput()),
          renderButton("Drain", planDrain, renderReasonInput()),
        ];
  return h("div", { class: "actions" }, buttons);
}

/**
 * @param {ApiClient} api
 * @param {string | undefined} id
 * @returns {Promise<Required<Plan>>}
 */
async function planCordon(api, id) {
  const clusters = await api.listItems("ClusterService/ListClusters", "clusters", { withoutQueues: true });
  const jobCount = clusters.find((cluster) => cluster.id === id)?.jobs;
  const otherCount = clusters.filter((cluster) => cluster.id !== id && cluster.state === "CLUSTER_STATE_ACTIVE").length;

  return {
    effect: [
      h("p", {}, "It receives no new jobs. Those that it has received continue, and the others are rerouted."),
      ui.renderDescriptionList([
        ["On the cluster", formatCount(jobCount, "job")],
        ["Still active", formatCount(otherCount, "other cluster")],
      ]),
      otherCount === 0 && ui.renderNotice("No other cluster is active, so every new job will remain pending."),
    ],
    execute: async ({ reason }) => {
      await api.callRpc("ClusterService/CordonCluster", { id, reason });
      return `Cordoned ${id}.`;
    },
  };
}

/**
 * Like `schedgate clusters drain`, this cordons the cluster and then lists its remaining jobs.
 * @param {ApiClient} api
 * @param {string | undefined} id
 * @returns {Promise<Plan>}
 */
async function planDrain(api, id) {
  const cordon = await planCordon(api, id);
  return {
    effect: [
      h("p", {}, "This cordons the cluster, and lists its jobs until they have finished. It cancels none."),
      cordon.effect,
    ],
    execute: async (values) => {
      await cordon.execute(values);
      navigate(buildHash("jobs", { cluster: id, state: "unfinished" }));
      return `Cordoned ${id}. It is drained when this list is empty.`;
    },
  };
}

/**
 * @param {ApiClient} api
 * @param {string | undefined} id
 * @returns {Promise<Plan>}
 */
async function planUncordon(api, id) {
  const { cluster = {} } = await api.callRpc("ClusterService/GetCluster", { id });
  return {
    effect: [
      cluster.health === "CLUSTER_STATE_ACTIVE"
        ? h("p", {}, "Jobs are assigned to it again immediately.")
        : ui.renderNotice(`It is also ${formatEnum(cluster.health)}, so it receives no jobs until it reports.`),
      ui.renderDescriptionList([["Current note", cluster.message]]),
    ],
    execute: async () => {
      await api.callRpc("ClusterService/UncordonCluster", { id });
      return `Uncordoned ${id}.`;
    },
  };
}
