// The health of the probes, agents and pollers, the worst first.
import { selection } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { action, card, empty, figures, muted, noTraffic, note, table, tiles } from "./parts.js";
import { href } from "./state.js";

const ROWS_FOLDED = 100;

const STATES = {
  missing: ["bad", "The link is configured, but no probe has reported on it lately"],
  silent: ["bad", "It did not stop cleanly, and nothing has come since"],
  lossy: ["warn", "It has gaps, or lost frames or events"],
  skewed: ["warn", "Its clock is too far from the probes', so its sockets may match no flow"],
  stopped: [null, "It ended cleanly"],
  ok: ["good", null],
  unknown: [null, "Text records have no heartbeat, so silence tells nothing"],
};

const alarming = (text, isBad) => (isBad ? h("span.tinted.bad", {}, text) : text);
const trafficHref = (condition) => href({ view: "traffic", where: [condition], by: ["user"] });
const orNothing = (write) => (value) => (value ? write(value) : format.NOTHING);

const collator = new Intl.Collator("en", { numeric: true });

/** What a column sorts by, where that is not its key's value. */
const SORT_VALUES = {
  state: (it) => Object.keys(STATES).indexOf(it.state),
  last_seen: (it) => Date.parse(it.last_seen) || 0,
  clock_offset_seconds: (it) => Math.abs(it.clock_offset_seconds),
};

/** Those that have each word of `find`. Equal ones stay in the answer's order, the worst first. */
function arranged(sources, { find, sort }) {
  const words = find.toLowerCase().split(/\s+/);
  const text = (it) => [it.host, it.link, it.point, it.kind, it.state].join(" ").toLowerCase();
  const key = sort.replace(/^-/, "");
  const value = Object.hasOwn(SORT_VALUES, key) ? SORT_VALUES[key] : (it) => it[key] ?? 0;
  const compare = (a, b) => (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b));

  return sources
    .filter((it) => words.every((word) => text(it).includes(word)))
    .sort((a, b) => (key === sort ? 1 : -1) * compare(value(a), value(b)));
}

function sourcesCard(title, sources, columns, { state: { fixed, more, sort }, info }) {
  const listed = more ? sources : sources.slice(0, ROWS_FOLDED);
  const state = ({ state: name }) => h("span", { title: STATES[name][1] }, h("span.dot", { class: STATES[name][0] }), name);
  const gaps = (it) => (it.gaps ? alarming(`${it.gaps} (${format.duration(it.gap_seconds * format.SECOND)})`, true) : format.NOTHING);
  const lastSeen = ({ last_seen: time }) => {
    const age = Math.max(info.now - Date.parse(time), 0);

    if (!time) return "not lately";
    return h("span", { title: time }, !fixed && age < format.DAY ? `${format.duration(age)} ago` : format.moment(Date.parse(time)));
  };

  return sources.length > 0 && card(
    [h("h2", {}, title), muted(format.count(sources.length))],
    table(
      [
        columns[0],
        { title: "State", key: "state", cell: state },
        { title: "Last seen", key: "last_seen", cell: lastSeen },
        { title: "Gaps", key: "gap_seconds", kind: "number", cell: gaps, hint: "How many, and how much of this time they take" },
        figures("Lost batches", "lost_batches", orNothing(format.count), "Discarded by a full spool or disk"),
        ...columns.slice(1),
      ],
      listed,
      sort,
    ),
    listed.length < sources.length && note(action(`Show all ${format.count(sources.length)}`, { more: true }), !sort && " The worst come first."),
  );
}

const PROBE_COLUMNS = [
  { title: "Link", key: "link", cell: (it) => [
    h("a", { href: trafficHref(`link=${it.link ?? ""}`) }, format.linkName(it.link)),
    muted([it.point, it.host].filter(Boolean).map((name) => ` · ${name}`)),
  ] },
  figures("Dropped frames", "dropped_frames", orNothing(format.count)),
  figures("Sampling", "sample_max", orNothing((n) => (n > 1 ? `up to 1 in ${n}` : "exact"))),
];

function hostColumns(tolerance) {
  const offset = ({ clock_offset_seconds: seconds }) =>
    seconds == null ? format.NOTHING : alarming(`${seconds < 0 ? "−" : "+"}${Math.abs(seconds).toFixed(3)} s`, Math.abs(seconds) > tolerance);

  return [
    { title: "Host", key: "host", cell: (it) => [
      h("a", { href: trafficHref(`host=${it.host}`) }, it.host),
      it.kind !== "agent" && muted(` · ${it.kind}`),
    ] },
    figures("Lost events", "lost_events", orNothing(format.count), "An eBPF map was full"),
    {
      title: "Clock offset", key: "clock_offset_seconds", kind: "number", cell: offset,
      hint: `Against the probes' clocks; positive is ahead. The tolerance is ${tolerance} s.`,
    },
  ];
}

/** @type {import("./parts.js").View} */
export const fleet = {
  title: "Fleet",
  route: "fleet",
  lists: true,

  // Up to now even where the data is old: a fleet that has fallen silent must not look well.
  parameters: ({ state, range, info }) => selection(state.fixed?.until
    ? range
    : { ...range, until: Math.max(range.until, Math.ceil(info.now / format.MINUTE) * format.MINUTE) }),
  render(answer, context) {
    const { sources, clock_skew_seconds: tolerance } = answer;
    const found = arranged(sources, context.state);
    const probes = found.filter((it) => it.kind === "probe");
    const hosts = found.filter((it) => it.kind !== "probe");
    const trouble = (label, colour, has) => {
      const count = sources.filter(has).length;

      return [label, format.count(count), count ? colour : undefined];
    };

    if (!sources.length) return noTraffic(context);
    return [
      tiles([
        ["Sources", format.count(sources.length)],
        trouble("Silent or missing", "bad", (it) => STATES[it.state][0] === "bad"),
        trouble("With gaps or drops", "warn", (it) => it.gaps || it.lost_batches || it.dropped_frames || it.lost_events),
        trouble("Sampling", "warn", (it) => it.sample_max > 1),
        trouble("Clocks off", "warn", (it) => Math.abs(it.clock_offset_seconds) > tolerance),
      ]),
      !found.length && empty("No source matches", "Hosts, links, kinds and states are searched.", action("Show all", { find: "" })),
      sourcesCard("Probes", probes, PROBE_COLUMNS, context),
      sourcesCard("Hosts", hosts, hostColumns(tolerance), context),
      muted(`Gaps, losses and sampling are of ${format.period(Date.parse(answer.since), Date.parse(answer.until))}.`),
    ];
  },
};
