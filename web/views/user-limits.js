// The table of users' usage against their limits, for the queue view and the user view.

import { renderMeters } from "../charts.js";
import { formatResources } from "../resources.js";
import * as ui from "../widgets.js";
import { renderJobCount } from "./capacity.js";

export const USERS_PER_PAGE = 50;

/** @type {Column<pb.UserLimitJson>} */
export const USER_COLUMN = {
  title: "User",
  renderCell: ({ user }) => ui.renderUserLink(user),
  className: "primary-column",
};

/** @type {Column<pb.UserLimitJson>} */
export const QUEUE_COLUMN = {
  title: "Queue",
  renderCell: ({ queue, partition }) => ui.renderQueueLink(queue, partition),
  className: "primary-column",
};

/** @type {Column<pb.UserLimitJson>[]} */
const USAGE_COLUMNS = [
  { title: "Usage and limit", renderCell: renderUserMeters, className: "wide" },
  { title: "Headroom", renderCell: ({ headroom }) => formatResources(headroom) },
  buildCountColumn("Jobs", "unfinished", "applications"),
  buildCountColumn("Starting", "starting", "startingJobs"),
  buildCountColumn("Pending", "queued", "waitingJobs"),
];

/**
 * @param {Column<pb.UserLimitJson>[]} nameColumns
 * @param {pb.UserLimitJson[]} userLimits
 */
export function renderUserLimitTable(nameColumns, userLimits) {
  return ui.renderTable([...nameColumns, ...USAGE_COLUMNS], userLimits, {
    getKey: ({ queue, user }) => `${queue} ${user}`,
  });
}

/**
 * @param {string} title
 * @param {string} state
 * @param {"applications" | "startingJobs" | "waitingJobs"} field
 * @returns {Column<pb.UserLimitJson>}
 */
function buildCountColumn(title, state, field) {
  return {
    title,
    renderCell: (row) => renderJobCount({ queue: row.queue, user: row.user, state }, row[field]),
    className: "number",
  };
}

/** @param {pb.UserLimitJson} userLimit */
function renderUserMeters(userLimit) {
  return renderMeters(userLimit.limit, ({ getAmount, formatAmount }) => {
    const used = getAmount(userLimit.used);
    const limit = getAmount(userLimit.limit);
    return {
      text: `${formatAmount(used)} of ${formatAmount(limit)}`,
      layers: [{ className: used >= limit ? "usage excess" : "usage", amount: used }],
    };
  });
}
