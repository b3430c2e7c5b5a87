// The revisions of the queue configuration: a view of all of them, and a section of those that concern one queue.

import { fetchCaller, isAllowed } from "../actions/caller.js";
import { renderQueueRollbackButton } from "../actions/queue.js";
import { h } from "../dom.js";
import { formatNumber, formatTimestamp } from "../format.js";
import * as ui from "../widgets.js";

const PAGE_SIZE = 20;
/** The section searches this many of the latest revisions. */
const SEARCHED_REVISION_COUNT = 50;
const MAX_SECTION_REVISIONS = 5;
const MAX_LISTED_CHANGES = 8;
const KEY_PREFIX = /^yarn\.scheduler\.capacity\./;
const QUEUE_KEY_PATTERN = /^(?:yarn\.scheduler\.capacity|schedgate)\.(root\..*)$/s;
/** Matches what follows a queue's path in its own keys, and not in those of its children. */
const OWN_PROPERTY_PATTERN = /^([^.]+$|(accessible-node-labels|user-settings|leaf-queue-template|auto-[^.]+)\.)/;

/** @type {Map<pb.QueueRevisionKindJson | undefined, string>} */
const KIND_NAMES = new Map([
  ["QUEUE_REVISION_KIND_INITIAL", "initial"],
  ["QUEUE_REVISION_KIND_START", "start"],
  ["QUEUE_REVISION_KIND_RELOAD", "reload"],
  ["QUEUE_REVISION_KIND_UPDATE", "update"],
  ["QUEUE_REVISION_KIND_ROLLBACK", "rollback"],
  ["QUEUE_REVISION_KIND_EXPIRY", "expiry"],
]);

/** @typedef {Awaited<ReturnType<typeof fetchCaller>>} Caller */

/**
 * The gateway audits each denied call, so a view that polls must check this first.
 * @param {Caller} caller
 */
export function canReadHistory(caller) {
  return isAllowed(caller, "ACTION_LIST_QUEUE_REVISIONS");
}

/** @type {View} */
export async function renderQueueHistoryView(api, { page }) {
  const caller = await fetchCaller(api);
  const heading = ui.renderHeading("Queue revision history");
  if (!canReadHistory(caller)) {
    return [heading, ui.renderEmptyState("Only an administrator may read the history of the queue configuration.")];
  }

  const request = { pageSize: PAGE_SIZE, pageToken: page };
  const { revisions = [], boosts = [], nextPageToken } = await api.callRpc("QueueService/ListQueueRevisions", request);
  return [
    heading,
    boosts.map(
      ({ revision, revertError }) =>
        revertError && ui.renderNotice(`Revision ${revision} has expired, but cannot be reverted: ${revertError}`),
    ),
    renderRevisionTable(caller, revisions, page ? undefined : revisions[0]),
    ui.renderPagination(nextPageToken, { first: "Newest", previous: "Newer", next: "Older" }),
  ];
}

/**
 * Returns null if the caller may not read the history.
 * @param {import("../api.js").ApiClient} api
 * @param {Caller} caller
 * @param {pb.QueueJson} queue
 */
export async function loadHistorySection(api, caller, { path = "" }) {
  if (!canReadHistory(caller)) return null;

  const { revisions = [] } = await api.callRpc("QueueService/ListQueueRevisions", {
    pageSize: SEARCHED_REVISION_COUNT,
  });
  const matches = revisions.filter((revision) => mayChangeQueue(revision, path)).slice(0, MAX_SECTION_REVISIONS);
  return ui.renderSectionWithControls(
    "Recent revisions",
    ui.renderLink("queue-history", {}, "Revisions of all queues"),
    matches.length > 0
      ? renderRevisionTable(caller, matches, revisions[0])
      : ui.renderEmptyState("No recent revision changed this queue's settings."),
  );
}

/**
 * Whether `revision` replaced the files, or changed a property that applies to the queue at `path` or to a descendant.
 * @param {pb.QueueRevisionJson} revision
 * @param {string} path
 */
function mayChangeQueue({ replacesFiles, properties = {}, removeProperties = [] }, path) {
  return replacesFiles || [...Object.keys(properties), ...removeProperties].some((key) => appliesToQueue(key, path));
}

/**
 * Whether `key` is global, or belongs to the queue at `path`, to a descendant or to an ancestor.
 * @param {string} key
 * @param {string} path
 */
function appliesToQueue(key, path) {
  const queueKey = QUEUE_KEY_PATTERN.exec(key)?.[1];
  if (!queueKey || queueKey.startsWith(`${path}.`)) return true;

  const segments = path.split(".");
  const ancestorPrefixes = segments.map((_, index) => `${segments.slice(0, index + 1).join(".")}.`);
  const prefix = ancestorPrefixes.findLast((candidate) => queueKey.startsWith(candidate)) ?? "";
  return OWN_PROPERTY_PATTERN.test(queueKey.slice(prefix.length));
}

/**
 * @param {Caller} caller
 * @param {pb.QueueRevisionJson[]} revisions
 * @param {pb.QueueRevisionJson | undefined} activeRevision
 */
function renderRevisionTable(caller, revisions, activeRevision) {
  /** @type {Column<pb.QueueRevisionJson>[]} */
  const columns = [
    {
      title: "Revision",
      renderCell: (row) => [
        formatNumber(row.revision),
        " ",
        row === activeRevision && ui.renderBadge("active", "success"),
      ],
      className: "nowrap",
    },
    { title: "Kind", renderCell: ({ kind }) => KIND_NAMES.get(kind) },
    { title: "Changes", renderCell: renderChanges, className: "wide" },
    { title: "Time", renderCell: ({ createTime }) => formatTimestamp(createTime), className: "nowrap" },
    { title: "Author", renderCell: ({ author }) => author },
    { title: "Comment", renderCell: ({ comment }) => comment },
    {
      title: "Action",
      renderCell: (row) => row !== activeRevision && renderQueueRollbackButton(caller, row),
      className: "nowrap",
    },
  ];
  return ui.renderTable(columns, revisions, { getKey: ({ revision }) => revision });
}

/** @param {pb.QueueRevisionJson} revision */
function renderChanges({ replacesFiles, properties = {}, removeProperties = [], expireTime }) {
  const changes = [
    ...Object.entries(properties)
      .sort()
      .map(([key, value]) => h("code", {}, `${key.replace(KEY_PREFIX, "")} = ${value}`)),
    ...removeProperties.map((key) => ["Removed the override of ", h("code", {}, key.replace(KEY_PREFIX, ""))]),
  ];
  const omittedCount = changes.length - MAX_LISTED_CHANGES;
  const items = [
    replacesFiles && "Replaced the files",
    ...changes.slice(0, MAX_LISTED_CHANGES),
    omittedCount > 0 && `and ${formatNumber(omittedCount)} more`,
    expireTime && ui.renderMutedText(`Until ${formatTimestamp(expireTime)}`),
  ];
  return h(
    "ul",
    { class: "changes" },
    items.map((item) => item && h("li", {}, item)),
  );
}
