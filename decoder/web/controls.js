// What stands around every view: tabs, the time range, conditions, grouping and the theme.
import { byId, h, patch } from "./dom.js";
import * as format from "./format.js";
import { muted } from "./parts.js";
import { currentState, go, href, isLive, nextGrouping, parseCondition, RANGES, roundOut } from "./state.js";

/** @typedef {import("./parts.js").Context} Context @typedef {import("./parts.js").View} View */

/** @type {?import("./state.js").Range} */
let shownRange = null;

/** @type {Record<string, unknown>[]} */
let shownRows = [];

/** @param {HTMLSelectElement} select @param {string[][]} options values and texts @param {string} chosen */
function fill(select, options, chosen) {
  patch(select, options.map(([value, text = value]) => h("option", { value }, text)));

  // Setting it anyway would disturb an open list.
  if (select.value !== chosen) select.value = chosen;
}

/** @param {string[]} where */
function crumbs(where) {
  const upTo = (count) => href({ where: where.slice(0, count), by: nextGrouping(where.slice(0, count)) });
  const crumb = (condition, index) => {
    const { dimension, negated, value } = parseCondition(condition);
    const without = href({ where: where.filter((_, other) => other !== index) });

    return [
      muted("›"),
      h("span.crumb", {},
        h("a", { href: upTo(index + 1) }, muted(`${dimension} ${negated ? "≠ " : ""}`), value ? format.value(dimension, value) : "none"),
        h("a.muted", { href: without, "aria-label": `Remove ${condition}` }, "×")),
    ];
  };

  return [h("a", { href: upTo(0) }, "All traffic"), where.map(crumb)];
}

/** @param {import("./api.js").Info} info */
function freshness(info) {
  if (!info.end) return [h("span.dot"), "no data yet"];
  if (isLive(info)) return [h("span.dot.good"), "live"];
  return [h("span.dot.warn"), `data ends ${format.moment(info.end)}`];
}

/** @param {import("./state.js").Range} range */
function moves({ since, until }) {
  const half = (until - since) / 2;
  const move = (text, label, key, from, to) => {
    const fixed = roundOut({ since: since + from * half, until: until + to * half });

    return h("a.button.square", { href: href({ fixed }), "aria-label": label, title: `${label} (${key})`, "data-key": key }, text);
  };

  return [move("‹", "Earlier", "[", -1, -1), move("−", "Zoom out", "-", -1, 1), move("+", "Zoom in", "+", 0.5, -0.5), move("›", "Later", "]", 1, 1)];
}

/** The parts that need no answer. @param {Record<string, View>} views @param {View} view @param {import("./state.js").State} state */
export function showState(views, view, state) {
  const ranges = Object.entries(RANGES).map(([key, [, text]]) => [key, text]);
  const fixed = state.fixed ? [["fixed", format.period(state.fixed.since, state.fixed.until)]] : [];

  document.title = `${view.title} · wanprobe`;
  patch(byId("tabs"), Object.entries(views).map(([name, it], index) =>
    h("a", { href: href({ view: name }), "aria-current": it === view && "page", "data-key": index + 1 }, it.title)));
  patch(byId("crumbs"), crumbs(state.where));
  fill(byId("last"), [...fixed, ...ranges, ["choose", "Other range…"]], state.fixed ? "fixed" : state.last);
  byId("toolbar").hidden = Boolean(view.unfiltered);
  byId("grouping").hidden = !view.groups;
}

/** @param {Context} context */
export function showContext({ state, range, info }) {
  const dimensions = info.dimensions.filter((name) => name !== "time").map((name) => [name]);
  const { dimension } = byId("filter").elements;

  shownRange = range;
  patch(byId("freshness"), freshness(info));
  patch(byId("moves"), moves(range));
  fill(byId("by"), dimensions, state.by[0]);
  fill(byId("then"), [["", "and…"], ...dimensions.filter(([name]) => name !== state.by[0])], state.by[1] ?? "");
  fill(dimension, dimensions, dimension.value || "user");
  patch(byId("footer"),
    h("span", {}, format.period(range.since, range.until)),
    h("span", {}, `Click to drill down, drag to zoom · keys: 1–5 views, / filter, [ ] − + time · wanprobe ${info.version}`));
}

