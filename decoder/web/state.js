// What the reader is looking at. It lives in the URL alone, so every state is a link.
import { periodAt } from "./calendar.js";
import { DAY, HOUR, MINUTE, SECOND, timestamp } from "./format.js";

/**
 * @typedef {object} State
 * @property {string} view
 * @property {string[]} by
 * @property {string[]} where conditions as the command line takes them, in the order of drilling
 * @property {string} last a key of RANGES, which follows the data, or of PERIODS, which follows the calendar
 * @property {?Times} fixed instead of `last`
 * @property {boolean} more whether a long table is unfolded
 * @property {boolean} compare whether charts show the period before too
 * @property {string} basis what a month's cost is shared by
 * @property {string} find what the rows of a list must contain
 * @property {string} sort the key of a column, after "-" for the largest first
 *
 * @typedef {{since: number, until: number}} Range
 * @typedef {{since: string, until: string}} Times as the command line takes them; either may be empty
 * @typedef {import("./api.js").Info} Info
 */

/** @type {Record<string, [number, string]>} */
export const RANGES = {
  "5m": [5 * MINUTE, "Last 5 minutes"],
  "15m": [15 * MINUTE, "Last 15 minutes"],
  "1h": [HOUR, "Last hour"],
  "6h": [6 * HOUR, "Last 6 hours"],
  "24h": [DAY, "Last 24 hours"],
  "7d": [7 * DAY, "Last 7 days"],
  "30d": [30 * DAY, "Last 30 days"],
};

/** @type {Record<string, [[import("./calendar.js").Unit, number], string]>} */
export const PERIODS = {
  "today": [["day", 0], "Today"],
  "yesterday": [["day", -1], "Yesterday"],
  "this-week": [["week", 0], "This week"],
  "last-week": [["week", -1], "Last week"],
  "this-month": [["month", 0], "This month"],
  "last-month": [["month", -1], "Last month"],
};

/** @param {?string} key */
export const isPreset = (key) => Object.hasOwn(RANGES, key) || Object.hasOwn(PERIODS, key);

/** @param {?string} view */
const usualRange = (view) => (view === "review" ? "7d" : "1h");

/** The changes that lead to the latest data. */
export const LATEST = { fixed: null, last: undefined };

const DEFAULTS = { view: "traffic", by: "user", since: "", until: "", more: "", compare: "", basis: "p95", find: "", sort: "" };
const DRILL_ORDER = ["user", "job", "program", "host", "peer_host", "port", "src", "dst"];
const LIVE_WITHIN = 2 * MINUTE;

/** Within a minute the collector keeps only these apart, and must join batches for any other. */
const FINE_DIMENSIONS = ["user", "team", "link", "bundle", "direction", "reason"];

/** The collector reads times. An address must mean the same to everyone, so the page adds that they are UTC, and the "+" that a URL turns into a space. @param {?string} text */
export const withZone = (text) => (text ?? "").trim()
  .replace(/^\d{4}-\d\d-\d\d$/, "$&T00:00")
  .replace(/^\d{4}-\d\d-\d\d[ T][\d:.]+$/i, "$&Z")
  .replace(/((?::\d\d|T\d{4,6})(?:[.,]\d+)? ?) (\d\d(?::?\d\d)?(?: [A-Z]{3,})?)$/, "$1+$2");

/** @returns {State} */
export function currentState() {
  const given = new URLSearchParams(location.search);
  const [since, until] = ["since", "until"].map((name) => withZone(given.get(name)));

  return {
    view: given.get("view") || DEFAULTS.view,
    by: (given.get("by") || DEFAULTS.by).split(",").map((name) => name.trim().toLowerCase()),
    where: given.getAll("where"),
    last: isPreset(given.get("last")) ? given.get("last") : usualRange(given.get("view")),
    fixed: since || until ? { since, until } : null,
    more: given.has("more"),
    compare: given.has("compare"),
    basis: given.get("basis") || DEFAULTS.basis,
    find: given.get("find") ?? "",
    sort: given.get("sort") ?? "",
  };
}

/** The address of the current state with some changes. @param {Partial<State>} changes */
export function href(changes) {
  const isOtherTable = ["view", "by", "where"].some((name) => name in changes);
  const now = currentState();
  const { view, by, where, last = usualRange(view), fixed, more, compare, basis, find, sort } =
    { ...now, ...(now.last === usualRange(now.view) && { last: undefined }), ...(isOtherTable && { more: false, find: "", sort: "" }), ...changes };
  const rest = Object.entries({ ...(fixed ?? { last }), more: more ? "1" : "", compare: compare ? "1" : "", basis, find, sort });
  const pairs = [["view", view], ["by", by.join()], ...where.map((condition) => ["where", condition]), ...rest];
  const query = new URLSearchParams(pairs.filter(([name, value]) => (name === "last" ? usualRange(view) : DEFAULTS[name]) !== value));

  return `?${query}`.replace(/%3A|%2C|%3D/g, decodeURIComponent);
}

/** The address without what only arranges an answer's rows. */
export const currentQuestion = () => href({ find: "", sort: "" });

