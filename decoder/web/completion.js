// Offers values for a condition: the busiest in the time on the screen that contain what is typed.
import { ask, selection } from "./api.js";
import { byId, h, patch } from "./dom.js";
import { parseCondition } from "./state.js";

const OFFERED = 30;
const TYPING_PAUSE = 150;

/** @type {?import("./parts.js").Context} */
let context = null;
let asking = new AbortController();
let pause;

/** A pattern for whatever contains the text, in any letter case. @param {string} text */
const containing = (text) =>
  `*${text.replace(/[a-z]|[*?[\\]/gi, (it) => (/[a-z]/i.test(it) ? `[${it.toLowerCase()}${it.toUpperCase()}]` : `\\${it}`))}*`;

async function offer() {
  const { dimension, value } = byId("filter").elements;
  const name = dimension.value;
  const typed = value.value.trim();
  const where = context.state.where.filter((it) => parseCondition(it).dimension !== name);

  // Addresses and numbers take no pattern, and the browser narrows their list.
  if (typed && context.info.name_dimensions.includes(name)) where.push(`${name}~${containing(typed)}`);
  asking.abort();

  const { signal } = (asking = new AbortController());
  const parameters = [...selection(context.range, where), ["by", name], ["top", OFFERED]];

  // A question that is too costly only leaves the list empty.
  const { rows } = await ask("report", parameters, signal).catch(() => ({ rows: [] }));

  if (!signal.aborted) patch(byId("values"), rows.filter((row) => row[name] != null).map((row) => h("option", { value: row[name] })));
}

/** @param {import("./parts.js").Context} latest */
export function completeWithin(latest) {
  context = latest;
}

export function connectCompletion() {
  const { dimension, value } = byId("filter").elements;
  const offerSoon = () => {
    clearTimeout(pause);
    if (context) pause = setTimeout(offer, TYPING_PAUSE);
  };

  dimension.addEventListener("change", () => patch(byId("values")));
  value.addEventListener("focus", offerSoon);
  value.addEventListener("input", offerSoon);
}
