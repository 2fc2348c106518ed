// Why a link was full: each episode in sentences, with who grew and who was squeezed.
import { selection } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { action, bar, card, empty, errors, figures, muted, noTraffic, table } from "./parts.js";
import { plotArea } from "./plot.js";
import { conditionsOf, grainOf, href, nextGrouping, roundOut, timesOf } from "./state.js";

const ENDS_NAMED = 2;

const change = (mover) => mover.during_bps - (mover.before_bps ?? 0);

function ends(listed, count) {
  const names = listed.slice(0, ENDS_NAMED).map((end) => end.host ?? end.address);

  return (names.join(", ") || format.NOTHING) + (count > names.length ? ` +${count - names.length}` : "");
}

/** The traffic view of an episode and the time around it. */
function trafficHref({ link, direction, timeline }, conditions, info) {
  const where = [`link=${link ?? ""}`, `direction=${direction ?? ""}`, ...conditions];
  const range = { since: Date.parse(timeline.start), until: Date.parse(timeline.end) };

  return href({ view: "traffic", where, by: nextGrouping(where), fixed: timesOf(roundOut(range, grainOf(range, info))) });
}

function moversTable(episode, info) {
  const movers = [...episode.grew, ...episode.shrank].map((it) => ({ ...it, change_bps: change(it), classes: "opens" }));
  const largest = Math.max(...movers.map((it) => Math.abs(it.change_bps)));
  const owner = (it) =>
    h("a", { href: trafficHref(episode, conditionsOf(it, [it.reason ? "reason" : "user"]), info) },
      it.reason ? `unattributed (${it.reason})` : format.value("user", it.user));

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
      movers.some((it) => it.error_bps) && errors("Error", "error_bps", format.rate),
      { title: "", kind: "bar", cell: (it) => bar(Math.abs(it.change_bps), largest, it.change_bps > 0 ? "bad" : "accent") },
    ],
    movers,
  );
}

function episodeCard(episode, { state, info }) {
  const { timeline } = episode;
  const since = Date.parse(timeline.start);
  const name = `${format.linkName(episode.link)} ${episode.direction ?? ""}`;

  return card(
    [
      h("h2", {}, name),
      episode.utilization != null && h("span.pill", {}, `${format.percent(Math.min(episode.utilization, 1), 1, 0)} full`),
      muted(format.periodOf(episode)),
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

    if (latestFirst.length) return latestFirst.map((episode) => episodeCard(episode, context));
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
