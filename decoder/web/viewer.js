// For someone who has signed on and sees only their team in full: where they land, and whose traffic they can choose.
import { isMasked } from "./api.js";
import { byId, h, patch } from "./dom.js";
import * as format from "./format.js";
import { muted } from "./parts.js";
import { href } from "./state.js";

const ownTraffic = ({ user }) => href({ view: "traffic", where: [`user=${user}`], by: ["job", "program"] });

/** Where to go from an address that asks nothing. Every link of the page's own has a "?". @param {import("./api.js").Info} info */
export const landingOf = (info) => (isMasked(info) && !location.href.includes("?") ? ownTraffic(info.viewer) : null);

/** Whether an answer may hold others' totals, in which all but the team is null. @param {import("./parts.js").Context} context */
export const mayHide = ({ info, state }) =>
  isMasked(info) && !state.where.some((it) => it === `user=${info.viewer.user}` || it === `team=${info.viewer.team}`);

/** @param {import("./parts.js").Context} context @param {string} dimension @param {string | number | null} value */
export function valueName(context, dimension, value) {
  if (value != null || dimension === "team" || !mayHide(context)) return format.value(dimension, value);
  return dimension === "user" ? "others" : `others, or ${format.value(dimension, null)}`;
}

/** An episode's cause, or one of its rows. @param {{user: ?string, team?: string, reason: ?string}} it */
export const ownerName = (it, nobody = format.value("user", null)) =>
  (it.reason ? `unattributed (${it.reason})` : it.user ?? (it.team ? `team ${it.team}` : nobody));

/** @param {import("./api.js").Info} info */
export function showViewer(info) {
  const choice = (text, address) => h("a", { href: address, "aria-current": address === href({}) && "page" }, text);

  byId("viewer").hidden = !isMasked(info);
  if (!isMasked(info)) return;

  const { user, team } = info.viewer;

  patch(byId("viewer"),
    choice("My traffic", ownTraffic(info.viewer)),
    team && choice("My team", href({ view: "traffic", where: [`team=${team}`], by: ["user"] })),
    choice("All teams", href({ view: "traffic", where: [], by: ["team"] })),
    muted(`Signed on as ${user}${team ? ` of ${team}` : ""}. You see others as totals by team.`));
}
