// The ledger: what the switch counted, what the probe saw, and where each byte went.
import { selection } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { bar, card, clientsTable, figures, muted, noTraffic, note, table } from "./parts.js";
import { drillHref } from "./state.js";

const PARTS = [
  ["attributed", "attributed", "accent"],
  ["unattributed", "unattributed", "unattributed"],
  ["local", "local to the site", "rest"],
  ["non_ip", "not IP", "rest"],
  ["malformed", "malformed", "warn"],
  ["duplicate", "duplicated by the mirror", "warn"],
  ["residual", "sampling residual", "rest"],
];

/** @param {(figures: any) => ?number} pick */
function line(link, name, classes, pick, whole, colour) {
  const { directions, unknown_direction: unknown } = link;

  return { name, classes, whole, colour, all: pick(link), in: pick(directions.in), out: pick(directions.out), unknown: pick(unknown) };
}

/** Under a condition on the direction, only that direction is compared. */
function comparison(link) {
  const compared = Object.values(link.directions).map((it) => it.switch).filter(Boolean);

  return compared.length === 1 ? compared[0] : link.switch;
}

/** The steps from the switch's count to the probe's. The two are compared only between the switch's readings. */
function switchLines(link, counted) {
  const step = (name, classes, pick, colour) => {
    const row = line(link, name, classes, (it) => (it === link ? pick(counted, link) : it.switch && pick(it.switch, it)), counted.bytes, colour);

    // The switch knows every frame's direction; where the probe does not, this makes the row add up.
    return { ...row, unknown: row.all - row.in - row.out };
  };
  const checksums = step("checksums (FCS)", "level-1 minus", (it) => it.bytes - it.probe_bytes - it.unseen, "rest");
  const outside = step("in time not compared", "level-1 plus", (it, seen) => seen.bytes - it.probe_bytes);

  return [
    step("Switch counted", "sum", (it) => it.bytes),
    step("unseen", "level-1 minus", (it) => it.unseen, "bad"),
    ...[checksums, outside].filter((row) => row.all),
  ];
}

function probeLines(link) {
  const reasons = Object.keys(link.reasons).map((reason) => ({
    ...line(link, reason, "level-2 opens", (it) => it.reasons[reason] ?? 0, link.bytes),
    href: drillHref([`link=${link.link ?? ""}`, `reason=${reason}`]),
  }));
  const billed = line(link, "billed to a server", "level-2", (it) => it.billed_to_server, link.bytes);
  const within = { attributed: billed.all > 0 ? [billed] : [], unattributed: reasons };
  const parts = PARTS.filter(([key]) => link[key] || key.endsWith("attributed")).flatMap(([key, name, colour]) => [
    line(link, name, "level-1", (it) => it[key], link.bytes, colour),
    ...(within[key] ?? []),
  ]);

  return [line(link, link.by_hosts ? "Hosts counted" : "Probe saw", "sum", (it) => it.bytes, link.bytes), ...parts];
}

/** @param {{trusted: boolean, text: string, fix: ?string}} verdict */
const verdictLine = ({ trusted, text, fix }) =>
  h("p.verdict", {}, h("span.dot", { class: trusted ? "good" : "bad" }), h("strong", {}, format.inLocalTime(text)), fix && ` Fix: ${fix}.`);

/** @param {boolean} isAlone the answer's verdict is then this link's */
function linkCard(link, isAlone) {
  const counted = comparison(link);
  const remarks = [
    counted
      ? `Compared with the switch over ${format.periodOf(counted)}.`
      : `Not compared with the switch: ${link.not_compared.text}.`,
    link.unseen_fix && link.unseen_fix !== link.verdict.fix && `For the unseen bytes: ${link.unseen_fix}.`,
    counted && link.unknown_direction.bytes > 0 && "Frames without a direction count as unseen in theirs, but not in the total.",
    counted?.discards > 0 && `The switch discarded ${format.plural(counted.discards, "frame")}.`,
    link.error > 0 && `The parts are estimates from sampling, ± ${format.bytes(link.error)} in all.`,
    ...link.details.map((it) => `${it.name}: ${format.plural(it.frames, "frame")}.`),
  ];

  return card(
    [
      h("h2", {}, format.linkName(link.link)),
      link.dropped_frames > 0 && h("span.pill", {}, `${format.plural(link.dropped_frames, "frame")} dropped`),
      h("span.end", {}, muted(link.start ? `${format.plural(link.frames, "frame")} · ${format.periodOf(link)}` : "no probe data")),
    ],
    !isAlone && verdictLine(link.verdict),
    table(
      [
        { title: "Bytes", cell: (it) => (it.href ? h("a", { href: it.href }, it.name) : it.name) },
        { title: "", kind: "bar", cell: (it) => it.colour && bar(Math.max(it.all, 0), it.whole, it.colour) },
        { title: "Share", kind: "number", cell: (it) => format.percent(it.all, it.whole) },
        figures("Total", "all", format.bytes),
        figures("Out", "out", format.bytes),
        figures("In", "in", format.bytes),
        link.unknown_direction.bytes > 0 && figures("No direction", "unknown", format.bytes),
      ],
      [...(counted ? switchLines(link, counted) : []), ...probeLines(link)],
    ),
    link.addresses.length > 0 && table(
      [
        { title: "Unattributed at", cell: (it) => [it.address ?? format.NOTHING, it.host && muted(` ${it.host}`)] },
        { title: "Reason", cell: (it) => it.reason },
        { title: "Fix", kind: "prose", cell: (it) => it.fix },
        figures("Bytes", "bytes", format.bytes),
      ],
      link.addresses,
    ),
    link.clients_without_agent.length > 0 && clientsTable(link.clients_without_agent),
    note(remarks.filter(Boolean).join(" ")),
  );
}

/** @type {import("./parts.js").View} */
export const ledger = {
  title: "Ledger",
  route: "ledger",
  parameters: ({ state, range }) => selection(range, state.where),
  render({ links, verdict }, context) {
    if (!links.some((link) => link.start || link.switch)) return noTraffic(context);
    return [h("section.card", {}, verdictLine(verdict)), links.map((link) => linkCard(link, links.length === 1))];
  },
};
