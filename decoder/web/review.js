// A period against the one before, laid out to be printed.
import { localSelection } from "./api.js";
import { nameOf } from "./calendar.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { bar, card, figures, muted, noTraffic, note, table } from "./parts.js";
import { conditionsOf, href, narrowed, nextGrouping, RANGES, roundOut, timesOf } from "./state.js";
import { mayHide, ownerName, valueName } from "./viewer.js";

const ROWS_LISTED = 10;
const USERS_NAMED = 4;
const MATRIX_SITES_MAX = 8;
const HEAT_LEVELS = 8;
const DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
const HOURS = [...Array(24).keys()];

const rangeOf = ({ start, end }) => ({ since: Date.parse(start), until: Date.parse(end) });
const linkName = ({ link, direction }) => `${format.linkName(link)} ${direction ?? "both ways"}`;
const linkConditions = ({ link, direction }) => [`link=${link ?? ""}`, `direction=${direction ?? ""}`];
const day = (time) => format.date(Date.parse(time));

/** @param {?number} seconds */
const length = (seconds) => (seconds == null ? format.NOTHING : seconds ? format.duration(seconds * format.SECOND) : "never");

/** "+12%". @param {?number} now @param {?number} before */
function change(now, before) {
  if (now == null || before == null || (!now && !before)) return format.NOTHING;
  if (!before) return "new";

  const percent = Math.round(100 * (now / before - 1));

  return `${percent > 0 ? "+" : percent < 0 ? "−" : "±"}${format.count(Math.abs(percent))}%`;
}

/** A figure, with its change beside it. */
const withChange = (figure, now, before) => [figure, before != null && h("span.change.muted", {}, change(now, before))];

/** 0 for nothing, and then up to HEAT_LEVELS for the most. */
const heat = (value, most) => `heat-${value > 0 ? Math.ceil((HEAT_LEVELS * value) / most) : 0}`;

/** The traffic view of some of the period. @param {string[]} conditions */
function trafficHref(answer, conditions) {
  const where = narrowed(conditions);

  return href({ view: "traffic", where, by: nextGrouping(where), fixed: timesOf(rangeOf(answer.period)) });
}

function title({ period, previous }) {
  const range = rangeOf(period);
  const periodText = (it) => format.shortPeriod(...Object.values(rangeOf(it)));

  return h("div.title", {},
    h("div", {},
      h("h1", {}, `Review of ${nameOf(range)?.replace("Week", "the week") ?? format.duration(range.until - range.since)}`),
      h("p.muted", {}, `${periodText(period)}, against ${periodText(previous)}`, previous.measured_seconds ? "" : ", which has no data")),
    h("button", { id: "print", type: "button" }, "Print"));
}

function summary({ period, previous }) {
  const tile = (label, figure, before, colour) => h("div.card", {},
    muted(label), h("strong", { class: colour && `tinted ${colour}` }, figure), previous.measured_seconds > 0 && muted(before));

  return h("div.tiles", {},
    tile("Traffic", format.bytes(period.bytes), `before: ${format.bytes(previous.bytes)}`),
    tile("Average", format.rate(period.average_bps), `${change(period.average_bps, previous.average_bps)} from ${format.rate(previous.average_bps)}`),
    tile("A link was full", length(period.full_seconds), `before: ${length(previous.full_seconds)}`, period.full_seconds > 0 && "bad"),
    tile("Episodes", format.count(period.episodes), `before: ${format.count(previous.episodes)}`));
}

function linksCard(answer) {
  const compared = (heading, key, hint) => ({
    title: heading, hint, kind: "number", cell: (it) => withChange(format.rate(it.period?.[key]), it.period?.[key], it.previous?.[key]),
  });

  return card(
    h("h2", {}, "Links"),
    table(
      [
        { title: "Link", cell: (it) => h("a", { href: trafficHref(answer, linkConditions(it)) }, linkName(it)) },
        figures("Speed", "speed_bps", format.rate),
        compared("Average", "average_bps"),
        compared("p95", "p95_bps", "The 95th percentile of 5-minute rates"),
        { title: "", kind: "bar", cell: (it) => it.speed_bps && it.period?.p95_bps != null && bar(it.period.p95_bps, it.speed_bps, "accent") },
        { title: "Full", kind: "number", cell: (it) => length(it.period?.full_seconds) },
        { title: "Full before", kind: "number", cell: (it) => length(it.previous?.full_seconds) },
      ],
      answer.links.map((it) => ({ ...it, classes: "opens" })),
    ),
  );
}

