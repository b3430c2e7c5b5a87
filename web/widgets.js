// UI components that the views share: links, layout, badges, tables and form controls.

import { h, isPresent } from "./dom.js";
import { formatDuration, formatEnum, formatTimestamp } from "./format.js";
import { buildHash, mergeParams, parseRoute, replaceParams } from "./route.js";

/** The badge variant of each job, cluster and queue state. */
const STATE_VARIANTS = new Map([
  ["JOB_STATE_QUEUED", "warning"],
  ["JOB_STATE_ASSIGNED", "info"],
  ["JOB_STATE_SUBMITTED", "info"],
  ["JOB_STATE_RUNNING", "info"],
  ["JOB_STATE_SUCCEEDED", "success"],
  ["JOB_STATE_FAILED", "error"],
  ["JOB_STATE_LOST", "error"],
  ["CLUSTER_STATE_ACTIVE", "success"],
  ["CLUSTER_STATE_PENDING", "warning"],
  ["CLUSTER_STATE_CORDONED", "warning"],
  ["CLUSTER_STATE_UNREACHABLE", "error"],
  ["QUEUE_STATE_DRAINING", "warning"],
  ["QUEUE_STATE_STOPPED", "error"],
]);

/** Bounds the length of the URL, which has the tokens of the previous pages. */
const MAX_PREVIOUS_PAGES = 20;
/** Replaces the tokens that exceed `MAX_PREVIOUS_PAGES`. No page token has this value. */
const OMITTED_TOKENS = "-";

/**
 * @param {string} view
 * @param {Params} params
 * @param {Content} text
 */
export function renderLink(view, params, text) {
  return isPresent(text) && h("a", { href: buildHash(view, params) }, text);
}

/**
 * @param {string | undefined} path
 * @param {string} [partition]
 */
export function renderQueueLink(path, partition) {
  return renderLink("queue", { path, partition }, path);
}

/** @param {string | undefined} name */
export function renderUserLink(name) {
  return renderLink("user", { name }, name);
}

/** @param {string | undefined} id */
export function renderClusterLink(id) {
  return renderLink("cluster", { id }, id);
}

/** @param {string | undefined} id */
export function renderJobLink(id) {
  return id && h("code", {}, renderLink("job", { id }, id));
}

/** @param {Content[]} content */
export function renderMutedText(...content) {
  return h("span", { class: "muted" }, content);
}

/** @param {Content[]} content */
export function renderEmptyState(...content) {
  return h("p", { class: "empty" }, content);
}

/** @param {Content[]} content */
export function renderNotice(...content) {
  return h("p", { class: "notice" }, content);
}

/** @param {{ message: string }} error */
export function renderError(error) {
  return h("p", { class: "notice error", role: "alert" }, error.message);
}

/**
 * @param {Content} title
 * @param {Content[]} annotations
 */
export function renderHeading(title, ...annotations) {
  return h("div", { class: "heading" }, h("h1", {}, title), annotations);
}

/**
 * @param {Content} title
 * @param {Content[]} content
 */
export function renderSection(title, ...content) {
  return h("section", {}, h("h2", {}, title), content);
}

/**
 * Renders a section with `controls` in its header.
 * @param {Content} title
 * @param {Content} controls
 * @param {Content[]} content
 */
export function renderSectionWithControls(title, controls, ...content) {
  return h("section", {}, h("div", { class: "section-header" }, h("h2", {}, title), controls), content);
}

/** @param {Content[]} content */
export function renderFootnote(...content) {
  return h("p", { class: "footnote" }, content);
}

/** @param {Content[]} content */
export function renderColumns(...content) {
  return h("div", { class: "columns" }, content);
}

/**
 * @param {Content} text
 * @param {string} variant `neutral`, `info`, `success`, `warning` or `error`.
 */
export function renderBadge(text, variant = "neutral") {
  return h("span", { class: `badge ${variant}` }, text);
}

export function renderStateBadge(state = "") {
  return renderBadge(formatEnum(state), STATE_VARIANTS.get(state));
}

/**
 * A cordoned cluster can also be unreachable or pending.
 * @param {pb.ClusterJson} cluster
 */
export function renderClusterBadges({ state, health }) {
  const hasSecondState = health !== state && health !== "CLUSTER_STATE_ACTIVE";
  return [renderStateBadge(state), hasSecondState && [" ", renderStateBadge(health)]];
}

