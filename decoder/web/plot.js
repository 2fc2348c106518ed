// Draws rates over time with Chart.js. A rate is an average over its step, so it is drawn level,
// and time without data is left blank.
import { byTheClock } from "./calendar.js";
import { colourValue } from "./colours.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { DAY, HOUR, MINUTE, SECOND } from "./format.js";
import { drawLabels } from "./labels.js";
import { followPointer, hideTooltip, moveCursor } from "./pointer.js";

/**
 * @typedef {{name: string, colour: string, rates: (?number)[], href?: string}} Band
 *
 * @typedef {object} Plot
 * @property {string} label for screen readers
 * @property {number} since
 * @property {number} step
 * @property {import("./state.js").Range} [counted] where the first or last step is only partly counted
 * @property {Band[]} bands from the bottom up
 * @property {?(?number)[]} switchRates
 * @property {?(?number)[]} [previousRates] of the period before, step for step
 * @property {?number} capacity
 * @property {number} highest the rate that the scale must reach
 * @property {{since: number, until: number, href?: string}[]} episodes
 * @property {(range: import("./state.js").Range) => number} grainOf what a zoom to that range is rounded to
 *
 * @typedef {{plot: Plot, point: ?number, selected: ?number[]}} Scene what a chart shows now
 */

const TICK_STEPS = [
  ...[1, 2, 5, 10, 30].map((n) => n * SECOND), ...[1, 2, 5, 10, 15, 30].map((n) => n * MINUTE),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR), ...[1, 2, 7, 14, 28, 91, 364].map((n) => n * DAY),
];
const TICK_SPACING_PX = 78;
const TICK_MARGIN_PX = 26;
const EPISODE_STRIP_PX = 4;

/** Against a capacity much further above it, the load would be too flat to read. */
const CAPACITY_SHOWN_FROM = 0.1;

/** @type {Plot[]} those whose canvases the view has just made, in order */
let wanted = [];

/** @type {Map<HTMLCanvasElement, {chart: any, scene: Scene}>} */
const drawn = new Map();

/** The place for a plot, which drawPlots fills once it is in the page. @param {Plot} plot */
export function plotArea(plot) {
  wanted.push(plot);
  return h("div.plot", {}, h("canvas", { role: "img", tabindex: 0, "aria-label": plot.label }));
}

/** @param {Plot} plot @param {(?number)[]} rates */
const levels = ({ since, step }, rates) => rates.flatMap((y, i) => [{ x: since + i * step, y }, { x: since + (i + 1) * step, y }]);

/** Each band is filled from the axis up to its sum with those below, which are drawn over it. @param {Plot} plot */
function datasets(plot) {
  let sums = [];
  const areas = plot.bands.map((band) => {
    sums = band.rates.map((rate, i) => (rate == null ? null : rate + (sums[i] ?? 0)));
    return { data: levels(plot, sums), fill: "origin", backgroundColor: colourValue(band.colour), borderWidth: 0 };
  });
  const line = plot.switchRates && { data: levels(plot, plot.switchRates), borderColor: colourValue("text"), borderWidth: 1.25 };
  const previous = plot.previousRates &&
    { data: levels(plot, plot.previousRates), borderColor: colourValue("previous"), borderWidth: 1.5, borderDash: [3, 2] };

  return [previous, line, ...areas].filter(Boolean);
}

/** @param {Plot} plot */
function timeAxis(plot) {
  const until = plot.since + plot.step * plot.bands[0].rates.length;
  let spacing = SECOND;

  return {
    type: "linear",
    min: plot.since,
    max: until,
    grid: { drawOnChartArea: false, color: colourValue("line"), borderColor: colourValue("line"), tickLength: 4 },
    afterFit: (axis) => { axis.paddingRight = 0; },
    afterBuildTicks(axis) {
      const perPixel = (until - plot.since) / Math.max(axis.chart.width, TICK_SPACING_PX);
      const least = TICK_SPACING_PX * perPixel;
      const first = format.clockTime(plot.since);
      const last = until - TICK_MARGIN_PX * perPixel;

      spacing = TICK_STEPS.find((step) => step >= least) ?? least;
      axis.ticks = [];
      for (let shown = Math.ceil(first / spacing) * spacing; byTheClock(plot.since, shown - first) < last; shown += spacing) {
        const value = byTheClock(plot.since, shown - first);

        // Clocks skip an hour in spring.
        if (format.clockTime(value) === shown) axis.ticks.push({ value });
      }
    },
    ticks: {
      color: colourValue("muted"),
      maxRotation: 0,
      callback: (time) => (format.clockTime(time) % DAY ? format.clock(time).slice(0, spacing < MINUTE ? 8 : 5) : format.date(time).slice(5)),
    },
  };
}

