// The section that charts usage over time. Entry point: `renderUsageSection`.
//
// It loads its own data, less often than its view, because each report makes the leader account every running job. A
// view therefore neither waits for its chart nor fails with it.

import { ApiClient, RpcError, waitForImport } from "./api.js";
import { renderLegend } from "./charts.js";
import { Component, h } from "./dom.js";
import { selectByteUnit } from "./format.js";
import { formatRoundedAmount, getResourceType, listResourceTypes, sumResources } from "./resources.js";
import { computeAverages, fetchUsageHistory, getResourceSeconds, HOUR_MS, TIME_RANGES } from "./usage-series.js";
import * as ui from "./widgets.js";

const MAX_AGE_MS = 30_000;
const UNACCOUNTED_RESOURCE_KEYS = ["diskMb", "networkMbps"];
/** A second limit this many times above the peak and the first limit would compress the y axis, so it is not drawn. */
const MAX_LIMIT_RATIO = 3;

const hourFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const dayFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeZone: "UTC" });

/** @typedef {import("./usage-series.js").UsageFilter} UsageFilter */
/** @typedef {import("./usage-series.js").UsageHistory} UsageHistory */
/** @typedef {typeof import("./time-plot.js").TimePlot} PlotComponent */
/** @typedef {{ name: string, resources: pb.ResourcesJson }} Limit */
/** @typedef {{ params: Params, filter: UsageFilter, limits: Limit[] }} ChartProps */
/** @typedef {{ history?: UsageHistory, TimePlot?: PlotComponent, error?: string, hoverIndex?: number }} ChartState */

/**
 * @param {Params} params The view's. The section adds `range` and `chart`, which selects the resource.
 * @param {UsageFilter} filter
 * @param {Limit[]} limits At most two horizontal lines, each summed over all partitions.
 */
export function renderUsageSection(params, filter, limits) {
  return h(UsageChart, { params, filter, limits });
}

/** @extends {Component<ChartProps, ChartState>} */
class UsageChart extends Component {
  #controller = new AbortController();
  #requestKey = "";
  #requestTimeMs = 0;

  componentDidMount() {
    this.#loadIfOutdated();
  }

  componentDidUpdate() {
    this.#loadIfOutdated();
  }

  componentWillUnmount() {
    this.#controller.abort();
  }