/** @param {string | undefined} timestamp */
export function renderRelativeTime(timestamp) {
  if (!timestamp) return null;
  return h("time", { dateTime: timestamp, title: formatTimestamp(timestamp) }, `${formatDuration(timestamp)} ago`);
}

/** @param {[name: string, value: Content][]} entries */
export function renderStatCards(entries) {
  const cards = entries.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value)));
  return h("dl", { class: "stat-cards" }, cards);
}

/** @param {[name: Content, value: Content][]} entries Those without a value are omitted. */
export function renderDescriptionList(entries) {
  const rows = entries.map(
    ([name, value]) => isPresent(value) && h("div", {}, h("dt", {}, name), " ", h("dd", {}, value)),
  );
  return h("dl", { class: "description-list" }, rows);
}

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {{ getKey?: (row: Row) => string | undefined, className?: string }} options `getKey` identifies a row across
 *   updates, and in the saved scroll position.
 */
export function renderTable(columns, rows, { getKey, className = "" } = {}) {
  const headerCells = columns.map((column) => h("th", { scope: "col", class: column.className }, column.title));
  const header = h("thead", {}, h("tr", {}, headerCells));
  const bodyRows = rows.map((row) => renderTableRow(columns, row, getKey?.(row)));
  return h("div", { class: `table ${className}` }, h("table", {}, header, h("tbody", {}, bodyRows)));
}

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row} row
 * @param {string | undefined} key
 */
function renderTableRow(columns, row, key) {
  const cells = columns.map(({ title, renderCell, className }) =>
    h("td", { "data-title": title, class: className }, renderCell(row)),
  );
  return h("tr", { key, "data-key": key }, cells);
}

/**
 * @param {string} label
 * @param {string} name
 * @param {{ value: string, text: string }[]} options
 * @param {string} [initialValue]
 */
export function renderSelect(label, name, options, initialValue) {
  const optionElements = options.map(({ value, text }) =>
    h("option", { key: value, value, defaultSelected: value === initialValue }, text),
  );
  return h("label", {}, label, h("select", { name }, optionElements));
}

/**
 * @param {string} label
 * @param {string} name
 * @param {string} [initialValue] An update does not replace the text that the user has typed.
 * @param {Record<string, unknown>} attributes
 */
export function renderInput(label, name, initialValue, attributes = {}) {
  const defaults = { type: "search", autocomplete: "off", autocapitalize: "none", spellcheck: false };
  return h("label", {}, label, h("input", { name, defaultValue: initialValue, ...defaults, ...attributes }));
}

/**
 * Renders a form whose fields are parameters of the current view. A change applies immediately, on the first page.
 * @param {Content[]} fields
 */
export function renderParamForm(...fields) {
  /** @param {Event} event */
  const handleInput = ({ target }) => {
    if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement) {
      replaceParams({ [target.name]: target.value, page: "", previous: "" });
    }
  };
  /** @param {Event} event */
  const handleSubmit = (event) => event.preventDefault();
  return h("form", { class: "filters", onInput: handleInput, onSubmit: handleSubmit }, fields);
}

/**
 * The parameter `page` is the current page's token, and `previous` has those of the pages between it and the first.
 * @param {string | undefined} nextPageToken
 */
export function renderPagination(
  nextPageToken,
  { first = "First page", previous = "Previous page", next = "Next page" } = {},
) {
  const { params } = parseRoute();
  const tokens = params.page ? [...(params.previous?.split(",") ?? []), params.page] : [];

  /**
   * @param {string[]} targetTokens
   * @param {string} text
   */
  const renderButton = (targetTokens, text) => {
    const previousTokens = targetTokens.slice(0, -1);
    if (previousTokens.length > MAX_PREVIOUS_PAGES) {
      previousTokens.splice(0, previousTokens.length - MAX_PREVIOUS_PAGES, OMITTED_TOKENS);
    }
    const href = mergeParams({ page: targetTokens.at(-1), previous: previousTokens.join(",") });
    return h("a", { class: "button", href }, text);
  };
  return h(
    "div",
    { class: "pagination" },
    tokens.length > 0 && renderButton([], first),
    tokens.length > 0 && tokens.at(-2) !== OMITTED_TOKENS && renderButton(tokens.slice(0, -1), previous),
    nextPageToken && renderButton([...tokens, nextPageToken], next),
  );
}
