// Why a link was full: each episode in sentences, with who grew and who was squeezed.
import { selection } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { action, bar, card, empty, errors, figures, muted, noTraffic, note, table } from "./parts.js";
import { plotArea } from "./plot.js";
import { conditionsOf, grainOf, href, narrowed, nextGrouping, roundOut, timesOf } from "./state.js";
import { ownerName } from "./viewer.js";

const ENDS_NAMED = 2;

/** More than these are listed, and only the latest told in full. */
const EPISODES_TOLD = 3;
const EPISODES_LISTED = 100;

const SQUEEZED_HINT = "Yes: TCP says that the network held it. Probably: its rate fell. No: it finished, or had another limit";

const change = (mover) => mover.during_bps - (mover.before_bps ?? 0);

function ends(listed, count) {
  const names = listed.slice(0, ENDS_NAMED).map((end) => (end.host ?? end.address) + (end.pid ? ` (pid ${end.pid})` : ""));

  return (names.join(", ") || format.NOTHING) + (count > names.length ? ` +${count - names.length}` : "");
}

const linkConditions = ({ link, direction }) => [`link=${link ?? ""}`, `direction=${direction ?? ""}`];
const linkAndDirection = ({ link, direction }) => `${format.linkName(link)} ${direction ?? ""}`;

/** @param {{start: string, end: string}} span */
function timesAround({ start, end }, info) {
  const range = { since: Date.parse(start), until: Date.parse(end) };

  return timesOf(roundOut(range, grainOf(range, info)));
}

/** The traffic view of an episode and the time around it. */
function trafficHref(episode, conditions, info) {
  const where = [...linkConditions(episode), ...conditions];

  return href({ view: "traffic", where, by: nextGrouping(where), fixed: timesAround(episode.timeline, info) });
}

function causeName(cause) {
  const jobs = cause.job ?? (cause.job_count > 1 && format.plural(cause.job_count, "job"));

  return [ownerName(cause), cause.program, jobs, cause.service].filter(Boolean).join(" · ");
}

function moversTable(episode, info) {
  const listed = [...episode.grew, ...episode.shrank];
  const identity = (it) => JSON.stringify([it.user, it.team, it.program, it.job, it.service, it.reason]);
  const unlisted = episode.victims.filter((victim) => !listed.some((it) => identity(it) === identity(victim)));
  const movers = [...listed, ...unlisted].map((it) => ({ ...it, change_bps: change(it), classes: "opens" }));
  const largest = Math.max(...movers.map((it) => Math.abs(it.change_bps)));
  const owner = (it) => h("a", { href: trafficHref(episode, conditionsOf(it, [it.reason ? "reason" : it.team && !it.user ? "team" : "user"]), info) }, ownerName(it));
  const squeezed = (it) => "squeezed" in it && (!it.squeezed ? "no" : it.evidence === "tcp" ? "yes" : "probably");

  return movers.length > 0 && table(
    [
      { title: "User", cell: owner },
      { title: "Program", cell: (it) => it.program ?? format.NOTHING },
      { title: "Job or service", cell: (it) => [it.job, it.service].filter(Boolean).join(", ") || format.NOTHING },
      { title: "Hosts", cell: (it) => ends(it.hosts, it.host_count) },
      { title: "Peers", cell: (it) => ends(it.peers, it.peer_count) },
      figures("Before", "before_bps", format.rate),
      figures("During", "during_bps", format.rate),
      figures("Change", "change_bps", (bps) => (bps > 0 ? "+" : "−") + format.rate(Math.abs(bps))),
      movers.some((it) => "squeezed" in it) && { title: "Squeezed", cell: squeezed, hint: SQUEEZED_HINT },
      movers.some((it) => it.rtt_ms != null) && figures("Round trip", "rtt_ms", format.milliseconds),
      movers.some((it) => it.error_bps) && errors("Error", "error_bps", format.rate),
      { title: "", kind: "bar", cell: (it) => bar(Math.abs(it.change_bps), largest, it.change_bps > 0 ? "bad" : it.squeezed ? "accent" : "rest") },
    ],
    movers,
  );
}

