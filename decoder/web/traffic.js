// The first screen: each link's load by owner, and the top owners.
import { isMasked, selection } from "./api.js";
import { byTheClock, previous } from "./calendar.js";
import { assignColours, OWNER_COLOURS } from "./colours.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { bar, card, errors, figures, muted, noTraffic, note, swatch, table } from "./parts.js";
import { plotArea } from "./plot.js";
import { conditionsOf, drillHref, grainOf, href, narrowed, parseCondition, roundOut, timesOf } from "./state.js";
import { valueName } from "./viewer.js";

const DIRECTIONS = new Map([["out", "↑ out"], ["in", "↓ in"], ["transit", "⇄ transit"], [null, "no direction"]]);
const EPISODES_LISTED = 2;
const ROWS_UNFOLDED = 100;

const ownerlessBytes = (answer) => Object.values(answer.reasons).reduce((sum, bytes) => sum + bytes, 0);

/** The answer's rows, then the rest and what is unattributed, each with a name, a colour and where it leads. */
function describeRows(answer, context) {
  const { by, more } = context.state;
  const names = answer.rows.map((row) => by.map((dimension) => valueName(context, dimension, row[dimension])));
  const colours = assignColours(names.slice(0, OWNER_COLOURS).map((parts) => parts.join("\n")));
  const rows = answer.rows.map((row, index) => ({
    ...row,
    name: names[index].join(" · "),
    colour: by.length === 1 && row.basis === "none" ? "unattributed" : colours[index] ?? "rest",
    blank: by.every((dimension) => row[dimension] == null),
    href: drillHref(conditionsOf(row, by)),
  }));

  // What has no owner may still have a host or a site, and is then in that row.
  const lacking = answer.unattributed.bytes < ownerlessBytes(answer) ? by.map((dimension) => `${dimension}=`) : [];

  return [
    ...rows,
    { ...answer.rest, name: `${format.count(answer.rest.rows)} more`, colour: "rest", blank: true, href: !more && href({ more: true }) },
    { ...answer.unattributed, name: "unattributed", colour: "unattributed", href: drillHref([...lacking, "basis=none"]) },
  ];
}

function describeEpisodes(link, info) {
  const where = [`link=${link.link ?? ""}`, `direction=${link.direction ?? ""}`];

  return link.episodes.map((episode) => {
    const [since, until] = [episode.start, episode.end].map(Date.parse);
    const around = { since: since - info.interval, until: until + info.interval };

    return { since, until, href: href({ view: "why", where, fixed: timesOf(roundOut(around, grainOf(around, info))) }) };
  });
}

function episodePills(episodes, link, end) {
  const when = (time) => (end - time > format.DAY ? `on ${format.date(time).slice(5)}` : `at ${format.clock(time).slice(0, 5)}`);
  const pill = ({ since, until, href: address }) =>
    h("a.pill", { href: address, title: format.period(since, until) }, `full ${format.duration(until - since)} ${when(since)} · why?`);

  if (episodes.length <= EPISODES_LISTED) return episodes.map(pill);
  return [
    h("a.pill", { href: href({ view: "why", where: [`link=${link.link ?? ""}`] }) }, `${episodes.length - 1} earlier`),
    pill(episodes.at(-1)),
  ];
}

/** @param {(?number)[][]} bands */
const sumOf = (bands) => bands[0].map((first, i) => (first == null ? null : bands.reduce((sum, band) => sum + band[i], 0)));

/** @param {(?number)[]} rates */
const peakOf = (rates) => (rates.some((rate) => rate != null) ? Math.max(...rates) : null);

const stackOf = (link) => sumOf([...link.rows_bps, link.rest_bps, link.unattributed_bps]);

/** The link's load at the same times of day in the period before, for each of this answer's steps. */
function previousRates(link, answer, range) {
  const then = answer.previous?.links.find((it) => it.link === link.link && it.direction === link.direction);

  if (!then) return null;

  const rates = stackOf(then);
  const back = format.clockTime(previous(range).since) - format.clockTime(range.since);
  const [now, before] = [answer, answer.previous].map((it) => ({ since: Date.parse(it.since), step: it.step_seconds * format.SECOND }));

  return link.seen_bps.map((_, i) => rates[Math.floor((byTheClock(now.since + (i + 0.5) * now.step, back) - before.since) / before.step)] ?? null);
}