  #getRange() {
    return TIME_RANGES.find(({ value }) => value === this.props.params.range) ?? TIME_RANGES[0];
  }

  async #loadIfOutdated() {
    const requestKey = JSON.stringify([this.props.filter, this.#getRange()]);
    const isSameRequest = requestKey === this.#requestKey;
    if (isSameRequest && performance.now() - this.#requestTimeMs < MAX_AGE_MS) return;

    this.#requestKey = requestKey;
    this.#requestTimeMs = performance.now();
    this.#controller.abort();
    this.#controller = new AbortController();
    const { signal } = this.#controller;
    if (!isSameRequest) this.setState({ history: undefined, error: undefined, hoverIndex: undefined });

    try {
      const [history, { TimePlot }] = await Promise.all([
        fetchUsageHistory(new ApiClient(signal), this.props.filter, this.#getRange()),
        waitForImport(import("./time-plot.js")),
      ]);
      if (!signal.aborted) this.setState({ history, TimePlot, error: undefined });
    } catch (error) {
      if (!(error instanceof RpcError)) throw error;
      if (!signal.aborted) this.setState({ error: error.message });
    }
  }

  render() {
    const { params, limits } = this.props;
    const { history, TimePlot, error } = this.state;
    const resourceTypes = listChartTypes(limits, history);
    const selectedKey = params.chart ?? params.resource;
    const resourceType = resourceTypes.find(({ key }) => key === selectedKey) ?? resourceTypes[0];
    const resourceOptions = resourceTypes.map(({ key, name }) => ({ value: key, text: name }));

    const controls = ui.renderParamForm(
      ui.renderSelect("Chart", "chart", resourceOptions, resourceType.key),
      ui.renderSelect("Last", "range", TIME_RANGES, this.#getRange().value),
    );
    const placeholder = h("div", { class: "plot empty" }, error ? `No usage history: ${error}` : "Loading…");
    const chart = h(
      "div",
      { class: "chart", "aria-busy": !history && !error },
      history && TimePlot
        ? this.#renderHistory(history, resourceType, TimePlot)
        : [placeholder, renderLegend([]), renderValues(null)],
      history && error && ui.renderFootnote(`The chart is stale: ${error}`),
    );
    return ui.renderSectionWithControls("Usage over time", controls, chart);
  }

  /**
   * @param {UsageHistory} history
   * @param {import("./resources.js").ResourceType} resourceType
   * @param {PlotComponent} TimePlot
   */
  #renderHistory(history, resourceType, TimePlot) {
    const periods = computeAverages(history, resourceType);
    const peak = Math.max(...periods.map(({ total }) => total));
    const lines = listLines(this.props.limits, resourceType, peak);
    const drawnLines = lines.filter(({ isDrawn }) => isDrawn);

    const scaleMax = Math.max(peak, ...drawnLines.map(({ amount }) => amount));
    const axisUnit = resourceType.key === "memoryMb" ? selectByteUnit(scaleMax) : { name: "", size: 1 };
    /** @type {(className: string, isLimit: boolean, getAmount: (period: typeof periods[0]) => number) => import("./time-plot.js").PlotProps["series"][0]} */
    const buildSeries = (className, isLimit, getAmount) => ({
      className,
      isLimit,
      values: periods.map((period) => getAmount(period) / axisUnit.size),
    });
    const hasExternal = periods.some(({ external }) => external > 0);
    const series = [
      buildSeries("usage", false, ({ total }) => total),
      ...(hasExternal ? [buildSeries("external", false, ({ external }) => external)] : []),
      ...drawnLines.map(({ className, amount }) => buildSeries(className, true, () => amount)),
    ];

    /** @param {number} amount */
    const formatAmount = (amount) => formatRoundedAmount(resourceType, amount);
    const isHourly = history.periodMs === HOUR_MS;
    const timeFormat = isHourly ? hourFormat : dayFormat;
    const { hoverIndex = periods.length } = this.state;
    const selectedPeriod = periods[Math.min(hoverIndex, periods.length - 1)];
    const lineEntries = lines.map(({ className, name, amount }) => ({
      className,
      text: `${name}: ${formatAmount(amount)}`,
    }));
    const legendEntries = [
      {
        className: "usage",
        text: `Average, ${timeFormat.format(selectedPeriod.startMs)}: ${formatAmount(selectedPeriod.total)}`,
      },
      ...(hasExternal
        ? [{ className: "external", text: `Of which external: ${formatAmount(selectedPeriod.external)}` }]
        : []),
      ...lineEntries,
    ];

    const summary = `${isHourly ? "Hourly" : "Daily"} average of ${resourceType.name} in the last ${this.#getRange().text}`;
    const plot = h(TimePlot, {
      label: [summary, `Peak: ${formatAmount(peak)}`, ...lineEntries.map(({ text }) => text)].join(". "),
      unit: axisUnit.name,
      timesMs: [...periods.map(({ startMs }) => startMs), history.endMs],
      series,
      onHover: (index) => index !== this.state.hoverIndex && this.setState({ hoverIndex: index }),
    });

    /** @type {Column<typeof periods[0]>[]} */
    const columns = [
      {
        title: isHourly ? "Hour" : "Day (UTC)",
        renderCell: ({ startMs }) => timeFormat.format(startMs),
        className: "primary-column",
      },
      { title: "Average", renderCell: ({ total }) => formatAmount(total), className: "number" },
      { title: "Of which external", renderCell: ({ external }) => formatAmount(external), className: "number" },
    ];
    return [plot, renderLegend(legendEntries), renderValues(ui.renderTable(columns, periods.toReversed()))];
  }
}

/** @param {Content} table */
function renderValues(table) {
  return h("details", { id: "chart-values" }, h("summary", {}, "Values"), table);
}

/**
 * Returns memory, and the other accounted resources that have a limit or usage.
 * @param {Limit[]} limits
 * @param {UsageHistory | undefined} history
 */
function listChartTypes(limits, history) {
  const amounts = [...limits.map(({ resources }) => resources), ...(history?.rows.map(getResourceSeconds) ?? [])];
  const excludedKeys = ["memoryMb", ...UNACCOUNTED_RESOURCE_KEYS];
  const otherTypes = listResourceTypes(sumResources(amounts)).filter(({ key }) => !excludedKeys.includes(key));
  return [getResourceType("memoryMb"), ...otherTypes];
}

/**
 * @param {Limit[]} limits
 * @param {import("./resources.js").ResourceType} resourceType
 * @param {number} peak
 */
function listLines(limits, resourceType, peak) {
  const maxDrawnAmount = MAX_LIMIT_RATIO * Math.max(peak, resourceType.getAmount(limits[0]?.resources));
  const lines = limits.map(({ name, resources }, index) => {
    const amount = resourceType.getAmount(resources);
    const isDrawn = amount <= maxDrawnAmount;
    const className = index === 0 ? "limit" : "limit secondary";
    return { className, name: isDrawn ? name : `${name} (above the chart)`, amount, isDrawn };
  });
  return lines.filter(({ amount }) => amount > 0);
}
