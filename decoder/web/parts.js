// The pieces that views share.
import { h } from "./dom.js";
import * as format from "./format.js";
import { href, LATEST, PERIODS } from "./state.js";

/**
 * @typedef {import("./dom.js").Child} Child
 *
 * @typedef {object} Context
 * @property {import("./state.js").State} state
 * @property {import("./state.js").Range} range
 * @property {import("./api.js").Info} info
 *
 * @typedef {object} View
 * @property {string} title
 * @property {string} route
 * @property {(context: Context) => string[][]} parameters
 * @property {(answer: any, context: Context) => Child} render
 * @property {(answer: any, context: Context) => {name: string, text: string}} [download]
 * @property {(answer: any, context: Context) => string[][]} [compare] the parameters for the period before, whose answer becomes `previous`
 * @property {boolean} [groups] it takes `by`
 * @property {boolean} [lists] it takes `find` and `sort`, and no conditions
 */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child} cell
 * @property {"number" | "bar" | "prose"} [kind]
 * @property {string} [hint]
 * @property {string} [key] names it in `sort`
 */

/**
 * A row may have `classes`. One with "opens" follows its first link wherever it is clicked.
 * @template Row
 * @param {(Column<Row> | false)[]} wanted @param {Row[]} rows
 * @param {string} [sort] how the rows are sorted, if the reader may choose
 */
export function table(wanted, rows, sort) {
  const columns = wanted.filter(Boolean);
  const heading = ({ title, kind, hint, key }) => {
    const order = key && (sort === key ? "ascending" : sort === `-${key}` && "descending");
    const next = order === "ascending" || (!order && kind === "number") ? `-${key}` : key;

    return h("th", { class: kind, scope: "col", title: hint, "aria-sort": order },
      key && sort != null ? h("a", { href: href({ sort: next }) }, title) : title);
  };
  const line = (row) => h("tr", { class: row.classes }, columns.map((it) => h("td", { class: it.kind }, it.cell(row))));

  return h("div.scroll", {}, h("table", {}, h("thead", {}, h("tr", {}, columns.map(heading))), h("tbody", {}, rows.map(line))));
}

/** A column of one key's values. @param {string} title @param {string} key @param {(value: any) => string} write @param {string} [hint] */
export function figures(title, key, write, hint) {
  const cell = (row) => h("data", { value: row[key], title: row[key] != null && format.count(row[key]) }, write(row[key]));

  return { title, hint, key, kind: "number", cell };
}

/** @param {string} title @param {string} key @param {(value: number) => string} write */
export const errors = (title, key, write) =>
  figures(title, key, (error) => (error ? `± ${write(error)}` : "exact"), "Half the width of the 95% interval from sampling");

/** @param {number} part @param {number} whole @param {string} colour */
export const bar = (part, whole, colour) => h("progress", { class: colour, value: whole > 0 ? part / whole : 0, "aria-hidden": "true" });

/** @param {string} colour */
export const swatch = (colour) => h("span.swatch", { class: colour });

/** @param {...Child} text */
export const muted = (...text) => h("span.muted", {}, text);

/** @param {Child} head @param {...Child} body */
export const card = (head, ...body) => h("section.card", {}, h("div.card-head", {}, head), body);

/** @param {...Child} text */
export const note = (...text) => h("p.card-note", {}, text);

/** @param {[string, string, string?][]} items a label, a figure and perhaps its colour */
export const tiles = (items) =>
  h("div.tiles", {}, items.map(([label, figure, colour]) =>
    h("div.card", {}, muted(label), h("strong", { class: colour && `tinted ${colour}` }, figure))));

/** @param {string} text @param {Partial<import("./state.js").State>} changes */
export const action = (text, changes) => h("a.button", { href: href(changes) }, text);

/** The clients whose bytes went to a server's owner. @param {{address: string, bytes: number, fix: string}[]} clients */
export const clientsTable = (clients) => table(
  [
    { title: "Client without an agent", cell: (it) => it.address ?? format.NOTHING },
    { title: "Fix", kind: "prose", cell: (it) => it.fix },
    figures("Billed to a server", "bytes", format.bytes),
  ],
  clients,
);

/** @param {string} title @param {Child} advice @param {...Child} actions */
export const empty = (title, advice, ...actions) =>
  h("section.card.empty", {}, h("h2", {}, title), h("p", {}, advice), h("div.actions", {}, actions));

/** Why an answer has no traffic, and the ways out. @param {Context} context */
export const noTraffic = (context) => h("div.no-traffic", {}, whyNoTraffic(context));

/** @param {Context} context */
function whyNoTraffic({ state, info }) {
  if (!info.end) {
    return empty("No probe has reported yet", [
      "Send a probe's or an agent's spool with ", h("code", {}, `probe-ship DIR ${location.origin}`),
      ", or copy it into the collector's data folder. This page follows by itself.",
    ]);
  }
  return empty(
    state.where.length ? "No traffic meets these conditions" : "No traffic in this time",
    `The collector has data for ${format.period(info.start, info.end)}.`,
    state.where.length > 0 && action("Remove the last condition", { where: state.where.slice(0, -1) }),
    (state.fixed || state.last in PERIODS) && action("Show the latest data", state.last in PERIODS ? LATEST : { fixed: null }),
  );
}
