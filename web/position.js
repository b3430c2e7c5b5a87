// Saves the user's position in each history entry, for Back, Forward and reload: the scroll offset, the row, the
// focused link and the open sections. The browser cannot restore these itself, because a view loads asynchronously.

const STORAGE_KEY = "schedgate-positions";
const MAX_POSITIONS = 50;

/**
 * @typedef {object} Position
 * @property {string} entryId
 * @property {number} scrollY
 * @property {string[]} openSectionIds
 * @property {{ tableIndex: number, key?: string, top: number, focusedHref?: string }} [row]
 */

history.scrollRestoration = "manual";

/**
 * Returns the id of the current history entry, and assigns one on first use.
 * @returns {string}
 */
export function getEntryId() {
  if (!history.state?.entryId) history.replaceState({ entryId: String(Math.random()) }, "");
  return history.state.entryId;
}

/**
 * @param {string} entryId
 * @param {HTMLElement} container Displays that entry's view.
 */
export function savePosition(entryId, container) {
  const openSectionIds = [...container.querySelectorAll("details[id][open]")].map(({ id }) => id);
  const position = { entryId, scrollY, openSectionIds, row: findAnchorRow(container) };

  const otherPositions = loadPositions().filter((other) => other.entryId !== entryId);
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify([position, ...otherPositions].slice(0, MAX_POSITIONS)));
}

/**
 * Scrolls to the top, and returns false, if the entry has no saved position.
 * @param {string} entryId
 * @param {HTMLElement} container
 */
export function restorePosition(entryId, container) {
  const position = loadPositions().find((saved) => saved.entryId === entryId);
  for (const section of container.querySelectorAll("details")) {
    if (position?.openSectionIds.includes(section.id)) section.open = true;
  }
  scrollTo(0, position?.scrollY ?? 0);
  if (position?.row) restoreRow(container, position.row);
  return position !== undefined;
}

/**
 * Corrects the scroll offset for the rows that have been added or removed above the saved one.
 * @param {HTMLElement} container
 * @param {NonNullable<Position["row"]>} savedRow
 */
function restoreRow(container, { tableIndex, key, top, focusedHref }) {
  const table = container.querySelectorAll("table")[tableIndex];
  const row = [...(table?.rows ?? [])].find(({ dataset }) => dataset.key === key);
  if (!row) return;

  scrollBy(0, row.getBoundingClientRect().top - top);
  [...row.querySelectorAll("a")].find(({ href }) => href === focusedHref)?.focus({ preventScroll: true });
}

/**
 * Runs `update`, and restores the focus and the text selection, which a row loses when it is moved.
 * @param {() => void} update
 */
export function preserveFocusAndSelection(update) {
  const { activeElement } = document;
  const selection = getSelection();
  const { anchorNode, anchorOffset = 0, focusNode, focusOffset = 0 } = selection ?? {};
  const selectedText = String(selection);

  update();

  if (activeElement instanceof HTMLElement && activeElement !== document.activeElement) {
    activeElement.focus({ preventScroll: true });
  }
  if (String(selection) !== selectedText && hasOffset(anchorNode, anchorOffset) && hasOffset(focusNode, focusOffset)) {
    selection?.setBaseAndExtent(anchorNode, anchorOffset, focusNode, focusOffset);
  }
}

/**
 * @param {Node | null | undefined} node
 * @param {number} offset
 * @returns {node is Node}
 */
function hasOffset(node, offset) {
  if (!node?.isConnected) return false;
  return offset <= (node instanceof Text ? node.length : node.childNodes.length);
}

/** @returns {Position[]} */
function loadPositions() {
  return JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "[]");
}

/**
 * Describes the visible row that has the focus, or else the first visible row of a scrolled page.
 * @param {HTMLElement} container
 */
function findAnchorRow(container) {
  const visibleRows = [...container.querySelectorAll("tr")].filter((row) => {
    const { top, bottom } = row.getBoundingClientRect();
    return row.dataset.key && bottom > 0 && top < innerHeight;
  });
  const { activeElement } = document;
  const focusedRow = visibleRows.find((row) => row.contains(activeElement));
  const row = focusedRow ?? (scrollY > 0 ? visibleRows[0] : undefined);
  if (!row) return undefined;

  return {
    tableIndex: [...container.querySelectorAll("table")].findIndex((table) => table.contains(row)),
    key: row.dataset.key,
    top: row.getBoundingClientRect().top,
    focusedHref: activeElement instanceof HTMLAnchorElement ? activeElement.href : undefined,
  };
}
