// The console's loop: read the URL, ask the collector, show the answer, and ask again while it is live.
import { ask, askInfo } from "./api.js";
import { chargeback } from "./chargeback.js";
import { connectControls, showContext, showState, suggestValues } from "./controls.js";
import { byId, h, patch } from "./dom.js";
import { fleet } from "./fleet.js";
import { SECOND } from "./format.js";
import { ledger } from "./ledger.js";
import { askForToken, needsToken, showProblem, showWarnings } from "./notices.js";
import { drawPlots } from "./plot.js";
import { currentState, resolveRange } from "./state.js";
import { traffic } from "./traffic.js";
import { why } from "./why.js";

const VIEWS = { traffic, why, ledger, chargeback, fleet };

const REFRESH = 3 * SECOND;

/** A page that is left open waits this many times as long as its answer took, to spare the collector. */
const REST_FACTOR = 5;

/** Data may still come for a range that ended this lately. */
const SETTLING = 120 * SECOND;

/** @type {?{view: import("./parts.js").View, answer: any, context: import("./parts.js").Context, address: string}} */
let shown = null;
let asking = new AbortController();
let timer = 0;

function paint() {
  const hadFocus = byId("view").contains(document.activeElement);

  patch(byId("view"), shown?.view.render(shown.answer, shown.context));
  drawPlots(byId("view"));
  showWarnings(shown?.answer);
  suggestValues(shown?.answer.rows ?? []);
  if (hadFocus && document.activeElement === document.body) byId("view").querySelector("tbody a, a")?.focus({ preventScroll: true });
}

const mayChange = ({ answer, context: { state, range, info } }) =>
  !state.fixed || range.until > info.now - SETTLING || answer.warnings.some(({ code }) => code === "not-joined-yet");

/** @returns {Promise<boolean>} whether to ask again */
async function load(signal) {
  const context = { state: currentState() };
  const view = Object.hasOwn(VIEWS, context.state.view) ? VIEWS[context.state.view] : traffic;

  showState(VIEWS, view, context.state);
  try {
    context.info = await askInfo(signal);
    context.range = resolveRange(context.state, context.info);
    showContext(context);
    shown = { view, context, address: location.search, answer: await ask(view.route, view.parameters(context), signal) };
    showProblem(null);
    paint();
    return mayChange(shown);
  } catch (error) {
    if (signal.aborted) return false;
    if (shown?.address !== location.search) shown = null;
    showProblem(error, context, shown !== null);
    if (!error.status) patch(byId("freshness"), h("span.dot.bad"), "offline");
    if (needsToken(error)) askForToken(navigate);
    paint();
    return !(error.status >= 400 && error.status < 500);
  }
}

async function refresh() {
  const started = performance.now();

  clearTimeout(timer);
  asking.abort();

  const { signal } = (asking = new AbortController());
  const again = await load(signal);

  if (signal.aborted) return;
  byId("view").setAttribute("aria-busy", "false");
  if (again) timer = setTimeout(() => document.hidden || refresh(), Math.max(REFRESH, REST_FACTOR * (performance.now() - started)));
}

function navigate() {
  byId("view").setAttribute("aria-busy", "true");
  refresh();
}

function download() {
  const { name, text } = shown.view.download(shown.answer);
  const address = URL.createObjectURL(new Blob([text], { type: "text/csv" }));

  h("a", { href: address, download: name }).click();
  URL.revokeObjectURL(address);
}

connectControls(paint);
addEventListener("popstate", navigate);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
byId("view").addEventListener("click", ({ target }) => target.id === "download" && download());
byId("problem").addEventListener("click", ({ target }) => target.id === "enter-token" && askForToken(navigate));
navigate();
