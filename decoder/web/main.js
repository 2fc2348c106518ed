// The console's loop: read the URL, ask the collector, show the answer, and ask again while it is live.
import { ask, askInfo, forgetToken, isMasked } from "./api.js";
import { chargeback } from "./chargeback.js";
import { connectControls, showContext, showFreshness, showState } from "./controls.js";
import { byId, h, patch } from "./dom.js";
import { fleet } from "./fleet.js";
import { SECOND } from "./format.js";
import { ledger } from "./ledger.js";
import { askForToken, needsToken, showProblem, showWarnings } from "./notices.js";
import { clearCursors, drawPlots } from "./plot.js";
import { review } from "./review.js";
import { slow } from "./slow.js";
import { currentQuestion, currentState, go, resolveRange } from "./state.js";
import { traffic } from "./traffic.js";
import { landingOf, showViewer } from "./viewer.js";
import { why } from "./why.js";

const VIEWS = { traffic, why, ledger, chargeback, fleet, slow, review };

/** Sources are listed only to those who see all. @param {?import("./api.js").Info} info */
const viewsFor = (info) => Object.fromEntries(Object.entries(VIEWS).filter(([, view]) => view !== fleet || !isMasked(info)));

const REFRESH = 3 * SECOND;

/** A page that is left open waits this many times as long as its answer took, to spare the collector. */
const REST_FACTOR = 5;

/** Data may still come for a range that ended this lately. */
const SETTLING = 120 * SECOND;

/** An answer that takes longer is no longer called live. */
const LATE = 2 * SECOND;

/**
 * @typedef {object} Shown
 * @property {import("./parts.js").View} view
 * @property {any} answer
 * @property {import("./parts.js").Context} context
 * @property {string} question
 * @property {number} restsUntil by performance.now()
 */

/** @type {?Shown} */
let shown = null;
let asking = new AbortController();
let timer = 0;

const answersTheAddress = () => shown?.question === currentQuestion();

function paint() {
  const hadFocus = byId("view").contains(document.activeElement);

  if (answersTheAddress()) shown.context.state = currentState();
  patch(byId("view"), shown?.view.render(shown.answer, shown.context));
  drawPlots(byId("view"));
  showWarnings(shown?.answer);
  if (hadFocus && document.activeElement === document.body) byId("view").querySelector("tbody a, a")?.focus({ preventScroll: true });
}

/** @param {Shown} earlier @param {import("./parts.js").Context} context */
function mayHaveChanged({ view, answer, context: then }, context) {
  const isSettled = then.range.until <= then.info.now - SETTLING && answer.complete && answer.start !== null;

  return !context.state.fixed || !isSettled || String(view.parameters(then)) !== String(view.parameters(context));
}

/** @param {AbortSignal} signal @returns {Promise<boolean>} whether to ask again */
async function load(signal) {
  const context = { state: currentState() };
  const view = Object.hasOwn(VIEWS, context.state.view) ? VIEWS[context.state.view] : traffic;
  const started = performance.now();

  showState(viewsFor(shown?.context.info), view, context.state);
  try {
    context.info = await askInfo(context.state.fixed, signal);
    if (landingOf(context.info)) {
      go(landingOf(context.info), true);
      return false;
    }
    showState(viewsFor(context.info), view, context.state);
    showViewer(context.info);
    context.range = resolveRange(context.state, context.info);
    showContext(context);
    if (!answersTheAddress() || (started >= shown.restsUntil && mayHaveChanged(shown, context))) {
      const answer = await ask(view.route, view.parameters(context), signal);

      if (view.compare && context.state.compare) answer.previous = await ask(view.route, view.compare(answer, context), signal);
      shown = { view, answer, context, question: currentQuestion(), restsUntil: started + (1 + REST_FACTOR) * (performance.now() - started) };
      paint();
    }
    showProblem(null);
    showFreshness(context.info);
    return true;
  } catch (error) {
    if (signal.aborted) return false;
    if (!answersTheAddress()) shown = null;
    showProblem(error, context, shown !== null);
    showFreshness(error.status === 0 ? "offline" : "no answer");
    if (needsToken(error)) askForToken(navigate);
    paint();
    return !(error.status >= 400 && error.status < 500);
  }
}

/** @param {boolean} isLoading whether what is shown answers another question */
function showLoading(isLoading) {
  byId("view").setAttribute("aria-busy", String(isLoading));
  byId("loading").hidden = !isLoading;
  byId("download")?.toggleAttribute("disabled", isLoading);
}

async function refresh() {
  clearTimeout(timer);
  asking.abort();

  const { signal } = (asking = new AbortController());
  const late = setTimeout(() => byId("problem").hasChildNodes() || showFreshness("waiting"), LATE);
  const again = await load(signal);

  clearTimeout(late);
  if (signal.aborted) return;
  showLoading(false);
  if (again) timer = setTimeout(() => document.hidden || refresh(), REFRESH);
}

function navigate() {
  clearCursors();
  if (answersTheAddress()) paint();
  showLoading(!answersTheAddress());
  refresh();
}

function download() {
  const { name, text } = shown.view.download(shown.answer, shown.context);
  const address = URL.createObjectURL(new Blob([text], { type: "text/csv" }));

  h("a", { href: address, download: name }).click();
  URL.revokeObjectURL(address);
}

function signOut() {
  forgetToken();
  location.reload();
}

connectControls(paint);
addEventListener("popstate", navigate);
addEventListener("scroll", () => document.activeElement.matches("canvas:focus-visible") || clearCursors());
addEventListener("pointerdown", ({ target }) => clearCursors(target));
document.addEventListener("visibilitychange", () => document.hidden || refresh());
byId("view").addEventListener("click", ({ target }) => target.id === "download" && answersTheAddress() && download());
byId("view").addEventListener("click", ({ target }) => target.id === "print" && print());
addEventListener("beforeprint", () => byId("warnings").querySelector("details")?.setAttribute("open", ""));
byId("problem").addEventListener("click", ({ target }) => target.id === "enter-token" && askForToken(navigate));
byId("sign-out").addEventListener("click", signOut);
navigate();
