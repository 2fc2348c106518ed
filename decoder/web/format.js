// Quantities and times, written as the command line writes them. Times are milliseconds, shown in the browser's zone.

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
export const NOTHING = "–";

const MULTIPLIERS = ["", "k", "M", "G", "T", "P", "E"];
const PROTOCOLS = { 1: "icmp", 6: "tcp", 17: "udp", 47: "gre", 50: "esp", 51: "ah", 58: "icmpv6", 132: "sctp" };

/** @param {number} value @returns {[string, string]} three digits and a multiplier */
function scale(value) {
  let power = 0;

  for (; Math.abs(value) >= 999.5 && power + 1 < MULTIPLIERS.length; power++) value /= 1000;

  const size = Math.abs(value);
  return [value.toFixed(power === 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2), MULTIPLIERS[power]];
}

/** @param {string} unit @returns {(value: ?number) => string} */
const inUnit = (unit) => (value) => (value == null ? NOTHING : scale(value).join(" ") + unit);

export const bytes = inUnit("B");
export const rate = inUnit("bit/s");

/** "2.5G", for axes. @param {number} value */
export function brief(value) {
  const [digits, multiplier] = scale(value);

  return Number(digits) + multiplier;
}

/** @param {?number} value */
export const milliseconds = (value) => (value == null ? NOTHING : `${value.toFixed(value < 1 ? 2 : 1)} ms`);

/** @param {?number} value */
export const count = (value) => (value == null ? NOTHING : value.toLocaleString("en-US"));

/** Money, without a currency. @param {?number} value */
export const amount = (value) => (value == null ? NOTHING : value.toLocaleString("en-US", { minimumFractionDigits: 2 }));

/** @param {number} number @param {string} noun */
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {?number} part @param {number} [whole] @param {number} [decimals] */
export function percent(part, whole = 1, decimals = 1) {
  if (part == null || !whole) return NOTHING;

  const digits = ((100 * part) / whole).toFixed(decimals);
  return part > 0 && Number(digits) === 0 ? `<${10 ** -decimals}%` : `${digits}%`;
}

/** RFC 3339, in UTC. @param {number} time */
export const timestamp = (time) => new Date(time).toISOString().replace(".000", "");

/** What clocks here show, counted as if they showed UTC. @param {number} time */
export const clockTime = (time) => time - Math.round(new Date(time).getTimezoneOffset()) * MINUTE;

/** "UTC", "UTC+2", "UTC+5:30". @param {number} time */
export function offset(time) {
  const length = clockTime(time) - time;

  return length ? `UTC${length > 0 ? "+" : "−"}${timestamp(Math.abs(length)).slice(11, 16).replace(/^0|:00/g, "")}` : "UTC";
}

/** @param {number} time */
export const date = (time) => timestamp(clockTime(time)).slice(0, 10);

/** @param {number} time */
export const clock = (time) => timestamp(clockTime(time)).slice(11, 19);

/** @param {number} time */
export const moment = (time) => `${date(time)} ${clock(time)}`;

/** The collector's sentences have their times in UTC. @param {string} text */
export const inLocalTime = (text) => text.replace(/\b\d{4}-\d\d-\d\dT[\d:]{8}(\.\d+)?Z/g, (stamp, fraction = "") => {
  const time = Date.parse(stamp);

  return Number.isNaN(time) ? stamp : `${moment(time)}${fraction} ${offset(time)}`;
});

/** @param {number} start @param {number} end */
export function period(start, end) {
  const first = offset(start) === offset(end) ? moment(start) : `${moment(start)} ${offset(start)}`;

  return `${first} – ${date(start) === date(end) ? clock(end) : moment(end)} ${offset(end)}`;
}

/** Without seconds where both are 0. @param {number} start @param {number} end */
export const shortPeriod = (start, end) => (start % MINUTE || end % MINUTE ? period(start, end) : period(start, end).replace(/:00 /g, " "));

/** The `start` and `end` of an answer. @param {{start: string, end: string}} span */
export const periodOf = (span) => period(Date.parse(span.start), Date.parse(span.end));

/** @param {number} length */
export function duration(length) {
  const units = [[DAY, "d"], [HOUR, "h"], [MINUTE, "min"], [SECOND, "s"]];
  const [size, unit] = units.find(([least]) => length >= 2 * least || length === least) ?? units.at(-1);

  return `${Number((length / size).toFixed(length < 10 * size ? 1 : 0))} ${unit}`;
}

/** As the command line writes a name: controls, and marks that turn text around, as \xNN. @param {string} text */
export function printable(text) {
  const escape = (mark) => [...new TextEncoder().encode(mark)].map((byte) => `\\x${byte.toString(16).padStart(2, "0")}`).join("");

  return text.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, escape);
}

/** A dimension's value. @param {string} dimension @param {string | number | null} it */
export function value(dimension, it) {
  if (it == null || it === "") return `no ${dimension.replace("_", " ")}`;
  return (dimension === "proto" && Object.hasOwn(PROTOCOLS, it) && PROTOCOLS[it]) || String(it);
}

/** @param {?string} link */
export const linkName = (link) => link ?? "unnamed link";
