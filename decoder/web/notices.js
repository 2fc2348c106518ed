// What stands above an answer, or in its place: warnings, failures and the request for a token.
import { hasToken, setToken } from "./api.js";
import { byId, h, patch } from "./dom.js";
import { inLocalTime, MINUTE } from "./format.js";
import { action } from "./parts.js";
import { timesOf } from "./state.js";

/** @param {{warnings: {code: string, message: string, incomplete?: true}[]}} [answer] */
export function showWarnings({ warnings: all } = { warnings: [] }) {
  // The view may have said it already.
  const isSaid = ({ code, message }) =>
    (code === "no-traffic-data" && byId("view").querySelector(".no-traffic")) ||
    byId("view").querySelector(".verdict")?.textContent.includes(message);
  const warnings = all.map((it) => ({ ...it, message: inLocalTime(it.message) })).filter((it) => !isSaid(it)).sort((a, b) => !a.incomplete - !b.incomplete);
  const incomplete = warnings[0]?.incomplete;
  const more = warnings.length > 1 && ` (and ${warnings.length - 1} more)`;

  patch(byId("warnings"), warnings.length > 0 &&
    h("details.notice", { class: incomplete && "warn" },
      h("summary", {}, h("strong", {}, incomplete ? "Incomplete" : "Note"), h("span", {}, warnings[0].message, more)),
      h("ul", {}, warnings.map(({ code, message }) => h("li", {}, h("code", {}, code), message)))));
}

/** @param {import("./api.js").ApiError} error */
function headline(error) {
  if (error.status === 0) return "The collector does not answer";
  if (needsToken(error)) return "A reading token is needed";
  return error.status < 500 ? "The collector cannot answer this question" : "Something went wrong";
}

/**
 * @param {?import("./api.js").ApiError} error null: there is none any more
 * @param {{state: import("./state.js").State, range?: import("./state.js").Range}} [asked]
 * @param {boolean} [isStale] an earlier answer is still shown
 */
export function showProblem(error, { state, range } = {}, isStale = false) {
  const isOurs = error?.status >= 400 && error.status < 500 && ![401, 403].includes(error.status);
  const isLong = range && range.until - range.since > 6 * MINUTE;

  patch(byId("problem"), error &&
    h("div.notice.bad", {},
      h("strong", {}, headline(error)),
      h("p", {}, error.message),
      isStale && h("p", {}, "What is shown below is the last answer, and is not up to date."),
      needsToken(error) && h("div.actions", {}, h("button", { id: "enter-token", type: "button" }, "Enter a token")),
      isOurs && h("div.actions", {},
        error.status === 400 && range && state.where.length > 0 && action("Remove the last condition", { where: state.where.slice(0, -1) }),
        error.status !== 400 && isLong && action("Ask about its last 5 minutes", { fixed: timesOf({ ...range, since: range.until - 5 * MINUTE }) }),
        !range && action("Show the latest data", { fixed: null }),
        action("Start over", { view: "traffic", by: ["user"], where: [], fixed: null }))));
}

/** @param {import("./api.js").ApiError} error */
export const needsToken = (error) => error.status === 401 || (error.status === 403 && hasToken());

/** @param {() => void} retry */
export function askForToken(retry) {
  const dialog = byId("token-dialog");
  const form = dialog.querySelector("form");

  byId("token-reason").textContent = hasToken()
    ? "That token does not allow reading. Try another."
    : "It is kept until this tab is closed.";
  form.onsubmit = () => {
    setToken(form.elements.token.value);
    form.reset();
    retry();
  };
  if (!dialog.open) dialog.showModal();
}