/** Offers the values on the screen for a condition. @param {Record<string, unknown>[]} [rows] */
export function suggestValues(rows = shownRows) {
  const dimension = byId("filter").elements.dimension.value;
  const values = new Set(rows.map((row) => row[dimension]).filter((value) => value != null));

  shownRows = rows;
  patch(byId("values"), [...values].map((value) => h("option", { value })));
}

/** NaN unless it is a date and perhaps a time. @param {string} text */
function parseTime(text) {
  const [, day, time = "00:00", zone = "Z"] = /^\s*(\d{4}-\d\d-\d\d)(?:[ T]([\d:.]+))?\s*(?:UTC|(Z|[+-]\d\d:\d\d))?\s*$/i.exec(text) ?? [];

  return day ? Date.parse(`${day}T${time}${zone}`) : NaN;
}

function connectRange() {
  const dialog = byId("range-dialog");
  const form = dialog.querySelector("form");
  const { since, until } = form.elements;
  const check = () => {
    since.setCustomValidity(parseTime(since.value) >= 0 ? "" : "Write a time such as 2026-03-02 14:00.");
    until.setCustomValidity(parseTime(until.value) > parseTime(since.value) ? "" : "Write a later time, such as 2026-03-02 15:00.");
  };

  byId("last").addEventListener("change", ({ target }) => {
    const state = currentState();

    if (Object.hasOwn(RANGES, target.value)) return go(href({ last: target.value, fixed: null }));
    target.value = state.fixed ? "fixed" : state.last;
    since.value = shownRange ? format.moment(shownRange.since) : "";
    until.value = shownRange ? format.moment(shownRange.until) : "";
    check();
    dialog.showModal();
  });
  form.addEventListener("input", check);
  form.addEventListener("submit", ({ submitter }) => {
    if (submitter.value === "show") go(href({ fixed: { since: parseTime(since.value), until: parseTime(until.value) } }));
  });
}

function connectConditions() {
  const form = byId("filter");
  const { dimension, relation, value } = form.elements;

  dimension.addEventListener("change", () => suggestValues());
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    go(href({ where: [...new Set([...currentState().where, dimension.value + relation.value + value.value.trim()])] }));
    value.value = "";
  });
  byId("grouping").addEventListener("change", () => {
    go(href({ by: [...new Set([byId("by").value, byId("then").value].filter(Boolean))] }));
  });
}

function connectLinks() {
  addEventListener("click", (event) => {
    const row = getSelection().isCollapsed ? event.target.closest("tr.opens") : null;
    const link = event.target.closest("a[href^='?']") ?? row?.querySelector("a");

    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(link.getAttribute("href"));
  });
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, dialog")) return;
    if (event.key === "/") {
      event.preventDefault();
      byId("filter").elements.value.focus();
    }
    [...document.querySelectorAll("[data-key]")].find((link) => link.dataset.key === event.key)?.click();
  });
}

/** The system's theme holds until the reader chooses the other. @param {() => void} repaint */
function connectTheme(repaint) {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const system = () => (prefersDark.matches ? "dark" : "light");
  const apply = () => {
    document.documentElement.dataset.theme = localStorage.getItem("theme") ?? system();
    repaint();
  };

  byId("theme").addEventListener("click", () => {
    const other = document.documentElement.dataset.theme === "dark" ? "light" : "dark";

    if (other === system()) localStorage.removeItem("theme");
    else localStorage.setItem("theme", other);
    apply();
  });
  prefersDark.addEventListener("change", apply);
  apply();
}

/** @param {() => void} repaint */
export function connectControls(repaint) {
  connectTheme(repaint);
  connectLinks();
  connectRange();
  connectConditions();
}
