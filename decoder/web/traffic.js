// The first screen: each link's load by owner, and the top owners.
import { selection } from "./api.js";
import { assignColours, OWNER_COLOURS } from "./colours.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { bar, card, errors, figures, muted, noTraffic, note, swatch, table } from "./parts.js";
import { plotArea } from "./plot.js";
import { drillHref, href, parseCondition } from "./state.js";

const DIRECTIONS = new Map([["out", "↑ out"], ["in", "↓ in"], ["transit", "⇄ transit"], [null, "no direction"]]);
const EPISODES_LISTED = 2;

/** The answer's rows, then the rest and what is unattributed, each with a name, a colour and where it leads. */
function describeRows(answer, by) {
  const names = answer.rows.map((row) => by.map((dimension) => format.value(dimension, row[dimension])));
  const colours = assignColours(names.map((parts) => parts.join("\n")));
  const rows = answer.rows.map((row, index) => ({
    ...row,
    name: names[index].join(" · "),
    colour: by.length === 1 && row.basis === "none" ? "unattributed" : colours[index],
    blank: by.every((dimension) => row[dimension] == null),
    href: drillHref(by.map((dimension) => `${dimension}=${row[dimension] ?? ""}`)),
  }));

  return [
    ...rows,
    { ...answer.rest, name: `${format.count(answer.rest.rows)} more`, colour: "rest", blank: true },
    { ...answer.unattributed, name: "unattributed", colour: "unattributed", href: drillHref(["basis=none"]) },
  ];
}

function describeEpisodes(link, step) {
  const where = [`link=${link.link ?? ""}`, `direction=${link.direction ?? ""}`];

  return link.episodes.map((episode) => {
    const [since, until] = [episode.start, episode.end].map(Date.parse);

    return { since, until, href: href({ view: "why", where, fixed: { since: since - step, until: until + step } }) };
  });
}

function episodePills(episodes, link) {
  const pill = ({ since, until, href: address }) =>
    h("a.pill", { href: address, title: format.period(since, until) },
      `full ${format.duration(until - since)} at ${format.clock(since).slice(0, 5)} · why?`);

  if (episodes.length <= EPISODES_LISTED) return episodes.map(pill);
  return [
    h("a.pill", { href: href({ view: "why", where: [`link=${link.link ?? ""}`] }) }, `${episodes.length - 1} earlier`),
    pill(episodes.at(-1)),
  ];
}

function linkCard(link, answer, rows, state) {
  const step = answer.step_seconds * format.SECOND;
  const rates = [...link.rows_bps, link.rest_bps, link.unattributed_bps];
  const shown = link.rest_bps.map((rest, i) => (rest == null ? null : rates.reduce((sum, band) => sum + band[i], 0)));
  const peak = shown.some((rate) => rate != null) ? Math.max(...shown) : null;
  const episodes = describeEpisodes(link, step);
  const name = format.linkName(link.link);
  const summary = peak == null ? "no probe data" : `peak ${format.rate(peak)}`;
  const capacity = link.speed_bps && peak != null && ` · ${format.percent(peak, link.speed_bps, 0)} of ${format.brief(link.speed_bps)}`;

  // The switch counts everything, so beside a part of the traffic its line would look like loss.
  const isWhole = state.where.every((it) => ["link", "direction"].includes(parseCondition(it).dimension));
  const alone = href({ where: [...new Set([...state.where, `link=${link.link ?? ""}`])] });
  const element = card(
    [
      h("h2", {}, h("a", { href: alone, title: "Only this link" }, name)),
      muted(DIRECTIONS.get(link.direction)),
      episodePills(episodes, link),
      h("span.end.muted", {}, summary, capacity),
    ],
    plotArea({
      label: `${name} ${link.direction ?? ""}, ${summary}. The arrow keys read each step.`,
      since: Date.parse(answer.since),
      step,
      bands: rows.map((row, index) => ({ ...row, rates: rates[index] })),
      switchRates: isWhole ? link.switch_bps : null,
      capacity: link.speed_bps,
      episodes,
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

function ownersCard(answer, rows, state) {
  const total = answer.totals.bytes;
  const ownerless = Object.values(answer.reasons).reduce((sum, bytes) => sum + bytes, 0);
  const step = format.duration(answer.step_seconds * format.SECOND);
  const name = (row) => h(row.href ? "a" : "span", { href: row.href, class: row.blank && "muted", title: row.name }, row.name);
  const key = (kind, text) => h("span", {}, h(`span.key.${kind}`), text);
  const reasons = Object.entries(answer.reasons).map(([reason, bytes]) => `${reason} ${format.bytes(bytes)}`);
  const perLink = state.where.some((it) => parseCondition(it).dimension === "link");

  return card(
    [
      h("h2", {}, `Top by ${state.by.join(" and ")}`),
      muted(`${format.percent(total - ownerless, total)} has an owner`),
      h("span.end.legend", {}, key("switch", "switch counter"), key("capacity", "capacity"), key("episode", "link full")),
    ],
    table(
      [
        { title: state.by.join(" · "), cell: (row) => [row.colour && swatch(row.colour), name(row)] },
        { title: "", kind: "bar", cell: (row) => row.colour && bar(row.bytes, total, row.colour) },
        { title: "Share", kind: "number", cell: (row) => format.percent(row.bytes, total) },
        figures("Average", "average_bps", format.rate),
        figures("Peak", "peak_bps", format.rate, `The busiest step of ${step}`),
        figures("p95", "p95_bps", format.rate, `The 95th percentile of steps of ${step}`),
        figures("Bytes", "bytes", format.bytes),
        errors("Error", "error", format.bytes),
      ],
      [
        ...rows.filter((row) => row.bytes).map((row) => ({ ...row, classes: row.href && "opens" })),
        { ...answer.totals, name: "Total", classes: "sum" },
      ],
    ),
    note(
      perLink ? "All that crossed each link. " : "Traffic between two probed sites is in both links' charts, and counts once here. ",
      `Steps of ${step}.`,
      reasons.length > 0 && ` Without an owner: ${reasons.join(", ")}.`,
    ),
  );
}

/** @type {import("./parts.js").View} */
export const traffic = {
  title: "Traffic",
  route: "series",
  groups: true,
  parameters: ({ state, range }) => [...selection(range, state.where), ["by", state.by.join()], ["top", String(OWNER_COLOURS)]],
  render(answer, context) {
    const { state } = context;
    const rows = describeRows(answer, state.by);
    const hasSwitch = answer.links.some((link) => link.switch_bps);

    if (!answer.totals.bytes && (state.where.length || !(answer.start || hasSwitch))) return noTraffic(context);
    return [
      h("div.pairs", { class: answer.links.length <= 2 && "few" }, inOrder(answer.links).map((link) => linkCard(link, answer, rows, state))),
      ownersCard(answer, rows, state),
    ];
  },
};
