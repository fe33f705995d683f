import { get } from "../api.js";
import { commands, showChange, stateBadge } from "../detail.js";
import { drawing, fill, h } from "../dom.js";
import { search } from "../filters.js";
import { address, card, empty, heading, icon, time } from "../parts.js";

const PAGE = 200;
const OPEN = ["proposed", "approved", "running", "awaiting_confirmation"];

/** @param {Change} change */
function entry(change) {
  const { txn, steps, approver, denial } = change;
  const people = [`by ${change.requester}`, approver && `approved by ${approver} (${change.method})`, denial && `denied by ${denial.by}`, change.undone_by && `undone by ${change.undone_by}`];
  const more = steps.length > 1 && ` and ${steps.length - 1} more`;
  return h(
    "li",
    { class: "change" },
    h(
      "div",
      {},
      h("div", { class: "line" }, stateBadge(change), h("button", { class: "plain title", type: "button", "data-key": txn, onclick: () => showChange(change) }, steps[0] ?? txn, more)),
      h("p", {}, change.reason),
      change.warning && h("p", { class: "caution" }, icon("warn"), " Proposed during a suspected attack chain"),
      h("p", { class: "muted" }, time(change.proposed_at), " · ", [change.is_hold ? "hold" : `${change.risk} risk`, ...people].filter(Boolean).join(" · ")),
    ),
    h("div", {}, commands(change)),
  );
}

/**
 * @param {HTMLElement} root
 * @param {Record<string, string>} params
 * @param {() => void} refresh
 * @returns {View}
 */
export function changes(root, params, refresh) {
  const body = h("div", { class: "stack" });
  let limit = PAGE;
  const showMore = () => {
    limit += PAGE;
    refresh();
  };
  const find = (/** @type {string} */ words) => {
    params.q = words;
    limit = PAGE;
    history.replaceState(null, "", address("changes", params));
    refresh();
  };
  const draw = drawing(body, (/** @type {{ transactions: Change[], has_more: boolean, problem?: string, q?: string }} */ { transactions, has_more, problem, q }) => {
    const list = (/** @type {boolean} */ isOpen, /** @type {string} */ none) => {
      const some = transactions.filter((change) => OPEN.includes(change.state) === isOpen);
      return some.length ? h("ul", { class: "changes" }, some.map(entry)) : h("p", { class: "muted" }, q ? "None matches." : none);
    };
    const about = "When an agent plans a change of this host, or one of its calls is held for you, it is listed here with the command that approves it.";
    return [
      problem && h("p", { class: "notice" }, `Only held calls are listed: ${problem}`),
      transactions.length || q
        ? [card("Pending", list(true, "Nothing is waiting.")), card("Past", list(false, "Nothing has ended yet."))]
        : empty("No changes yet", h("p", {}, about)),
      has_more && h("p", { class: "foot" }, h("button", { type: "button", "data-key": "more", onclick: showMore }, "Show older changes")),
    ];
  });
  const filters = h("div", { class: "filters", role: "search" }, search("An action, a path, a person", params.q, find));
  fill(root, heading("Changes", "Plans and held calls. This page approves nothing: run the command in a terminal of your own."), filters, body);
  return {
    async refresh() {
      const { q } = params;
      draw({ ...(await get("/api/changes", { q, limit })), q });
    },
  };
}
