// What stands around every view: tabs, the time range, conditions, grouping and the theme.
import { askInfo, hasToken } from "./api.js";
import { completeWithin, connectCompletion } from "./completion.js";
import { nameOf, periodAt, unitOf, zone } from "./calendar.js";
import { byId, h, patch } from "./dom.js";
import * as format from "./format.js";
import { muted } from "./parts.js";
import {
  currentState, go, grainOf, href, isAbsolute, isLive, isPreset, nextGrouping, parseCondition, PERIODS, RANGES, resolveRange, roundOut, timesOf,
} from "./state.js";

/** @typedef {import("./parts.js").Context} Context @typedef {import("./parts.js").View} View */

/** @type {?import("./api.js").Info} */
let latestInfo = null;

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
    const { dimension, negated, isGlob, value } = parseCondition(condition);
    const without = href({ where: where.filter((_, other) => other !== index) });

    return [
      muted("›"),
      h("span.crumb", {},
        h("a", { href: upTo(index + 1) }, muted(`${dimension} ${isGlob ? `${negated ? "!" : ""}~ ` : negated ? "≠ " : ""}`), value ? format.value(dimension, value) : "none"),
        h("a.muted", { href: without, "aria-label": `Remove ${condition}` }, "×")),
    ];
  };

  return [h("a", { href: upTo(0) }, "All traffic"), where.map(crumb)];
}

/** @param {import("./api.js").Info | "waiting" | "offline" | "no answer"} info or why there is none */
export function showFreshness(info) {
  const show = (colour, text) => patch(byId("freshness"), h("span.dot", { class: colour }), text);

  if (typeof info === "string") show(info === "waiting" ? "warn" : "bad", info);
  else if (!info.end) show(null, "no data yet");
  else if (isLive(info)) show("good", "live");
  else show("warn", `data ends ${format.moment(info.end)}`);
}

/** Null until the collector has read the state's times. @param {import("./state.js").State} state */
function knownRange(state) {
  const range = latestInfo && resolveRange(state, latestInfo);

  return range?.since < range?.until ? range : null;
}

/** @param {import("./state.js").State} state @param {import("./state.js").Range} range */
function moves(state, range) {
  const grain = (it) => grainOf(it, latestInfo, state);
  const half = (range.until - range.since) / 2;
  const shift = Math.ceil(half / grain(range)) * grain(range);
  const move = (text, label, key, from, to) => {
    const moved = { since: range.since + from, until: Math.max(range.until + to, format.SECOND) };
    const unit = from === to && unitOf(range);
    const address = href({ fixed: timesOf(unit ? periodAt(unit, range.since, Math.sign(from)) : roundOut(moved, grain(moved))) });

    return h("a.button.square", { href: address, "aria-label": label, title: `${label} (${key})`, "data-key": key }, text);
  };

  return [
    move("‹", "Earlier", "[", -shift, -shift),
    move("−", "Zoom out", "-", -half, half),
    move("+", "Zoom in", "+", half / 2, -half / 2),
    move("›", "Later", "]", shift, shift),
  ];
}

/** @param {import("./state.js").State} state */
function showRange(state) {
  const range = knownRange(state);
  const ranges = Object.entries({ ...RANGES, ...PERIODS }).map(([key, [, text]]) => [key, text]);
  const fixed = state.fixed ? [["fixed", range ? nameOf(range) ?? format.shortPeriod(range.since, range.until) : "As in the address"]] : [];

  fill(byId("last"), [...fixed, ...ranges, ["choose", "Other range…"]], state.fixed ? "fixed" : state.last);
  patch(byId("moves"), range && moves(state, range));
}

/** The parts that need no answer. @param {Record<string, View>} views @param {View} view @param {import("./state.js").State} state */
export function showState(views, view, state) {
  document.title = `${view.title} · wanprobe`;
  patch(byId("tabs"), Object.entries(views).map(([name, it], index) =>
    h("a", { href: href({ view: name }), "aria-current": it === view && "page", "data-key": index + 1 }, it.title)));
  patch(byId("crumbs"), crumbs(state.where));
  showRange(state);
  byId("toolbar").hidden = Boolean(view.lists);
  byId("search").hidden = !view.lists;
  byId("grouping").hidden = !view.groups;
  byId("comparing").hidden = !view.compare;
  byId("compare").checked = state.compare;
  byId("sign-out").hidden = !hasToken();
  if (byId("find").value !== state.find) byId("find").value = state.find;
}

/** @param {Context} context */
export function showContext({ state, range, info }) {
  const dimensions = info.dimensions.filter((name) => name !== "time").map((name) => [name]);
  const { dimension } = byId("filter").elements;

  latestInfo = info;
  completeWithin({ state, range, info });
  showRange(state);
  fill(byId("by"), dimensions, state.by[0]);
  fill(byId("then"), [["", "and…"], ...dimensions.filter(([name]) => name !== state.by[0])], state.by[1] ?? "");
  fill(dimension, dimensions, dimension.value || "user");
  patch(byId("footer"),
    h("span", {}, format.period(range.since, range.until)),
    h("span", {}, `Click to drill down, drag to zoom · keys: 1–${byId("tabs").childElementCount} views, / filter, [ ] − + time · wanprobe ${info.version}`));
}

function connectRange() {
  const dialog = byId("range-dialog");
  const form = dialog.querySelector("form");
  const { since, until } = form.elements;

  byId("last").addEventListener("change", ({ target }) => {
    const state = currentState();
    const range = knownRange(state);

    if (isPreset(target.value)) return go(href({ last: target.value, fixed: null }));
    target.value = state.fixed ? "fixed" : state.last;
    since.value = range ? format.moment(range.since) : "";
    until.value = range ? format.moment(range.until) : "";
    patch(byId("range-zone"), zone());
    patch(byId("range-error"));
    dialog.showModal();
  });
  form.addEventListener("submit", async (event) => {
    if (event.submitter.value !== "show") return;

    const fixed = { since: since.value.trim(), until: until.value.trim() };

    event.preventDefault();
    try {
      const info = await askInfo(fixed);
      const spelt = (name) => (isAbsolute(fixed[name]) ? format.timestamp(info[name]) : fixed[name]);

      if (dialog.open) go(href({ fixed: { since: spelt("since"), until: spelt("until") } }));
      dialog.close();
    } catch (error) {
      patch(byId("range-error"), error.message);
    }
  });
}

function connectConditions() {
  const form = byId("filter");
  const { dimension, relation, value } = form.elements;

  connectCompletion();
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    go(href({ where: [...new Set([...currentState().where, dimension.value + relation.value + value.value.trim()])] }));
    value.value = "";
  });
  byId("find").addEventListener("input", ({ target }) => go(href({ find: target.value }), true));
  byId("compare").addEventListener("change", ({ target }) => go(href({ compare: target.checked })));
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
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("dialog")) return;
    if (event.target.matches("input:not([type=checkbox])")) {
      if (event.key === "Escape") event.target.blur();
      return;
    }

    const link = [...document.querySelectorAll("[data-key]")].find((it) => it.dataset.key === event.key);

    // A list that was just used still has the focus, and would take the key as a choice.
    if (link || event.key === "/") event.preventDefault();
    if (event.key === "/") (byId("search").hidden ? byId("filter").elements.value : byId("find")).focus();
    link?.click();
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
