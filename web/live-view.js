// Displays the view of the current route, and refreshes it periodically. Entry point: `LiveView`.

import { updateIdentity } from "./actions/caller.js";
import { ApiClient, hasErrorCode, RpcError, TRANSIENT_CODES, waitForImport } from "./api.js";
import { Fragment, getElement, h, render } from "./dom.js";
import { Poller } from "./poller.js";
import { getEntryId, preserveFocusAndSelection, restorePosition, savePosition } from "./position.js";
import { parseRoute, refreshView } from "./route.js";
import { VIEWS } from "./views/index.js";
import { renderSignInForm } from "./views/sign-in.js";
import { renderError, renderHeading, renderLink } from "./widgets.js";

const ERROR_TITLES = new Map([
  ["not_found", "Not found"],
  ["permission_denied", "Permission denied"],
  ["invalid_argument", "Invalid request"],
  ["resource_exhausted", "The gateway is overloaded"],
  ["unavailable", "The gateway is unavailable"],
  ["deadline_exceeded", "The gateway is not responding"],
]);

const mainElement = getElement("main");
const statusElement = getElement("#status");
const staleNoticeElement = getElement("#stale-notice");

export class LiveView {
  #poller = new Poller((signal) => this.#update(signal));
  /** @type {{ entryId: string, loadTime: string } | null} The displayed data; null for an error or the sign-in form. */
  #displayed = null;
  #isFirstRender = true;

  /** Loads the current route's view now. */
  refresh() {
    mainElement.ariaBusy = "true";
    statusElement.textContent = "Loading…";
    return this.#poller.runTask(VIEWS.get(parseRoute().view)?.intervalMs);
  }

  /** Removes the displayed data, which belongs to a user who has signed out. */
  clear() {
    this.#displayed = null;
    render(null, mainElement);
  }

  savePosition() {
    if (this.#displayed) savePosition(this.#displayed.entryId, mainElement);
  }

  /**
   * @param {AbortSignal} signal
   * @returns {Promise<import("./poller.js").PollResult>}
   */
  async #update(signal) {
    const entryId = getEntryId();
    const route = parseRoute();
    const view = VIEWS.get(route.view);
    highlightTab(view?.tab);
    updateIdentity(new ApiClient(signal));

    try {
      if (!view) throw new RpcError("not_found", "There is no view at this URL.");
      const renderView = await waitForImport(view.load());
      const content = await renderView(new ApiClient(signal), route.params);
      if (!signal.aborted) this.#showContent(entryId, content);
      return "success";
    } catch (error) {
      if (signal.aborted) return "stop";
      this.#showError(entryId, error instanceof RpcError ? error : new RpcError("unknown", String(error)), view?.tab);
      return hasErrorCode(error, "unauthenticated") ? "stop" : "failure";
    }
  }

  /**
   * @param {string} entryId
   * @param {Content} content
   */
  #showContent(entryId, content) {
    const isUpdate = entryId === this.#displayed?.entryId;
    const focusedFieldName = document.activeElement?.getAttribute("name") ?? "";
    const isPagingSection = Boolean(document.activeElement?.matches("section .pagination a"));
    this.#displayed = { entryId, loadTime: new Date().toLocaleTimeString() };
    renderMain(entryId, content, `Updated ${this.#displayed.loadTime}`);

    if (!isUpdate) {
      const isRestored = restorePosition(entryId, mainElement);
      if (!isRestored && isPagingSection) mainElement.querySelector("section:has(.pagination a)")?.scrollIntoView();
      if (!this.#isFirstRender) focusView(focusedFieldName);
    }
    this.#isFirstRender = false;
  }

  /**
   * @param {string} entryId
   * @param {RpcError} error
   * @param {string | undefined} tab
   */
  #showError(entryId, error, tab) {
    if (entryId === this.#displayed?.entryId && TRANSIENT_CODES.includes(error.code)) {
      const message = `Stale data from ${this.#displayed.loadTime}. ${error.message} Retrying automatically.`;
      render(renderError({ message }), staleNoticeElement);
      statusElement.textContent = "Stale";
      mainElement.ariaBusy = "false";
      return;
    }

    this.savePosition();
    this.#displayed = null;
    if (error.code === "unauthenticated") {
      renderMain(`sign-in ${Math.random()}`, renderSignInForm(error, refreshView), "");
      mainElement.querySelector("input")?.focus();
    } else {
      renderMain("error", renderErrorView(error, tab), "");
    }
  }
}

/**
 * @param {string} key The elements are reused while it is the same.
 * @param {Content} content
 * @param {string} status
 */
function renderMain(key, content, status) {
  preserveFocusAndSelection(() => render(h(Fragment, { key }, content), mainElement));
  render(null, staleNoticeElement);
  mainElement.ariaBusy = "false";
  statusElement.textContent = status;
  document.title = `${mainElement.querySelector("h1")?.textContent} · schedgate`;
}

/** @param {RpcError} error */
function renderErrorView(error, tab = "overview") {
  const title = ERROR_TITLES.get(error.code) ?? "Unexpected error";
  return [renderHeading(title), renderError(error), renderLink(tab, {}, `Go to ${tab}`)];
}

/**
 * Moves the focus into a newly opened view: to the field that had it in the previous view, if there is one.
 * @param {string} fieldName
 */
function focusView(fieldName) {
  if (mainElement.contains(document.activeElement)) return;

  const field = mainElement.querySelector("form")?.elements.namedItem(fieldName);
  const target = field instanceof HTMLElement ? field : mainElement;
  target.focus({ preventScroll: true });
}

/** @param {string | undefined} tab */
function highlightTab(tab) {
  for (const anchor of getElement("nav").querySelectorAll("a")) {
    anchor.ariaCurrent = anchor.hash === `#/${tab}` ? "page" : null;
  }
}