function previousNote({ previous: then }, range) {
  const { since, until } = previous(range);
  const state = !then.start ? ", for which there is no data" : then.complete ? "" : `, which is incomplete: ${format.inLocalTime(then.warnings[0].message)}`;

  return ` The previous period is ${format.period(since, until)}${state}.`;
}

/** Rows that have no colour of their own are drawn with the rest. */
function bandsOf(link, rows) {
  const own = link.rows_bps.slice(0, OWNER_COLOURS);

  return [
    ...own.map((rates, index) => ({ ...rows[index], rates })),
    { ...rows.at(-2), ...(own.length < link.rows_bps.length && { name: "others" }), rates: sumOf([link.rest_bps, ...link.rows_bps.slice(own.length)]) },
    { ...rows.at(-1), rates: link.unattributed_bps },
  ];
}

/** The switch counts everything, so beside a part of the traffic its line would look like loss. */
const showsWholeLinks = (state) => state.where.every((it) => ["link", "bundle", "direction"].includes(parseCondition(it).dimension));

const wholeBundle = (name, state) =>
  [...state.where.filter((it) => !["link", "bundle"].includes(parseCondition(it).dimension)), `bundle=${name}`];

function linkCard(link, answer, rows, { state, range, info }) {
  const step = answer.step_seconds * format.SECOND;
  const peak = peakOf(stackOf(link));
  const episodes = describeEpisodes(link, info);
  const name = format.linkName(link.link);
  const summary = peak == null ? "no probe data" : `peak ${format.rate(peak)}`;
  const capacity = link.speed_bps && peak != null && ` · ${format.percent(peak, link.speed_bps, 0)} of ${format.brief(link.speed_bps)}`;

  const isWhole = showsWholeLinks(state);
  const only = (...conditions) => href({ where: narrowed([`link=${link.link ?? ""}`, ...conditions]) });

  // A link's directions share one scale, or a trickle of ACKs would look like the load that it answers.
  const highest = Math.max(...answer.links.filter((it) => it.link === link.link).flatMap((it) =>
    [peakOf(stackOf(it)), isWhole && it.switch_bps && peakOf(it.switch_bps), peakOf(previousRates(it, answer, range) ?? [])]));
  const element = card(
    [
      h("h2", {}, h("a", { href: only(), title: "Only this link" }, name)),
      h("a.muted", { href: only(`direction=${link.direction ?? ""}`), title: "Only this direction" }, DIRECTIONS.get(link.direction)),
      link.bundle && h("a.muted", { href: href({ where: wholeBundle(link.bundle, state), by: ["link"] }), title: "The whole bundle" }, `· ${link.bundle}`),
      episodePills(episodes, link, Date.parse(answer.until)),
      h("span.end.muted", {}, summary, capacity),
    ],
    plotArea({
      label: `${name} ${link.direction ?? ""}, ${summary}. The arrow keys read each step.`,
      since: Date.parse(answer.since),
      step,
      counted: range,
      bands: bandsOf(link, rows),
      highest,
      switchRates: isWhole ? link.switch_bps : null,
      previousRates: previousRates(link, answer, range),
      capacity: link.speed_bps,
      episodes,
      grainOf: (range) => grainOf(range, info, state),
    }),
  );

  if (link.direction !== "in" && link.direction !== "out") element.classList.add("wide");
  return element;
}

/** Each link's directions side by side, in the order of DIRECTIONS. */
function inOrder(links) {
  const names = links.map((it) => it.link);
  const directions = [...DIRECTIONS.keys()];

  return [...links].sort((a, b) =>
    names.indexOf(a.link) - names.indexOf(b.link) || directions.indexOf(a.direction) - directions.indexOf(b.direction));
}

