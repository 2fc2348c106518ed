// What limited TCP transfers: the worst in sentences, and all in a table.
import { selection } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { bar, card, empty, figures, muted, noTraffic, note, table } from "./parts.js";
import { conditionsOf, grainOf, href, narrowed, roundOut, timesOf } from "./state.js";

const BY = ["user", "service", "program", "job", "src_site", "dst_site"];
const ROWS_TOLD = 3;
const ROWS_LISTED = 50;

/** The colour of each limit that holds a sender back. */
const HOLDS = { link: "bad", path: "bad", receiver: "warn", "send-buffer": "warn" };

const ownerName = (row) => row.user ?? "unattributed";
const route = (row) => `${row.src_site ?? "?"} → ${row.dst_site ?? "?"}`;
const what = (row) => [row.service ?? row.program, row.job].filter(Boolean).join(" · ");
const limitText = (row) => `${row.limit} ${format.percent(row.limits[row.limit], 1, 0)}`;

function episodeLink({ link, direction, start, end }, info) {
  const range = { since: Date.parse(start), until: Date.parse(end) };
  const where = [`link=${link ?? ""}`, `direction=${direction ?? ""}`];

  return h("a.button.end", { href: href({ view: "why", where, fixed: timesOf(roundOut(range, grainOf(range, info))) }) },
    `Why ${format.linkName(link)} was full`);
}

const rowCard = (row, { info }) => card(
  [
    h("h2", {}, [ownerName(row), what(row)].filter(Boolean).join(" · ")),
    h(row.limit in HOLDS ? "span.pill" : "span.muted", {}, limitText(row)),
    muted(route(row)),
    row.episode && episodeLink(row.episode, info),
  ],
  h("div.sentences", {}, row.sentences.map((sentence) => h("p", {}, format.inLocalTime(sentence)))),
);

const tableCard = ({ rows, rest }) => card(
  h("h2", {}, "TCP transfers"),
  table(
    [
      { title: "User", cell: (row) => h("a", { href: href({ where: narrowed(conditionsOf(row, BY)) }) }, ownerName(row)) },
      { title: "Program and job", cell: (row) => what(row) || format.NOTHING },
      { title: "Sites", cell: route },
      figures("Bytes", "bytes", format.bytes),
      figures("Rate", "bps", format.rate, "While it was sending"),
      figures("Round trip", "rtt_ms", format.milliseconds),
      figures("Least", "min_rtt_ms", format.milliseconds, "The shortest round trip that its senders saw"),
      figures("Retransmitted", "retransmitted", format.percent),
      { title: "Limit", cell: limitText, hint: "What its senders waited for longest, and that part of their time" },
      { title: "", kind: "bar", cell: (row) => bar(row.limits[row.limit], 1, HOLDS[row.limit] ?? "rest") },
    ],
    rows.map((row) => ({ ...row, classes: "opens" })),
  ),
  note(rest.rows > 0 && `${format.plural(rest.rows, "more row")}. `, "Those that were held back longest come first. A click tells one in full."),
);

/** @type {import("./parts.js").View} */
export const slow = {
  title: "Slow",
  route: "slow",
  parameters: ({ state, range }) => [...selection(range, state.where), ["by", BY.join()], ["top", String(ROWS_LISTED)]],
  render(answer, context) {
    const told = answer.rows.length === 1 ? answer.rows : answer.rows.filter((row) => row.limit in HOLDS || row.episode);

    if (answer.rows.length) return [told.slice(0, ROWS_TOLD).map((row) => rowCard(row, context)), tableCard(answer)];
    if (answer.start === null || context.state.where.length) return noTraffic(context);
    return empty("No TCP transfers in this time", "Only TCP says what it waits for.");
  },
};