/** @param {string} address @param {boolean} [replaces] the present entry of the history */
export function go(address, replaces = false) {
  if (address !== (location.search || "?")) history[replaces ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** @param {string} condition @returns {{dimension: string, negated: boolean, isGlob: boolean, value: string}} */
export function parseCondition(condition) {
  const [, dimension, mark, relation, value] = /^([^!=~]*)(!?)([=~]?)(.*)$/s.exec(condition);

  return { dimension: dimension.trim().toLowerCase(), negated: mark === "!", isGlob: relation === "~", value: value.trim() };
}

/** What to group by next: the step after the latest condition that is not yet pinned. @param {string[]} where */
export function nextGrouping(where) {
  const pinned = where.map(parseCondition).filter((it) => !it.negated && !it.isGlob);
  const has = (dimension) => pinned.some((it) => it.dimension === dimension);
  const ownerless = where.includes("basis=none") || pinned.some((it) => it.dimension === "reason" && it.value);
  const order = ownerless ? ["reason", "src", "dst", "port"] : DRILL_ORDER;
  const after = order.slice(order.indexOf(pinned.at(-1)?.dimension) + 1);

  return [[...after, ...order].find((dimension) => !has(dimension)) ?? "proto"];
}

/**
 * The present conditions, narrowed by more. Values of one dimension are alternatives, so a new one
 * takes the place of the others.
 * @param {string[]} conditions
 */
export function narrowed(conditions) {
  const dimensions = conditions.map((it) => parseCondition(it).dimension);
  const isReplaced = ({ dimension, negated }) => !negated && dimensions.includes(dimension);

  return [...new Set([...currentState().where.filter((it) => !isReplaced(parseCondition(it))), ...conditions])];
}

/** The conditions that select a row. One without any value leaves out what has no owner, as answers do. @param {string[]} by */
export function conditionsOf(row, by) {
  const conditions = by.map((dimension) => `${dimension}=${row[dimension] ?? ""}`);

  return by.every((dimension) => row[dimension] == null) ? ["reason=", ...conditions] : conditions;
}

/** The address that looks inside some traffic. @param {string[]} conditions */
export function drillHref(conditions) {
  const where = narrowed(conditions);

  return href({ view: "traffic", where, by: nextGrouping(where) });
}

/** Whether probes are reporting the present. @param {Info} info */
export const isLive = (info) => info.start < info.now + LIVE_WITHIN && info.end > info.now - LIVE_WITHIN;

const divisor = (a, b) => (b ? divisor(b, a % b) : a);

/**
 * What the ends of a range should be multiples of, so that it is cheap and cuts none of the probes' intervals.
 * @param {Range} range @param {Info} info @param {State} [state] without it, for any question
 */
export function grainOf({ since, until }, { interval }, state) {
  const length = until - since;
  const isFine = state && length <= 15 * MINUTE &&
    [...state.by, ...state.where.map((it) => parseCondition(it).dimension)].every((it) => FINE_DIMENSIONS.includes(it));
  const stored = isFine ? SECOND : length > 2 * DAY ? HOUR : MINUTE;

  return (stored * interval) / divisor(stored, interval);
}

/** @param {Range} range @param {number} grain @returns {Range} */
export const roundOut = ({ since, until }, grain) =>
  ({ since: Math.max(Math.floor(since / grain) * grain, 0), until: Math.ceil(until / grain) * grain });

/** @param {Range} range @returns {Times} */
export const timesOf = ({ since, until }) => ({ since: timestamp(since), until: timestamp(until) });

/** Whether a time stays where it is, as "-15m" and an open end do not. @param {string} [text] */
export const isAbsolute = (text) => /\d{4}/.test(text ?? "");

/**
 * The time to show. Where the data is old, "last" counts back from its end.
 * @param {State} state @param {Info} info with the collector's reading of the state's times
 * @returns {Range}
 */
export function resolveRange({ fixed, last }, info) {
  if (!fixed && Object.hasOwn(PERIODS, last)) return periodAt(PERIODS[last][0][0], info.now, PERIODS[last][0][1]);

  // The page's own spelling needs no new `info`, so one move can follow another at once.
  const read = (name) => (new Date(fixed[name]).toJSON()?.replace(".000", "") === fixed[name] ? Date.parse(fixed[name]) : info[name]);
  const latest = isLive(info) || !info.end ? info.now : info.end;
  const given = fixed?.since ? read("since") : -Infinity;
  const until = fixed?.until ? read("until") : given < latest ? latest : Math.max(info.now, given + MINUTE);
  const [length] = RANGES[last] ?? [HOUR];
  const first = info.start < until ? info.start : until - length;
  const since = fixed?.since ? given : fixed ? first : Math.max(until - length, first);
  const range = roundOut({ since, until }, grainOf({ since, until }, info));

  // An interval counts where it starts, so this moves no byte in or out.
  if (isAbsolute(fixed?.since)) range.since = Math.ceil(since / info.interval) * info.interval;
  if (isAbsolute(fixed?.until)) range.until = Math.ceil(until / info.interval) * info.interval;
  return range.since < range.until ? range : { since, until };
}
