// The ledger: what the switch counted, what the probe saw, and where each byte went.
import { selection } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { bar, card, figures, muted, noTraffic, note, table } from "./parts.js";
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

const checksums = (counted) => counted.bytes - counted.probe_bytes - counted.unseen;

function switchLines(link) {
  const part = (name, pick, colour) => {
    const row = line(link, name, "level-1", (it) => it.switch && pick(it.switch), link.switch.bytes, colour);

    // The switch knows every frame's direction; where the probe does not, this makes the row add up.
    return { ...row, unknown: row.all - row.in - row.out };
  };

  return [
    line(link, "Switch counted", "sum", (it) => it.switch?.bytes, link.switch.bytes),
    part("seen by the probe", (it) => it.probe_bytes, "accent"),
    ...(checksums(link.switch) ? [part("their checksums (FCS)", checksums, "rest")] : []),
    part("unseen", (it) => it.unseen, "bad"),
  ];
}

function probeLines(link) {
  const reasons = Object.keys(link.reasons).map((reason) => ({
    ...line(link, reason, "level-2 opens", (it) => it.reasons[reason] ?? 0, link.bytes),
    href: drillHref([`link=${link.link ?? ""}`, `reason=${reason}`]),
  }));
  const parts = PARTS.filter(([key]) => link[key] || key.endsWith("attributed")).flatMap(([key, name, colour]) => [
    line(link, name, "level-1", (it) => it[key], link.bytes, colour),
    ...(key === "unattributed" ? reasons : []),
  ]);

  return [line(link, "Probe saw", "sum", (it) => it.bytes, link.bytes), ...parts];
}

function linkCard(link) {
  const remarks = [
    link.switch
      ? `Compared with the switch over ${format.periodOf(link.switch)}.`
      : "Not compared with the switch: that needs its counters for this time, and no condition but the link.",
    link.switch && link.unknown_direction.bytes > 0 && "Frames without a direction count as unseen in theirs, but not in the total.",
    link.switch?.discards > 0 && `The switch discarded ${format.plural(link.switch.discards, "frame")}.`,
    link.error > 0 && `The parts are estimates from sampling, ± ${format.bytes(link.error)} in all.`,
    ...link.details.map((it) => `${it.name}: ${format.plural(it.frames, "frame")}.`),
  ];

  return card(
    [
      h("h2", {}, format.linkName(link.link)),
      link.dropped_frames > 0 && h("span.pill", {}, `${format.plural(link.dropped_frames, "frame")} dropped`),
      h("span.end", {}, muted(link.start ? `${format.plural(link.frames, "frame")} · ${format.periodOf(link)}` : "no probe data")),
    ],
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
      [...(link.switch ? switchLines(link) : []), ...probeLines(link)],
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
    note(remarks.filter(Boolean).join(" ")),
  );
}

/** @type {import("./parts.js").View} */
export const ledger = {
  title: "Ledger",
  route: "ledger",
  parameters: ({ state, range }) => selection(range, state.where),
  render: (answer, context) => (answer.links.some((link) => link.start) ? answer.links.map(linkCard) : noTraffic(context)),
};
