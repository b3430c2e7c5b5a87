// The user view: one user's usage over time, and their usage against the limit in each queue.

import { RpcError } from "../api.js";
import { h } from "../dom.js";
import { sumResources } from "../resources.js";
import { renderUsageSection } from "../usage-chart.js";
import * as ui from "../widgets.js";
import { parseMetric, renderPartitionSelect, toLoadMetric } from "./metric.js";
import { QUEUE_COLUMN, renderUserLimitTable, USERS_PER_PAGE } from "./user-limits.js";

/** @type {View} */
export async function renderUserView(api, params) {
  const { name: user, page } = params;
  if (!user) throw new RpcError("invalid_argument", "The URL has no name parameter.");

  const [{ queue: root = {} }, partition] = await Promise.all([
    api.callRpc("QueueService/GetQueue", { path: "root" }),
    params.partition ?? fetchLatestPartition(api, user),
  ]);
  const metric = parseMetric(root, { ...params, partition });
  const { limits = [], nextPageToken } = await api.callRpc("QueueService/ListUserLimits", {
    user,
    ...toLoadMetric(metric),
    orderByUsage: true,
    pageSize: USERS_PER_PAGE,
    pageToken: page,
  });

  // A user has no guarantee. The nearest equivalent is the sum of their limits, if this page has all of them.
  const totalLimit = {
    name: "Current limits in the queues below",
    resources: sumResources(limits.map(({ limit }) => limit)),
  };
  const links = [ui.renderLink("jobs", { user }, "Jobs"), ui.renderLink("usage", { user }, "Usage report")];
  return [
    ui.renderHeading(user, ui.renderMutedText("user"), h("div", { class: "actions" }, links)),
    renderUsageSection(params, { user }, page || nextPageToken ? [] : [totalLimit]),
    ui.renderSectionWithControls(
      "Queues",
      ui.renderParamForm(renderPartitionSelect(root, metric)),
      limits.length > 0
        ? renderUserLimitTable([QUEUE_COLUMN], limits)
        : ui.renderEmptyState("This user has no unfinished job."),
      ui.renderPagination(nextPageToken),
    ),
  ];
}

/**
 * Returns the partition of the user's latest job, so that a user of labelled nodes is not shown as idle.
 * @param {import("../api.js").ApiClient} api
 * @param {string} user
 */
async function fetchLatestPartition(api, user) {
  const { jobs } = await api.callRpc("JobService/ListJobs", { user, pageSize: 1 });
  return jobs?.[0].partition;
}
