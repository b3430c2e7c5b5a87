// Access to the document. All data reaches it through Preact, which updates elements in place and never parses text as
// markup.

export { Component, Fragment, h, render } from "./vendor/preact.js";

/**
 * Returns the element of index.html that matches `selector`.
 * @param {string} selector
 */
export function getElement(selector) {
  const element = document.querySelector(selector);
  if (!(element instanceof HTMLElement)) throw new Error(`No element matches the selector ${selector}.`);
  return element;
}

/**
 * Whether `value` renders as non-empty content.
 * @param {Content} value
 */
export function isPresent(value) {
  return value !== false && value !== null && value !== undefined && value !== "";
}
