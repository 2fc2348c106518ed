// Chargeback: each team's and user's volume, and their part in the 95th percentile, and for a month their part of the cost.
import { localSelection, selection } from "./api.js";
import { periodAt, unitOf } from "./calendar.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { action, bar, card, clientsTable, errors, figures, muted, noTraffic, note, table } from "./parts.js";
import { conditionsOf, drillHref, href, timesOf } from "./state.js";
import { mayHide, valueName } from "./viewer.js";

/** In characters. A file's name may have 255. */
const CONDITIONS_NAMED_MAX = 180;

/** A link's percentile may have traffic whose bytes are counted on another link. */
const isCharged = (charge) => charge.bytes > 0 || charge.p95_bps > 0 || charge.amount > 0;

const hasAmounts = (answer) => answer.totals.amount != null;

function lines({ rows, teams, unattributed, totals }, context) {
  const isWholeTeam = (row) => mayHide(context) && row.user == null && row.team != null && row.team !== context.info.viewer.team;
  const members = (team) => rows.filter((row) => row.team === team.team && !row.unattributed && !isWholeTeam(row));
  const isInTwoTeams = (row) => rows.some((it) => it.user === row.user && it.team !== row.team);
  const user = (row) => ({
    ...row,
    name: valueName(context, "user", row.user),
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
    ...(hasAmounts(answer) ? [row.amount.toFixed(2), answer.bill.coverage.toFixed(6)] : []),
  ].join();

  return {
    name: `${fileName(context)}.csv`,
    text: [`team,user,bytes,packets,error,share,p95_bps,p95_error_bps${hasAmounts(answer) ? ",amount,coverage" : ""}`, ...answer.rows.map(line), ""].join("\n"),
  };
}

const BASES = { p95: "95th percentile", volume: "Volume" };

function billCard({ bill }) {
  const choice = ([basis, text]) => h("a.button", { href: href({ basis }), "aria-current": basis === bill.basis && "true" }, text);

  return card(
    [
      h("h2", {}, `Bill for ${bill.month}`),
      muted(bill.time_zone),
      bill.coverage < 1 && h("span.pill", {}, "The month has gaps"),
      h("span.end.joined", { role: "group", "aria-label": "Share the cost by" }, Object.entries(BASES).map(choice)),
    ],
    table(
      [
        { title: "Link", cell: (it) => it.link },
        figures("Cost", "cost", format.amount),
        { title: "Shared by", cell: (it) => BASES[it.basis] ?? "Nobody: no traffic was measured" },
        figures("Data for", "coverage", (part) => format.percent(Math.floor(1000 * part) / 1000 || part), "The part of the month that its probes cover"),
      ],
      bill.links,
    ),
  );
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
  parameters: ({ state, range }) =>
    (unitOf(range) === "month" ? [...localSelection(range, state.where, ["month"]), ["basis", state.basis]] : selection(range, state.where)),
  download,
  render(answer, context) {
    const { totals } = answer;
    const sampled = totals.error > 0;
    const billed = answer.links.reduce((sum, link) => sum + link.p95_bps, 0);

    if (!totals.bytes && !totals.amount) return noTraffic(context);
    return [
      hasAmounts(answer) && billCard(answer),
      card(
        [
          h("h2", {}, "Teams and users"),
          h("span.end.actions", {},
            !answer.bill && action("Bill this month", { fixed: timesOf(periodAt("month", context.range.since)) }),
            h("button", { id: "download", type: "button" }, "Download CSV")),
        ],
        table(
          [
            { title: "Team and user", cell: (it) => (it.href ? h("a", { href: it.href }, it.name) : it.name) },
            hasAmounts(answer) && figures("Amount", "amount", format.amount),
            { title: "", kind: "bar", cell: (it) => it.colour && bar(hasAmounts(answer) ? it.amount / totals.amount : it.share, 1, it.colour) },
            figures(hasAmounts(answer) ? "Share of bytes" : "Share", "share", format.percent),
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
          lines(answer, context),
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
