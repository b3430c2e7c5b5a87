// A step chart over time, which uPlot draws on a canvas. Entry point: `TimePlot`.

import { Component, h } from "./dom.js";
import { formatRounded } from "./format.js";
import uPlot from "./vendor/uplot.js";

const FONT = "12px Inter, system-ui, sans-serif";
const darkModeQuery = matchMedia("(prefers-color-scheme: dark)");

/**
 * @typedef {object} PlotProps
 * @property {string} label The text alternative.
 * @property {string} unit
 * @property {number[]} timesMs The start of each step, and then the end of the last.
 * @property {{ className: string, values: number[], isLimit: boolean }[]} series `className` is that of a swatch in the
 *   legend, which has the series' color.
 * @property {(index: number | undefined) => void} onHover
 */

/** @extends {Component<PlotProps>} */
export class TimePlot extends Component {
  /** @type {{ current: HTMLDivElement | null }} */
  #containerRef = { current: null };
  /** @type {uPlot | undefined} */
  #plot;
  #drawnSignature = "";
  #drawIfChanged = () => this.componentDidUpdate();
  #resizeObserver = new ResizeObserver(this.#drawIfChanged);

  componentDidMount() {
    // The observer also reports the initial size.
    if (this.#containerRef.current) this.#resizeObserver.observe(this.#containerRef.current);
    darkModeQuery.addEventListener("change", this.#drawIfChanged);
  }

  componentDidUpdate() {
    const container = this.#containerRef.current;
    const { timesMs, series, unit } = this.props;
    const signature = JSON.stringify([timesMs, series, unit, container?.clientWidth, darkModeQuery.matches]);
    if (!container || signature === this.#drawnSignature) return;

    this.#drawnSignature = signature;
    this.#plot?.destroy();
    const columns = series.map(({ values }) => [...values, values.at(-1)]);
    this.#plot = new uPlot(buildOptions(container, this.props), [timesMs, ...columns], container);
  }

  componentWillUnmount() {
    this.#resizeObserver.disconnect();
    darkModeQuery.removeEventListener("change", this.#drawIfChanged);
    this.#plot?.destroy();
  }

  render() {
    return h("div", { class: "plot", role: "img", "aria-label": this.props.label, ref: this.#containerRef });
  }
}

/**
 * @param {HTMLElement} container
 * @param {PlotProps} props
 * @returns {uPlot.Options}
 */
function buildOptions(container, { series, unit, onHover }) {
  // A canvas cannot use CSS variables, so the style sheet passes the colors of the axes as these properties.
  const { color, outlineColor } = getComputedStyle(container);
  const axis = { stroke: color, font: FONT, grid: { stroke: outlineColor, width: 1 }, ticks: { show: false } };

  const seriesOptions = series.map(({ className, isLimit }) => {
    const swatch = container.parentElement?.querySelector(`[class="swatch ${className}"]`);
    const stroke = getComputedStyle(swatch ?? container).backgroundColor;
    const style = isLimit ? { dash: [6, 4] } : { fill: `rgb(from ${stroke} r g b / 0.25)` };
    return { stroke, width: 1.5, paths: uPlot.paths.stepped?.({ align: 1 }), points: { show: false }, ...style };
  });

  return {
    width: container.clientWidth,
    height: container.clientHeight,
    ms: 1,
    legend: { show: false },
    cursor: {
      y: false,
      drag: { x: false },
      points: { show: false },
      dataIdx: (plot, _, closestIndex, timeMs) => closestIndex - Number(plot.data[0][closestIndex] > timeMs),
    },
    scales: { y: { range: (_, __, max) => [0, max > 0 ? 1.08 * max : 1] } },
    axes: [
      { ...axis, size: 42, space: 70 },
      { ...axis, size: 64, values: (_, ticks) => ticks.map((tick) => `${formatRounded(tick)} ${unit}`) },
    ],
    series: [{}, ...seriesOptions],
    hooks: { setCursor: [(plot) => onHover(plot.cursor.idxs?.[1] ?? undefined)] },
  };
}
