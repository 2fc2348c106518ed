// What the reader is looking at. It lives in the URL alone, so every state is a link.
import { DAY, HOUR, MINUTE, SECOND, timestamp } from "./format.js";

/**
 * @typedef {object} State
 * @property {string} view
 * @property {string[]} by
 * @property {string[]} where conditions as the command line takes them, in the order of drilling
 * @property {string} last a key of RANGES, which follows the data
 * @property {?Range} fixed instead of `last`
 * @property {boolean} more whether a long table is unfolded
 *
 * @typedef {{since: number, until: number}} Range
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

const DEFAULTS = { view: "traffic", by: "user", last: "1h" };
const DRILL_ORDER = ["user", "job", "program", "host", "peer_host", "port", "src", "dst"];
const LIVE_WITHIN = 2 * MINUTE;

/** @returns {State} */
export function currentState() {
  const given = new URLSearchParams(location.search);
  const [since, until] = ["since", "until"].map((name) => Date.parse(given.get(name)));

  return {
    view: given.get("view") || DEFAULTS.view,
    by: (given.get("by") || DEFAULTS.by).split(",").map((name) => name.trim().toLowerCase()),
    where: given.getAll("where"),
    last: Object.hasOwn(RANGES, given.get("last")) ? given.get("last") : DEFAULTS.last,
    fixed: since < until ? { since, until } : null,
    more: given.has("more"),
  };
}

/** The address of the current state with some changes. @param {Partial<State>} changes */
export function href(changes) {
  const isOtherTable = ["view", "by", "where"].some((name) => name in changes);
  const { view, by, where, last, fixed, more } = { ...currentState(), ...(isOtherTable && { more: false }), ...changes };
  const time = fixed ? [["since", timestamp(fixed.since)], ["until", timestamp(fixed.until)]] : [["last", last]];
  const pairs = [["view", view], ["by", by.join()], ...where.map((condition) => ["where", condition]), ...time, ...(more ? [["more", "1"]] : [])];
  const query = new URLSearchParams(pairs.filter(([name, value]) => DEFAULTS[name] !== value));

  return `?${query}`.replace(/%3A|%2C|%3D/g, decodeURIComponent);
}

/** @param {string} address */
export function go(address) {
  if (address !== (location.search || "?")) history.pushState(null, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** @param {string} condition @returns {{dimension: string, negated: boolean, value: string}} */
export function parseCondition(condition) {
  const [, dimension, mark, value] = /^([^!=]*)(!?)=?(.*)$/s.exec(condition);

  return { dimension, negated: mark === "!", value };
}

/** What to group by next: the step after the latest condition that is not yet pinned. @param {string[]} where */
export function nextGrouping(where) {
  const pinned = where.map(parseCondition).filter((it) => !it.negated);
  const has = (dimension) => pinned.some((it) => it.dimension === dimension);
  const ownerless = where.includes("basis=none") || pinned.some((it) => it.dimension === "reason" && it.value);
  const order = ownerless ? ["reason", "src", "dst", "port"] : DRILL_ORDER;
  const after = order.slice(order.indexOf(pinned.at(-1)?.dimension) + 1);

  return [[...after, ...order].find((dimension) => !has(dimension)) ?? "proto"];
}

/** The address that looks inside some traffic. @param {string[]} conditions */
export function drillHref(conditions) {
  const where = [...new Set([...currentState().where, ...conditions])];

  return href({ view: "traffic", where, by: nextGrouping(where) });
}

/** Whether probes are reporting the present. @param {Info} info */
export const isLive = (info) => info.start < info.now + LIVE_WITHIN && info.end > info.now - LIVE_WITHIN;

/** Widens a range to times that the collector answers cheaply. @param {Range} range @returns {Range} */
export function roundOut({ since, until }) {
  const length = until - since;
  const grain = length > 2 * DAY ? HOUR : length > 15 * MINUTE ? MINUTE : 10 * SECOND;

  return { since: Math.max(Math.floor(since / grain) * grain, 0), until: Math.ceil(until / grain) * grain };
}

/** The time to show. Where the data is old, "last" counts back from its end. @param {State} state @param {Info} info */
export function resolveRange(state, info) {
  const until = isLive(info) || !info.end ? info.now : info.end;
  const since = Math.max(until - RANGES[state.last][0], info.start < until ? info.start : 0);

  return state.fixed ?? roundOut({ since, until });
}