function outlook({ outlook: kind, likely, earliest, latest, weeks, sentence }) {
  if (kind === "reached") return h("strong.tinted.bad", {}, "Already");
  if (kind === "growing") {
    return [h("strong", {}, `Around ${day(likely)}`), muted(` between ${day(earliest)} and ${latest ? day(latest) : "over three years ahead"}`)];
  }
  return muted(kind === "no-trend" ? `No clear trend in ${weeks.length} weeks: not ${earliest ? `before ${day(earliest)}` : "within three years"}.` : sentence);
}

const weekBars = ({ weeks }) => h("span.weeks", {}, weeks.map((it) =>
  h("span", { class: `tall-${Math.min(Math.round(10 * it.utilization), 10)}`, title: `Week from ${day(it.start)}: ${format.percent(it.utilization)}` })));

const outlookCard = ({ links }) => card(
  h("h2", {}, "Outlook"),
  table(
    [
      { title: "Link", cell: linkName },
      { title: "p95 reaches capacity", kind: "prose", cell: (it) => outlook(it.forecast) },
      { title: "p95 by week", cell: (it) => weekBars(it.forecast) },
      { title: "Latest", kind: "number", cell: (it) => format.percent(it.forecast.weeks.at(-1)?.utilization, 1, 0) },
      { title: "Points a week", kind: "number", cell: ({ forecast }) => (forecast.outlook === "growing" ? `+${(100 * forecast.growth_a_week).toFixed(1)}` : format.NOTHING) },
    ],
    links,
  ),
);

function causesCard(answer, context) {
  const name = (it) => ownerName(it, mayHide(context) ? "others, or no one user" : "no one user");
  const whyHref = ({ longest }) =>
    href({ view: "why", where: linkConditions(longest), fixed: timesOf(roundOut(rangeOf(longest), format.MINUTE)) });

  return card(
    h("h2", {}, "Who filled the links"),
    table(
      [
        { title: "User", cell: (it) => h("a", { href: whyHref(it) }, name(it)) },
        figures("Full", "full_seconds", length),
        figures("Episodes", "episodes", format.count),
        { title: "", kind: "bar", cell: (it) => bar(it.full_seconds, answer.period.full_seconds, "bad") },
        { title: "Longest began", cell: (it) => `${format.moment(Date.parse(it.longest.start)).slice(0, -3)} on ${linkName(it.longest)}` },
        { title: "With", cell: ({ longest }) => [longest.program, longest.job, longest.service].filter(Boolean).join(" · ") || format.NOTHING },
      ],
      answer.causes.map((it) => ({ ...it, classes: "opens" })),
    ),
  );
}

function changedCard(heading, rows, answer, context) {
  const { by } = context.state;
  const values = (row) => by.filter((it) => !row.unattributed || row[it] != null).map((it) => valueName(context, it, row[it]));
  const name = (row) => [...values(row), ...(row.unattributed ? ["unattributed"] : [])].join(" · ");
  const conditions = (row) => (row.unattributed ? [...by.map((it) => `${it}=${row[it] ?? ""}`), "basis=none"] : conditionsOf(row, by));
  const compares = answer.previous.measured_seconds > 0;

  return rows.length > 0 && card(
    h("h2", {}, heading),
    table(
      [
        { title: by.join(" · "), cell: (it) => h("a", { href: trafficHref(answer, conditions(it)) }, name(it)) },
        figures("Bytes", "bytes", format.bytes),
        figures("Average", "average_bps", format.rate),
        compares && {
          title: "Change", kind: "number",
          cell: (it) => withChange((it.change_bps < 0 ? "−" : "+") + format.rate(Math.abs(it.change_bps)), it.average_bps, it.previous_average_bps),
        },
      ],
      rows.map((it) => ({ ...it, classes: "opens" })),
    ),
  );
}

