// Loads the visible rows of the queue tree. A tree that fits in one page is loaded whole. A larger one is loaded one
// expanded parent at a time.

export const ROWS_PER_PAGE = 200;
const STORAGE_KEY = "schedgate-expanded-queues";

/**
 * @typedef {object} QueueRow
 * @property {pb.QueueJson} queue
 * @property {string} name
 * @property {number} [depth] Unset in a flat list.
 * @property {boolean} [isExpanded]
 */

/** @returns {Map<string, boolean>} The expansion state that the user has set in this tab, by queue path. */
function loadExpandedByPath() {
  return new Map(JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "[]"));
}

/** @param {QueueRow} row */
export function toggleRow({ queue: { path = "" }, isExpanded }) {
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify([...loadExpandedByPath().set(path, !isExpanded)]));
}

/** Each method returns either all rows or more than `maxRows`, so that the caller can detect truncation. */
export class QueueLoader {
  #api;
  #request;
  #maxRows;
  #expandedByPath = loadExpandedByPath();

  /**
   * @param {import("../api.js").ApiClient} api
   * @param {pb.ListQueuesRequestJson} request The fields that every request has.
   * @param {number} maxRows
   */
  constructor(api, request, maxRows) {
    this.#api = api;
    this.#request = request;
    this.#maxRows = maxRows;
  }

  /**
   * @param {string} pathContains
   * @returns {Promise<QueueRow[]>}
   */
  async loadSearchRows(pathContains) {
    const queues = await this.#fetchQueues({ pathContains });
    return queues.map((queue) => ({ queue, name: queue.path ?? "" }));
  }

  /** Loads a tree that fits in one page. Its parents are expanded by default. */
  async loadSmallTree() {
    const queues = await this.#fetchQueues({});
    const childrenByParent = Map.groupBy(queues, (queue) => findParentPath(queue, queues));
    const [root] = childrenByParent.get("") ?? [];
    return this.#loadSubtree(
      { queue: root, name: "root", depth: 0 },
      Infinity,
      async (path) => childrenByParent.get(path) ?? [],
    );
  }

  /** @param {pb.QueueJson} root The only queue that is expanded by default. */
  loadLargeTree(root) {
    return this.#loadSubtree({ queue: root, name: "root", depth: 0 }, 0, (parent) => this.#fetchQueues({ parent }));
  }

  /**
   * @param {{ queue: pb.QueueJson, name: string, depth: number }} row
   * @param {number} maxExpandedDepth Applies to the parents that the user has not toggled.
   * @param {(path: string) => Promise<pb.QueueJson[]>} loadChildren
   * @returns {Promise<QueueRow[]>}
   */
  async #loadSubtree(row, maxExpandedDepth, loadChildren) {
    const { path = "", leaf } = row.queue;
    const isExpanded = !leaf && (this.#expandedByPath.get(path) ?? row.depth <= maxExpandedDepth);
    const children = isExpanded ? await loadChildren(path) : [];

    const subtrees = children.map((queue) => {
      const childRow = { queue, name: queue.path?.slice(path.length + 1) ?? "", depth: row.depth + 1 };
      return this.#loadSubtree(childRow, maxExpandedDepth, loadChildren);
    });
    return [{ ...row, isExpanded }, ...(await Promise.all(subtrees)).flat()];
  }

  /** @param {pb.ListQueuesRequestJson} filter */
  #fetchQueues(filter) {
    return this.#api.listItems("QueueService/ListQueues", "queues", { ...this.#request, ...filter }, this.#maxRows + 1);
  }
}

/**
 * Matches by prefix, because a queue's name may contain dots. Returns an empty string for the root.
 * @param {pb.QueueJson} queue
 * @param {pb.QueueJson[]} queues
 */
function findParentPath(queue, queues) {
  let parentPath = "";
  for (const { path = "", leaf } of queues) {
    if (!leaf && path.length > parentPath.length && queue.path?.startsWith(`${path}.`)) parentPath = path;
  }
  return parentPath;
}
