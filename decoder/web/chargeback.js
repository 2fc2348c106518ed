// Chargeback: each team's and user's volume, and their part in the 95th percentile.
import { selection } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { bar, card, clientsTable, errors, figures, noTraffic, note, table } from "./parts.js";
import { conditionsOf, drillHref, timesOf } from "./state.js";

/** In characters. A file's name may have 255. */
const CONDITIONS_NAMED_MAX = 180;

/** A link's percentile may have traffic whose bytes are counted on another link. */
const isCharged = (charge) => charge.bytes > 0 || charge.p95_bps > 0;

function lines({ rows, teams, unattributed, totals }) {
  const members = (team) => rows.filter((row) => row.team === team.team && !row.unattributed);
  const isInTwoTeams = (row) => rows.some((it) => it.user === row.user && it.team !== row.team);
  const user = (row) => ({
    ...row,
    name: format.value("user", row.user),
    classes: "level-1 opens",
    colour: "accent",
    href: drillHref(conditionsOf(row, isInTwoTeams(row) ? ["team", "user"] : ["user"])),
  });

  return [
    ...teams.flatMap((team) => [{ ...team, name: format.value("team", team.team), classes: "sum" }, ...members(team).map(user)]),
    isCharged(unattributed) && { ...unattributed, name: "unattributed", classes: "sum opens", colour: "unattributed", href: drillHref(["basis=none"]) },
    { ...totals, name: "Total", classes: "sum" },
  ].filter(Boolean);
}

/** The answer lists what has no owner as its last row. */
const marked = (answer) => ({
  ...answer,
  rows: answer.rows.map((row, i) => ({ ...row, unattributed: isCharged(answer.unattributed) && i === answer.rows.length - 1 })),
});

/** As the command line writes it, with a quote mark before what a spreadsheet would run. */
function csvText(text) {
  const safe = format.printable(text ?? "").replace(/^ *[=+\-@]/, "'$&");

  return /[,;" ]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

/** The range and the conditions, in characters that every file system takes. */
function fileName({ range, state }) {
  const times = Object.values(timesOf(range)).map((time) => time.replaceAll(":", ""));
  const conditions = state.where.map((it) => it.replace(/[^\w.=!-]+/g, "-")).join("_");

  return ["chargeback", ...times, conditions.length > CONDITIONS_NAMED_MAX ? `${conditions.slice(0, CONDITIONS_NAMED_MAX)}_etc` : conditions]
    .filter(Boolean).join("_");
}

function download(answer, context) {
  const line = (row) => [
    csvText(row.team), row.unattributed ? "(unattributed)" : csvText(row.user),
    row.bytes, row.packets, row.error, row.share.toFixed(6), row.p95_bps, row.p95_error_bps,
  ].join();

  return {
    name: `${fileName(context)}.csv`,
    text: ["team,user,bytes,packets,error,share,p95_bps,p95_error_bps", ...marked(answer).rows.map(line), ""].join("\n"),
  };
}

const percentilesCard = (links) => card(
  h("h2", {}, "95th percentile by link"),
  table(
    [
      { title: "Link", cell: (it) => format.linkName(it.link) },
      { title: "Busier direction", cell: (it) => it.direction ?? format.NOTHING },
      { title: "Set during", cell: (it) => (it.start ? format.periodOf(it) : format.NOTHING) },
      figures("Samples", "samples", format.count),
      figures("p95", "p95_bps", format.rate),
    ],
    links,
  ),
  note("Of a link's 5-minute rates the highest 5% are set aside, and the next is billed. Each link is billed by itself."),
);

/** @type {import("./parts.js").View} */
export const chargeback = {
  title: "Chargeback",
  route: "chargeback",
  parameters: ({ state, range }) => selection(range, state.where),
  download,
  render(answer, context) {
    const { totals } = answer;
    const sampled = totals.error > 0;
    const billed = answer.links.reduce((sum, link) => sum + link.p95_bps, 0);

    if (!totals.bytes) return noTraffic(context);
    return [
      card(
        [h("h2", {}, "Teams and users"), h("button.end", { id: "download", type: "button" }, "Download CSV")],
        table(
          [
            { title: "Team and user", cell: (it) => (it.href ? h("a", { href: it.href }, it.name) : it.name) },
            { title: "", kind: "bar", cell: (it) => it.colour && bar(it.share, 1, it.colour) },
            figures("Share", "share", format.percent),
            figures("Bytes", "bytes", format.bytes),
            totals.billed_to_server > 0 && figures("Billed as server", "billed_to_server", format.bytes, "The part of its bytes whose client has no agent"),
            sampled && errors("Error", "error", format.bytes),
            figures("Part in p95", "p95_bps", format.rate, "What it moved in the five minutes that set each link's percentile"),
            sampled && errors("p95 error", "p95_error_bps", format.rate),
            {
              title: "Share of p95", kind: "number", cell: (it) => format.percent(it.p95_bps, billed),
              hint: "Of the links' whole percentiles, whatever the conditions",
            },
          ],
          lines(marked(answer)),
        ),
      ),
      percentilesCard(answer.links),
      answer.clients_without_agent.length > 0 && card(
        h("h2", {}, "Billed to a server"),
        clientsTable(answer.clients_without_agent),
        note("Nothing tells who ran these clients, so their bytes are billed to the server's owner."),
      ),
    ];
  },
};
