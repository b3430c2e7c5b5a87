// Entry point: connects the browser's events and the header's controls to the live view.

import { getToken } from "./api.js";
import { getElement } from "./dom.js";
import { LiveView } from "./live-view.js";
import { refreshView, setRefreshHandler } from "./route.js";
import { VIEWS } from "./views/index.js";

const PRELOAD_DELAY_MS = 2000;

const liveView = new LiveView();
const signOutButton = getElement("#sign-out");

async function handleRefresh() {
  await liveView.refresh();
  signOutButton.hidden = !getToken();
}

function handleHashChange() {
  liveView.savePosition();
  refreshView();
}

/** @param {KeyboardEvent} event */
function handleShortcut(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target instanceof Element && event.target.closest("input, select, textarea, dialog")) return;

  if (event.key === "/") {
    event.preventDefault();
    getElement("main").querySelector("input")?.focus();
  } else if (event.key === "r") {
    event.preventDefault();
    refreshView();
  }
}

function handleSignOut() {
  sessionStorage.clear();
  liveView.clear();
  refreshView();
}

/** Afterwards no view needs a script from a gateway that may be unavailable, or upgraded. */
function preloadViews() {
  Promise.allSettled([import("./time-plot.js"), ...[...VIEWS.values()].map((view) => view.load())]);
}

setRefreshHandler(handleRefresh);
addEventListener("hashchange", handleHashChange);
addEventListener("pagehide", () => liveView.savePosition());
addEventListener("keydown", handleShortcut);
getElement("#refresh").addEventListener("click", refreshView);
signOutButton.addEventListener("click", handleSignOut);
refreshView().then(() => setTimeout(preloadViews, PRELOAD_DELAY_MS));
