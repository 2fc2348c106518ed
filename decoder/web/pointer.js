// A plot under the pointer and the keys: reading it, clicking through it, and zooming.
import { byId, h, patch } from "./dom.js";
import * as format from "./format.js";
import { swatch } from "./parts.js";
import { go, href, roundOut, timesOf } from "./state.js";

/** @typedef {import("./plot.js").Plot} Plot @typedef {import("./plot.js").Scene} Scene */

const DRAG_FROM_PX = 5;
const FINGER_PX = 16;

/** An episode may be narrower than a pixel. */
const EPISODE_REACH_PX = 4;
const TOOLTIP_GAP_PX = 14;

const clamp = (value, least, most) => Math.max(least, Math.min(value, most));

/** @param {Plot} plot */
const lastPoint = (plot) => plot.bands[0].rates.length - 1;

/** @param {Plot} plot @param {number} time */
const withinCounted = ({ counted }, time) => (counted ? clamp(time, counted.since, counted.until) : time);

export function hideTooltip() {
  byId("tooltip").hidden = true;
}

/** @param {Plot} plot @param {number} point */
function readings(plot, point) {
  const line = (mark, name, rate) => h("p", {}, mark, h("span.name", {}, name), format.rate(rate));
  const [start, end] = [point, point + 1].map((at) => withinCounted(plot, plot.since + at * plot.step));
  const busy = plot.bands.filter((band) => band.rates[point] > 0).reverse();
  const total = busy.reduce((sum, band) => sum + band.rates[point], 0);
  const full = plot.capacity ? ` (${format.percent(total, plot.capacity, 0)})` : "";

  return [
    h("p.muted", {}, format.period(start, end)),
    busy.map((band) => line(swatch(band.colour), band.name, band.rates[point])),
    plot.bands[0].rates[point] == null ? h("p", {}, "No probe data") : h("strong", {}, line(null, `Total${full}`, total)),
    plot.switchRates?.[point] != null && line(null, "Switch", plot.switchRates[point]),
    plot.previousRates && line(null, "Previous period", plot.previousRates[point]),
  ];
}

/** Beside the step, or else clear of the chart. @param {DOMRect} box the chart's @param {number} left @param {number} right */
function placeTooltip(box, left, right) {
  const { offsetWidth: width, offsetHeight: height, style } = byId("tooltip");
  const beside = [right + TOOLTIP_GAP_PX, left - TOOLTIP_GAP_PX - width].find((x) => x >= 0 && x + width + TOOLTIP_GAP_PX < innerWidth);
  const top = beside != null ? box.top : box.top >= height ? box.top - height : box.bottom;

  style.left = `${beside ?? clamp(left - width / 2, 0, innerWidth - width)}px`;
  style.top = `${clamp(top, 0, innerHeight - height)}px`;
}

/** @param {any} chart @param {Scene} scene @param {?number} point */
export function moveCursor(chart, scene, point) {
  const { plot } = scene;

  scene.point = point == null ? null : clamp(point, 0, lastPoint(plot));
  chart.draw();
  byId("tooltip").hidden = point == null;
  if (point == null) return;
  patch(byId("tooltip"), readings(plot, scene.point));

  const box = chart.canvas.getBoundingClientRect();
  const edge = (at) => box.left + chart.scales.x.getPixelForValue(plot.since + at * plot.step);

  placeTooltip(box, edge(scene.point), edge(scene.point + 1));
}

/**
 * Where a click leads: into a band, or above the bands to an episode's explanation.
 * @param {Plot} plot @param {{time: number, point: number, rate: number, reach: number}} place `reach` is a time
 */
function target(plot, { time, point, rate, reach }) {
  let sum = 0;
  const band = rate >= 0 && plot.bands.find((it) => (sum += it.rates[point]) > rate);
  const distance = (it) => Math.max(it.since - time, time - it.until, 0);

  return band ? band.href : plot.episodes.filter((it) => distance(it) <= reach).sort((a, b) => distance(a) - distance(b))[0]?.href;
}

/** @param {Plot} plot @param {number[]} times */
function zoom(plot, times) {
  const { since, step, grainOf } = plot;
  const round = (how, time) => withinCounted(plot, since + how((time - since) / step) * step);
  const range = { since: round(Math.floor, Math.min(...times)), until: round(Math.ceil, Math.max(...times)) };

  if (range.since < range.until) go(href({ fixed: timesOf(roundOut(range, grainOf(range))) }));
}

/** @param {any} chart @param {Scene} scene */
function followKeys(chart, scene) {
  chart.canvas.addEventListener("keydown", (event) => {
    const last = lastPoint(scene.plot);
    const from = scene.point ?? last + 1;
    const to = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: last }[event.key];

    if (event.key === "Escape") moveCursor(chart, scene, null);
    if (to === undefined || event.altKey) return;
    event.preventDefault();
    moveCursor(chart, scene, to);
  });
  chart.canvas.addEventListener("blur", () => chart.ctx && scene.point != null && moveCursor(chart, scene, null));
}

/** A finger cannot hover, so its first tap reads a step and a second one there clicks. @param {any} chart @param {Scene} scene */
export function followPointer(chart, scene) {
  const { canvas } = chart;
  let pressed = null;
  let tappedX = NaN;

  /** @param {PointerEvent} event */
  const locate = ({ offsetX, offsetY }) => {
    const { plot } = scene;
    const time = clamp(chart.scales.x.getValueForPixel(offsetX), chart.scales.x.min, chart.scales.x.max);
    const point = Math.min(Math.floor((time - plot.since) / plot.step), lastPoint(plot));
    const reach = (EPISODE_REACH_PX * (chart.scales.x.max - chart.scales.x.min)) / chart.chartArea.width;

    return { x: offsetX, time, point, reach, rate: chart.scales.y.getValueForPixel(offsetY) };
  };
  const release = () => {
    pressed = scene.selected = null;
    moveCursor(chart, scene, null);
  };

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    if (scene.point == null) tappedX = NaN;
    pressed = locate(event);
    moveCursor(chart, scene, pressed.point);
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    const at = locate(event);
    const least = event.pointerType === "touch" ? FINGER_PX : DRAG_FROM_PX;

    if (pressed && (scene.selected || Math.abs(at.x - pressed.x) >= least)) scene.selected = [pressed.time, at.time];
    canvas.classList.toggle("over-target", !scene.selected && Boolean(target(scene.plot, at)));
    moveCursor(chart, scene, at.point);
  });
  canvas.addEventListener("pointerup", ({ pointerType }) => {
    const { selected, plot } = scene;
    const address = pressed && target(plot, pressed);

    if (pointerType === "touch" && pressed && !selected && !(Math.abs(pressed.x - tappedX) < FINGER_PX)) {
      tappedX = pressed.x;
      pressed = null;
      return;
    }
    release();
    if (selected) zoom(plot, selected);
    else if (address) go(address);
  });
  canvas.addEventListener("pointercancel", release);
  canvas.addEventListener("pointerleave", ({ pointerType }) => pointerType === "touch" || release());
  followKeys(chart, scene);
}
