// Asking the collector. A token is kept for as long as the tab is open, and never in the URL.
import { named, zone } from "./calendar.js";
import { SECOND } from "./format.js";
import { timesOf } from "./state.js";

/**
 * @typedef {object} Info
 * @property {string} version
 * @property {string[]} dimensions
 * @property {string[]} name_dimensions those that take a pattern
 * @property {?{user: string, team: ?string, sees: "all" | "team" | "own"}} viewer who has signed on through a proxy
 * @property {number} now by the collector's clock
 * @property {number} start of the data; NaN if there is none
 * @property {number} end
 * @property {number} interval the probes'
 * @property {number} since as the collector read it; NaN if it was not given
 * @property {number} until
 */

/** A busy collector says so within 5 s, so one that takes longer over `info` hangs. */
const PATIENCE = 6 * SECOND;

export class ApiError extends Error {
  /** @param {number} status 0 if there was no answer @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Whether others' traffic comes only as totals by team. @param {?Info} info */
export const isMasked = (info) => Boolean(info?.viewer) && info.viewer.sees !== "all";

export const hasToken = () => sessionStorage.getItem("token") !== null;

/** @param {string} text a token, perhaps copied with the header around it */
export const setToken = (text) => sessionStorage.setItem("token", text.trim().replace(/^(authorization:\s*)?bearer\s+/i, ""));

export const forgetToken = () => sessionStorage.removeItem("token");

/** @param {string} route @param {string[][]} parameters @param {AbortSignal[]} signals */
async function request(route, parameters, signals) {
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem("token")}` } : {};
  const signal = AbortSignal.any(signals);
  const response = await fetch(`api/v1/${route}?${new URLSearchParams(parameters)}`, { headers, signal }).catch(() => null);
  const answer = await response?.json().catch(() => null);

  if (signal.aborted) throw new ApiError(0, `Nothing came for ${PATIENCE / SECOND} s: it hangs, or the network does. This page keeps trying.`);
  if (!response) throw new ApiError(0, "Check that probe-decode serve is running. This page keeps trying.");
  if (response.ok && answer) return answer;
  throw new ApiError(response.status, answer?.error?.message ?? `The answer, with status ${response.status}, is not JSON.`);
}

/** @param {?import("./state.js").Times} times for the collector to read @param {...AbortSignal} signals @returns {Promise<Info>} */
export async function askInfo(times, ...signals) {
  const given = Object.entries(times ?? {}).filter(([, text]) => text);

  // The page's own links are in UTC, and must open even if the collector lacks the browser's zone.
  const inZone = given.some(([, text]) => !text.endsWith("Z")) ? [["time_zone", zone()]] : [];
  const info = await request("info", [...given, ...inZone], [...signals, AbortSignal.timeout(PATIENCE)]);
  const moments = ["now", "start", "end", "since", "until"].map((name) => [name, Date.parse(info[name])]);

  return { ...info, ...Object.fromEntries(moments), interval: Math.ceil((info.interval_seconds ?? 1) * SECOND) };
}

/**
 * A question may take any time, as long as the collector shows that it is alive.
 * @param {string} route @param {string[][]} parameters @param {AbortSignal} signal
 */
export function ask(route, parameters, signal) {
  const hung = new AbortController();
  const check = setInterval(() => askInfo(null, signal).catch((error) => error.status || hung.abort()), PATIENCE / 2);

  return request(route, parameters, [signal, hung.signal]).finally(() => clearInterval(check));
}

/** @param {import("./state.js").Range} range @param {string[]} [where] */
export const selection = (range, where = []) => [...Object.entries(timesOf(range)), ...where.map((condition) => ["where", condition])];

/**
 * The same in the browser's zone, and by name if the range is one of those units.
 * @param {import("./state.js").Range} range @param {string[]} where @param {import("./calendar.js").Unit[]} units
 */
export const localSelection = (range, where, units) =>
  [...(named(range, units) ?? selection(range)), ["time_zone", zone()], ...where.map((condition) => ["where", condition])];