function episodeCard(episode, { state, info }) {
  const { timeline } = episode;
  const since = Date.parse(timeline.start);
  const name = linkAndDirection(episode);

  return card(
    [
      h("h2", {}, name),
      episode.utilization != null && h("span.pill", {}, `${format.percent(Math.min(episode.utilization, 1), 1, 0)} full`),
      episode.bundle?.full && h("span.pill", {}, `all of ${episode.bundle.name}`),
      muted(format.periodOf(episode)),
      episode.ongoing && h("span.pill", { title: "The link was still full where the data ends" }, "ongoing"),
      h("a.button.end", { href: trafficHref(episode, [], info) }, "Show by owner"),
    ],
    h("div.story", {},
      h("div.sentences", {}, episode.sentences.map((sentence) => h("p", {}, sentence))),
      timeline.occupied_bps.length > 0 && plotArea({
        label: `The load on ${name} before and during the episode`,
        since,
        step: (Date.parse(timeline.end) - since) / timeline.occupied_bps.length,
        bands: [{ name: "all traffic", colour: "owner-0", rates: timeline.occupied_bps }],
        highest: Math.max(...timeline.occupied_bps),
        switchRates: null,
        capacity: episode.speed_bps,
        episodes: [{ since: Date.parse(episode.start), until: Date.parse(episode.end) }],
        grainOf: (range) => grainOf(range, info, state),
      })),
    moversTable(episode, info),
  );
}

function listCard(episodes, { state, info }) {
  const listed = state.more ? episodes : episodes.slice(0, EPISODES_LISTED);
  const alone = (it) => href({ where: narrowed(linkConditions(it)), fixed: timesAround(it, info) });
  const length = (it) => format.duration(Date.parse(it.end) - Date.parse(it.start)) + (it.ongoing ? ", ongoing" : "");
  const victims = (it) => [...new Set(it.victims.map(ownerName))].join(", ");

  return card(
    h("h2", {}, format.plural(episodes.length, "episode")),
    table(
      [
        { title: "Began", cell: (it) => h("a", { href: alone(it) }, format.moment(Date.parse(it.start))) },
        { title: "Link", cell: linkAndDirection },
        { title: "For", cell: length },
        figures("Full", "utilization", (part) => format.percent(part, 1, 0)),
        { title: "Cause", cell: (it) => (it.cause ? causeName(it.cause) : format.NOTHING) },
        { title: "Of growth", kind: "number", cell: (it) => format.percent(it.cause?.share, 1, 0) },
        { title: "Squeezed", cell: (it) => victims(it) || format.NOTHING },
      ],
      listed.map((it) => ({ ...it, classes: "opens" })),
    ),
    note(listed.length < episodes.length && [action("Show all", { more: true }), " "], "A click opens an episode."),
  );
}

const burstCard = (burst) => card(
  [h("h2", {}, linkAndDirection(burst)), h("span.pill", {}, "drops in bursts"), muted(format.periodOf(burst))],
  h("div.verdict", {}, format.inLocalTime(burst.sentences.join(" "))),
);

const peaksCard = (peaks) => card(
  h("h2", {}, "Highest load"),
  table(
    [
      { title: "Link", cell: (it) => format.linkName(it.link) },
      { title: "Direction", cell: (it) => it.direction ?? format.NOTHING },
      figures("Speed", "speed_bps", format.rate),
      figures("Peak", "utilization", format.percent),
      { title: "", kind: "bar", cell: (it) => bar(it.utilization, 1, "accent") },
    ],
    peaks,
  ),
);

/** @type {import("./parts.js").View} */
export const why = {
  title: "Why",
  route: "why",
  parameters: ({ state, range }) => selection(range, state.where),
  render(answer, context) {
    const latestFirst = [...answer.episodes].sort((a, b) => Date.parse(b.start) - Date.parse(a.start));
    const bursts = answer.bursts.map(burstCard);

    if (latestFirst.length > EPISODES_TOLD) return [episodeCard(latestFirst[0], context), listCard(latestFirst, context), bursts];
    if (latestFirst.length) return [latestFirst.map((episode) => episodeCard(episode, context)), bursts];
    if (bursts.length) return [bursts, peaksCard(answer.peaks)];
    if (!answer.peaks.length) return noTraffic(context);
    return [
      empty(
        "No link was full",
        `None reached ${format.percent(answer.threshold, 1, 0)} of its speed in this time.`,
        action("Show the traffic", { view: "traffic" }),
      ),
      peaksCard(answer.peaks),
    ];
  },
};
