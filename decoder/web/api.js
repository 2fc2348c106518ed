// Asking the collector. A token is kept for as long as the tab is open, and never in the URL.
import { timestamp } from "./format.js";

/**
 * @typedef {object} Info
 * @property {string} version
 * @property {string[]} dimensions
 * @property {number} now by the collector's clock
 * @property {number} start of the data; NaN if there is none
 * @property {number} end
 */

export class ApiError extends Error {
  /** @param {number} status 0 if there was no answer @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem("token") !== null;

/** @param {string} token */
export const setToken = (token) => sessionStorage.setItem("token", token);

/** @param {string} route @param {string[][]} parameters @param {AbortSignal} signal */
export async function ask(route, parameters, signal) {
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem("token")}` } : {};
  const response = await fetch(`api/v1/${route}?${new URLSearchParams(parameters)}`, { headers, signal }).catch(() => {
    throw new ApiError(0, "Check that probe-decode serve is running. This page keeps trying.");
  });
  const answer = await response.json().catch(() => null);

  if (response.ok && answer) return answer;
  throw new ApiError(response.status, answer?.error?.message ?? `The answer, with status ${response.status}, is not JSON.`);
}

/** @param {AbortSignal} signal @returns {Promise<Info>} */
export async function askInfo(signal) {
  const info = await ask("info", [], signal);

  return { ...info, now: Date.parse(info.now), start: Date.parse(info.start), end: Date.parse(info.end) };
}

/** @param {import("./state.js").Range} range @param {string[]} [where] */
export const selection = ({ since, until }, where = []) => [
  ["since", timestamp(since)],
  ["until", timestamp(until)],
  ...where.map((condition) => ["where", condition]),
];