/** The busiest sites have rows and columns; a note counts the traffic of the rest. */
function sitesCard(answer, context) {
  const placed = answer.sites.filter((it) => it.src_site != null || it.dst_site != null);
  const unplaced = answer.sites.find((it) => !placed.includes(it));
  const all = [...new Set(placed.flatMap((it) => [it.src_site, it.dst_site]))];
  const sites = all.slice(0, MATRIX_SITES_MAX);
  const rest = placed.filter((it) => !sites.includes(it.src_site) || !sites.includes(it.dst_site));
  const cell = (from, to) => {
    const pair = placed.find((it) => it.src_site === from && it.dst_site === to);

    return pair
      ? h("a.pair", { class: heat(pair.bytes, 2 * placed[0].bytes), href: trafficHref(answer, [`src_site=${from ?? ""}`, `dst_site=${to ?? ""}`]) },
        withChange(format.bytes(pair.bytes), pair.average_bps, pair.previous_average_bps))
      : h("span.pair.muted", {}, format.NOTHING);
  };

  return sites.length > 1 && card(
    h("h2", {}, "From site to site"),
    table(
      [
        { title: "From ↓ to →", cell: (it) => format.value("site", it.site) },
        ...sites.map((to) => ({ title: format.value("site", to), kind: "number", cell: (it) => cell(it.site, to) })),
      ],
      sites.map((site) => ({ site, classes: "matrix" })),
    ),
    rest.length > 0 && note(`${format.plural(all.length - sites.length, "more site")}, with ${format.bytes(rest.reduce((sum, it) => sum + it.bytes, 0))}.`),
    unplaced?.bytes > 0 && note(`Another ${format.bytes(unplaced.bytes)} ${mayHide(context) ? "is others', or " : ""}has no known sites.`),
  );
}

function copiesCard(answer) {
  const users = (all) => all.slice(0, USERS_NAMED).map((it) => format.value("user", it)).join(", ") +
    (all.length > USERS_NAMED ? ` +${all.length - USERS_NAMED}` : "");

  return card(
    h("h2", {}, "Datasets copied to one site more than once"),
    table(
      [
        { title: "Dataset", cell: (it) => h("a", { href: trafficHref(answer, [`dataset=${it.dataset}`]) }, it.dataset) },
        { title: "To", cell: (it) => format.value("site", it.dst_site) },
        { title: "Users", cell: (it) => users(it.users) },
        figures("Copies", "copies", format.count),
        figures("Bytes", "bytes", format.bytes),
        figures("Beyond one copy", "repeated_bytes", format.bytes),
      ],
      answer.repeated_copies.map((it) => ({ ...it, classes: "opens" })),
    ),
    note("A copy is what one user moved of a dataset in consecutive hours, if that is at least half of its largest copy."),
  );
}

/** A link's directions share one scale, or a trickle of ACKs would look like the load that it answers. */
function heatCard(link, answer) {
  const most = Math.max(...answer.links.filter((it) => it.link === link.link).flatMap((it) => it.hour_of_week_bps));
  const hour = (name, index, at) => {
    const rate = link.hour_of_week_bps[24 * index + at];

    return h("span", { class: rate == null ? "unmeasured" : heat(rate, most), title: `${name} ${at}:00, ${rate == null ? "no data" : format.rate(rate)}` });
  };

  return most > 0 && card(
    [
      h("h2", {}, `${linkName(link)} by hour`),
      h("span.end.muted.scale", {}, "0", [1, 3, 5, 8].map((level) => h(`span.heat-${level}`)), format.rate(most)),
    ],
    h("div.heat-map", { role: "img", "aria-label": `Average load by hour of the week; the highest is ${format.rate(Math.max(...link.hour_of_week_bps))}` },
      h("small"), HOURS.filter((at) => at % 3 === 0).map((at) => h("small.hour", {}, String(at).padStart(2, "0"))),
      DAYS.map((name, index) => [h("small", {}, name), HOURS.map((at) => hour(name, index, at))])),
  );
}

/** A range that follows the data is rounded outwards, which a review would take for a gap. */
function reviewed({ state, range, info }) {
  if (state.fixed || !(state.last in RANGES) || !info.end) return range;

  const until = Math.min(range.until, Math.floor(info.end / format.MINUTE) * format.MINUTE);
  const since = Math.max(until - RANGES[state.last][0], info.start);

  return since < until ? { since, until } : range;
}

/** @type {import("./parts.js").View} */
export const review = {
  title: "Review",
  route: "review",
  groups: true,
  parameters: (context) =>
    [...localSelection(reviewed(context), context.state.where, ["week", "month"]), ["by", context.state.by.join()], ["top", String(ROWS_LISTED)]],
  render(answer, context) {
    if (!answer.period.measured_seconds) return noTraffic(context);
    return [
      title(answer),
      summary(answer),
      linksCard(answer),
      outlookCard(answer),
      answer.causes.length > 0 && causesCard(answer, context),
      h("div.pairs", {},
        changedCard(answer.previous.measured_seconds ? "Who grew" : "Who moved the most", answer.grew, answer, context),
        changedCard("Who shrank", answer.shrank, answer, context)),
      sitesCard(answer, context),
      answer.repeated_copies.length > 0 && copiesCard(answer),
      h("div.pairs", {}, answer.links.map((link) => heatCard(link, answer))),
    ];
  },
};
