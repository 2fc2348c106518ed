// A plot under the pointer and the keys: reading it, clicking through it, and zooming.
import { byId, h, patch } from "./dom.js";
import * as format from "./format.js";
import { swatch } from "./parts.js";
import { go, href } from "./state.js";

/** @typedef {import("./plot.js").Plot} Plot @typedef {import("./plot.js").Scene} Scene */

const DRAG_FROM_PX = 5;
const TOOLTIP_GAP_PX = 14;

const clamp = (value, least, most) => Math.max(least, Math.min(value, most));

/** @param {Plot} plot */
const lastPoint = (plot) => plot.bands[0].rates.length - 1;

export function hideTooltip() {
  byId("tooltip").hidden = true;
}

/** @param {Plot} plot @param {number} point */
function readings(plot, point) {
  const line = (mark, name, rate) => h("p", {}, mark, h("span.name", {}, name), format.rate(rate));
  const start = plot.since + point * plot.step;
  const busy = plot.bands.filter((band) => band.rates[point] > 0).reverse();
  const total = busy.reduce((sum, band) => sum + band.rates[point], 0);
  const full = plot.capacity ? ` (${format.percent(total, plot.capacity, 0)})` : "";

  return [
    h("p.muted", {}, format.period(start, start + plot.step)),
    busy.map((band) => line(swatch(band.colour), band.name, band.rates[point])),
    plot.bands[0].rates[point] == null ? h("p", {}, "No probe data") : h("strong", {}, line(null, `Total${full}`, total)),
    plot.switchRates?.[point] != null && line(null, "Switch", plot.switchRates[point]),
  ];
}

/** @param {any} chart @param {Scene} scene @param {?number} point */
function moveCursor(chart, scene, point) {
  const { plot } = scene;
  const tooltip = byId("tooltip");

  scene.point = point;
  chart.draw();
  tooltip.hidden = point == null;
  if (point == null) return;
  patch(tooltip, readings(plot, point));

  const box = chart.canvas.getBoundingClientRect();
  const [left, right] = [point, point + 1].map((at) => box.left + chart.scales.x.getPixelForValue(plot.since + at * plot.step));
  const fitsRight = right + tooltip.offsetWidth + 2 * TOOLTIP_GAP_PX < innerWidth;

  tooltip.style.left = `${fitsRight ? right + TOOLTIP_GAP_PX : Math.max(left - TOOLTIP_GAP_PX - tooltip.offsetWidth, 0)}px`;
  tooltip.style.top = `${clamp(box.top, 0, innerHeight - tooltip.offsetHeight)}px`;
}

/** Where a click leads: into a band, or above the bands to an episode's explanation. @param {Plot} plot */
function target(plot, { time, point, rate }) {
  let sum = 0;
  const band = rate >= 0 && plot.bands.find((it) => (sum += it.rates[point]) > rate);

  return band ? band.href : plot.episodes.find((it) => it.since <= time && time < it.until)?.href;
}

/** @param {Plot} plot @param {number[]} times */
function zoom({ since, step }, times) {
  const round = (how, time) => since + how((time - since) / step) * step;
  const fixed = { since: round(Math.floor, Math.min(...times)), until: round(Math.ceil, Math.max(...times)) };

  if (fixed.since < fixed.until) go(href({ fixed }));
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
    moveCursor(chart, scene, clamp(to, 0, last));
  });
  chart.canvas.addEventListener("blur", () => chart.ctx && moveCursor(chart, scene, null));
}

/** @param {any} chart @param {Scene} scene */
export function followPointer(chart, scene) {
  const { canvas } = chart;
  let pressed = null;

  /** @param {PointerEvent} event */
  const locate = ({ offsetX, offsetY }) => {
    const { plot } = scene;
    const time = clamp(chart.scales.x.getValueForPixel(offsetX), chart.scales.x.min, chart.scales.x.max);
    const point = Math.min(Math.floor((time - plot.since) / plot.step), lastPoint(plot));

    return { x: offsetX, time, point, rate: chart.scales.y.getValueForPixel(offsetY) };
  };
  const release = () => {
    pressed = scene.selected = null;
    moveCursor(chart, scene, null);
  };

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    pressed = locate(event);
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    const at = locate(event);

    if (pressed && (scene.selected || Math.abs(at.x - pressed.x) >= DRAG_FROM_PX)) scene.selected = [pressed.time, at.time];
    canvas.classList.toggle("over-target", !scene.selected && Boolean(target(scene.plot, at)));
    moveCursor(chart, scene, at.point);
  });
  canvas.addEventListener("pointerup", () => {
    const { selected, plot } = scene;
    const address = pressed && target(plot, pressed);

    release();
    if (selected) zoom(plot, selected);
    else if (address) go(address);
  });
  canvas.addEventListener("pointerleave", release);
  followKeys(chart, scene);
}