/** @param {Plot} plot */
function rateAxis({ capacity, highest }) {
  const toCapacity = capacity && highest >= capacity * CAPACITY_SHOWN_FROM;

  return {
    min: 0,
    max: Math.max(toCapacity ? capacity : 0, highest, 8) * 1.08,
    grid: { color: colourValue("grid"), drawBorder: false, tickLength: 0 },
    afterFit: (axis) => { axis.width = 48; },
    afterBuildTicks(axis) {
      const regular = axis.ticks.filter((tick) => tick.value < axis.max);

      axis.ticks = toCapacity && highest < 1.25 * capacity ? [0, 0.25, 0.5, 0.75, 1].map((part) => ({ value: part * capacity })) : regular;
    },
    ticks: { color: colourValue("muted"), maxTicksLimit: 6, padding: 6, callback: format.brief },
  };
}

/** What Chart.js has no datasets for: episodes, names, the capacity, the cursor and the selection. @param {Scene} scene */
function marks(scene) {
  const shade = ({ ctx, chartArea, scales }, since, until, colour, alpha, height = chartArea.height) => {
    const left = Math.max(scales.x.getPixelForValue(since), chartArea.left);
    const right = Math.min(scales.x.getPixelForValue(until), chartArea.right);

    ctx.save();
    Object.assign(ctx, { fillStyle: colourValue(colour), globalAlpha: alpha });
    ctx.fillRect(left, chartArea.top, Math.max(right - left, 2), height);
    ctx.restore();
  };
  const drawCapacity = ({ ctx, chartArea, scales }) => {
    const y = Math.round(scales.y.getPixelForValue(scene.plot.capacity)) - 0.5;

    ctx.save();
    Object.assign(ctx, { strokeStyle: colourValue("muted"), lineWidth: 1 });
    ctx.setLineDash([4, 3]);
    ctx.beginPath();
    ctx.moveTo(chartArea.left, y);
    ctx.lineTo(chartArea.right, y);
    ctx.stroke();
    ctx.restore();
  };

  return {
    id: "marks",
    beforeDraw: (chart) => scene.plot.episodes.forEach((it) => shade(chart, it.since, it.until, "bad", 0.08)),
    afterDatasetsDraw(chart) {
      const { plot, point, selected } = scene;

      drawLabels(chart, plot);
      if (plot.capacity && plot.capacity <= chart.scales.y.max) drawCapacity(chart);
      for (const it of plot.episodes) shade(chart, it.since, it.until, "bad", 1, EPISODE_STRIP_PX);
      if (selected) shade(chart, Math.min(...selected), Math.max(...selected), "accent", 0.25);
      else if (point != null) shade(chart, plot.since + point * plot.step, plot.since + (point + 1) * plot.step, "text", 0.14);
    },
  };
}

/** @param {HTMLCanvasElement} canvas @param {Plot} plot */
function draw(canvas, plot) {
  const data = { datasets: datasets(plot) };
  const options = {
    animation: false,
    events: [],
    maintainAspectRatio: false,
    elements: { point: { radius: 0 } },
    plugins: { legend: false, tooltip: false },
    scales: { x: timeAxis(plot), y: rateAxis(plot) },
  };

  if (drawn.has(canvas)) {
    const { chart, scene } = drawn.get(canvas);

    scene.plot = plot;
    Object.assign(chart, { data, options }).update();
    if (scene.point != null) moveCursor(chart, scene, scene.point);
  } else {
    const scene = { plot, point: null, selected: null };
    const chart = new Chart(canvas, { type: "line", data, options, plugins: [marks(scene)] });

    drawn.set(canvas, { chart, scene });
    followPointer(chart, scene);
  }
}

/** @param {EventTarget} [spared] a canvas that keeps its own */
export function clearCursors(spared) {
  for (const [canvas, { chart, scene }] of drawn) {
    if (canvas !== spared && scene.point != null) moveCursor(chart, scene, null);
  }
}

/** @param {HTMLElement} parent holds the result of each plotArea since the last call */
export function drawPlots(parent) {
  Object.assign(Chart.defaults.font, { family: getComputedStyle(parent).fontFamily, size: 11 });
  for (const [canvas, { chart }] of drawn) {
    if (canvas.isConnected) continue;
    chart.destroy();
    drawn.delete(canvas);
    hideTooltip();
  }
  parent.querySelectorAll("canvas").forEach((canvas, index) => draw(canvas, wanted[index]));
  wanted = [];
}