/** A link that has nothing to draw is left out, and named if that is for want of a probe. */
function linkCards(answer, rows, context) {
  const { state } = context;
  const hasChart = (it) => (showsWholeLinks(state) ? it.switch_bps || peakOf(it.seen_bps) != null : peakOf(stackOf(it)) > 0);
  const charted = new Set(answer.links.filter(hasChart).map((it) => it.link));
  const links = inOrder(answer.links.filter((it) => charted.has(it.link)));
  const unwatched = new Set(answer.links.filter((it) => !charted.has(it.link) && peakOf(it.seen_bps) == null).map((it) => it.link));

  return [
    unwatched.size > 0 && h("p.card.card-head", {},
      h("span", {}, h("span.dot.warn"), `No probe data in this time for ${[...unwatched].map(format.linkName).join(", ")}.`),
      !isMasked(context.info) && h("a.end.muted", { href: href({ view: "fleet" }) }, "See the fleet")),
    h("div.pairs", { class: links.length <= 2 && "few" }, links.map((link) => linkCard(link, answer, rows, context))),
  ];
}

function ownersCard(answer, rows, { state, range }) {
  const total = answer.totals.bytes;
  const step = format.duration(answer.step_seconds * format.SECOND);
  const name = (row) => h(row.href ? "a" : "span", { href: row.href, class: row.blank && "muted", title: row.name }, row.name);
  const key = (kind, text) => h("span", {}, h(`span.key.${kind}`), text);
  const reasons = Object.entries(answer.reasons).map(([reason, bytes]) => `${reason} ${format.bytes(bytes)}`);
  const isShared = new Set(answer.links.map((it) => it.link)).size > 1;
  const perLink = [...state.by, ...state.where.map((it) => parseCondition(it).dimension)].some((it) => it === "link" || it === "bundle");

  return card(
    [
      h("h2", {}, `Top by ${state.by.join(" and ")}`),
      muted(`${format.percent(total - ownerlessBytes(answer), total)} has an owner`),
      state.more && h("a.muted", { href: href({ more: false }) }, `show only ${OWNER_COLOURS}`),
      h("span.end.legend", {}, answer.previous && key("previous", "previous period"), key("switch", "switch counter"), key("capacity", "capacity"), key("episode", "link full")),
    ],
    table(
      [
        { title: state.by.join(" · "), cell: (row) => [row.colour && swatch(row.colour), name(row)] },
        { title: "", kind: "bar", cell: (row) => row.colour && bar(row.bytes, total, row.colour) },
        { title: "Share", kind: "number", cell: (row) => format.percent(row.bytes, total) },
        figures("Average", "average_bps", format.rate),
        figures("Peak", "peak_bps", format.rate, `The busiest step of ${step}`),
        figures("Part in p95", "p95_5m_bps", format.rate, "As in Chargeback: its part in each link's 95th percentile of 5-minute rates"),
        figures("Bytes", "bytes", format.bytes),
        errors("Error", "error", format.bytes),
      ],
      [
        ...rows.filter((row) => row.bytes).map((row) => ({ ...row, classes: row.href && "opens" })),
        { ...answer.totals, name: "Total", classes: "sum" },
      ],
    ),
    note(
      `${format.period(range.since, range.until)}, in steps of ${step}.`,
      new Set(answer.links.map((it) => it.direction)).size > 1 && " Directions are added up.",
      isShared && (perLink ? " All that crossed each link." : " Traffic between two probed sites is in both links' charts and percentiles, and counts once in the other figures."),
      answer.previous && previousNote(answer, range),
      reasons.length > 0 && ` Without an owner: ${reasons.join(", ")}.`,
    ),
  );
}

/** @type {import("./parts.js").View} */
export const traffic = {
  title: "Traffic",
  route: "series",
  groups: true,
  parameters: ({ state, range }) => [...selection(range, state.where), ["by", state.by.join()], ["top", String(state.more ? ROWS_UNFOLDED : OWNER_COLOURS)]],
  compare: (answer, { state, range }) => [...selection(previous(range), state.where), ["top", "1"], ["step", `${answer.step_seconds}s`]],
  render(answer, context) {
    const { state } = context;
    const rows = describeRows(answer, context);
    const hasSwitch = answer.links.some((link) => link.switch_bps);

    if (!answer.totals.bytes && (state.where.length || !(answer.start || hasSwitch))) return noTraffic(context);
    return [linkCards(answer, rows, context), ownersCard(answer, rows, context)];
  },
};
