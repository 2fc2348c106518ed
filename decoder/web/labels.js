// Writes each owner's name on its band where there is room, so that a chart reads without a legend.
import { colourValue } from "./colours.js";
import { printable } from "./format.js";

const HEIGHT_PX = 14;
const MARGIN_PX = 5;

/**
 * The middle of the tallest box of `steps` points that lies between two edges.
 * @param {number[]} tops @param {number[]} bottoms in pixels @param {number} steps
 * @returns {?{point: number, y: number}}
 */
function findRoom(tops, bottoms, steps) {
  const boxes = tops.slice(steps - 1).map((_, first) => {
    const top = Math.max(...tops.slice(first, first + steps));
    const bottom = Math.min(...bottoms.slice(first, first + steps));

    return { point: first + steps / 2, y: (top + bottom) / 2, height: bottom - top };
  }).filter((box) => box.height >= HEIGHT_PX);
  const tallest = Math.max(...boxes.map((box) => box.height));
  const good = boxes.filter((box) => box.height > 0.85 * tallest);

  // The middle of the first stretch of them.
  const length = good.findIndex((box, index) => box.point !== good[0].point + index);
  return good[Math.floor((length < 0 ? good.length : length) / 2)] ?? null;
}

/** @param {string} background "#rrggbb" */
function inkOn(background) {
  const [red, green, blue] = [1, 3, 5].map((at) => parseInt(background.slice(at, at + 2), 16));

  return 0.299 * red + 0.587 * green + 0.114 * blue > 140 ? "#10151f" : "#ffffff";
}

/** @param {any} chart @param {import("./plot.js").Plot} plot */
export function drawLabels({ ctx, chartArea, scales }, { bands }) {
  const stepPx = chartArea.width / bands[0].rates.length;
  const pixels = (rates) => rates.map((rate) => scales.y.getPixelForValue(rate));
  let below = bands[0].rates.map(() => 0);

  ctx.save();
  Object.assign(ctx, { font: `600 11px ${Chart.defaults.font.family}`, textAlign: "center", textBaseline: "middle" });
  for (const band of bands) {
    const name = printable(band.name);
    const above = band.rates.map((rate, i) => below[i] + rate);
    const room = findRoom(pixels(above), pixels(below), Math.ceil((ctx.measureText(name).width + 2 * MARGIN_PX) / stepPx));

    ctx.fillStyle = inkOn(colourValue(band.colour));
    if (room) ctx.fillText(name, chartArea.left + room.point * stepPx, room.y);
    below = above;
  }
  ctx.restore();
}
