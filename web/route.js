// The URL hash holds the view and its parameters, as in `#/jobs?user=alice`, so that every view has a URL.

const DEFAULT_VIEW = "overview";

let refreshHandler = async () => {};

/** @returns {{ view: string, params: Params }} */
export function parseRoute() {
  const [view, ...queryParts] = location.hash.replace(/^#\/?/, "").split("?");
  const params = Object.fromEntries(new URLSearchParams(queryParts.join("?")));
  return { view: view || DEFAULT_VIEW, params };
}

/**
 * @param {string} view
 * @param {Params} params Those with an empty value are omitted.
 */
export function buildHash(view, params = {}) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(params)) {
    if (value) query.set(name, value);
  }
  return query.size > 0 ? `#/${view}?${query}` : `#/${view}`;
}

/**
 * Returns the current hash with `overrides` applied to its parameters.
 * @param {Params} overrides
 */
export function mergeParams(overrides) {
  const { view, params } = parseRoute();
  return buildHash(view, { ...params, ...overrides });
}

/**
 * Opens the view at `hash`, or refreshes it if it is the current one.
 * @param {string} hash
 */
export function navigate(hash) {
  if (hash === location.hash) {
    refreshView();
  } else {
    location.hash = hash;
  }
}

/**
 * Changes parameters of the current view, and updates it in place. Adds no history entry.
 * @param {Params} overrides
 */
export function replaceParams(overrides) {
  history.replaceState(history.state, "", mergeParams(overrides));
  return refreshView();
}

/** Loads the current view again, and updates it in place. */
export function refreshView() {
  return refreshHandler();
}

/** @param {() => Promise<void>} handler Implements `refreshView`. */
export function setRefreshHandler(handler) {
  refreshHandler = handler;
}
