// Days, weeks and months in the browser's zone. Weeks start on Monday, as the collector's do.
import { DAY, clockTime, date } from "./format.js";

/** @typedef {import("./state.js").Range} Range @typedef {"day" | "week" | "month"} Unit */

export const zone = () => Intl.DateTimeFormat().resolvedOptions().timeZone ?? "UTC";

/** The period that holds a time, or one so many later. @param {Unit} unit @param {number} time @returns {Range} */
export function periodAt(unit, time, later = 0) {
  const at = new Date(time);
  const [year, month, day] = [at.getFullYear(), at.getMonth(), at.getDate()];
  const start = {
    day: (n) => new Date(year, month, day + n),
    week: (n) => new Date(year, month, day - ((at.getDay() + 6) % 7) + 7 * n),
    month: (n) => new Date(year, month + n, 1),
  }[unit];

  return { since: start(later).getTime(), until: start(later + 1).getTime() };
}

/** What the range is exactly one of. @param {Range} range @returns {Unit | undefined} */
export const unitOf = ({ since, until }) => ["day", "week", "month"].find((unit) => {
  const period = periodAt(unit, since);

  return period.since === since && period.until === until;
});

/** "March 2026", if the range is one day, week or month. @param {Range} range */
export const nameOf = (range) => ({
  day: date(range.since),
  week: `Week of ${date(range.since)}`,
  month: new Date(range.since).toLocaleDateString("en-US", { month: "long", year: "numeric" }),
})[unitOf(range)];

/** When clocks show what they do at `time`, plus `length`. @param {number} time @param {number} length */
export function byTheClock(time, length) {
  const guess = time + length;

  return guess + (clockTime(time) + length - clockTime(guess));
}

/** The month before a month, as many days before whole days, and else as much time. @param {Range} range @returns {Range} */
export function previous(range) {
  const { since, until } = range;
  const shown = clockTime(until) - clockTime(since);

  if (unitOf(range)) return periodAt(unitOf(range), since, -1);
  return { since: Math.max(shown && shown % DAY === 0 ? byTheClock(since, -shown) : 2 * since - until, 0), until: since };
}

/** The parameters that name the range, if it is one of those units. @param {Range} range @param {Unit[]} units */
export const named = (range, units) => (units.includes(unitOf(range)) ? [[unitOf(range), date(range.since)]] : null);
