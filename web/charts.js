// Bar charts and their legends.

import { h } from "./dom.js";
import { listResourceTypes } from "./resources.js";
import { renderMutedText } from "./widgets.js";

/** @typedef {{ className: string, amount: number }} BarLayer */

/**
 * @param {string} label
 * @param {number} scaleMax
 * @param {BarLayer[]} layers Each has an amount from 0 to `scaleMax`, and is drawn over the previous layers.
 */
export function renderBar(label, scaleMax, layers) {
  const layerElements = [];
  for (const { className, amount } of layers) {
    if (amount > 0) {
      const widthPercent = scaleMax > 0 ? Math.min(100, (100 * amount) / scaleMax) : 0;
      layerElements.push(h("span", { class: className, style: { width: `${widthPercent}%` } }));
    }
  }
  return h("div", { class: "bar", role: "img", "aria-label": label, title: label }, layerElements);
}

/**
 * Renders one labelled bar per resource type in `capacity`.
 * @param {pb.ResourcesJson | undefined} capacity
 * @param {(type: import("./resources.js").ResourceType) => { text: string, layers: BarLayer[] }} buildBar
 */
export function renderMeters(capacity, buildBar) {
  const meters = listResourceTypes(capacity).map((type) => {
    const { text, layers } = buildBar(type);
    const bar = renderBar(`${type.name}: ${text}`, type.getAmount(capacity), layers);
    return [renderMutedText(type.name), bar, h("span", {}, text)];
  });
  return h("div", { class: "meters" }, meters);
}

/** @param {{ className: string, text: string }[]} entries Each has the class of a layer. */
export function renderLegend(entries) {
  const items = entries.map(({ className, text }) => h("li", {}, h("span", { class: `swatch ${className}` }), text));
  return h("ul", { class: "legend" }, items);
}
