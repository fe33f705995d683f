import { get } from "../api.js";
import { commands, showChange, stateBadge } from "../detail.js";
import { drawing, fill, h } from "../dom.js";
import { card, empty, heading, icon, time } from "../parts.js";

const OPEN = ["proposed", "approved", "running", "awaiting_confirmation"];

/** @param {Change} change */
function entry(change) {
  const { txn, steps, approver, denial } = change;
  const people = [`by ${change.requester}`, approver && `approved by ${approver} (${change.method})`, denial && `denied by ${denial.by}`];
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
 * @returns {View}
 */
export function changes(root) {
  const body = h("div", { class: "stack" });
  const draw = drawing(body, (/** @type {{ transactions: Change[], problem?: string }} */ { transactions, problem }) => {
    const list = (/** @type {boolean} */ isOpen, /** @type {string} */ none) => {
      const some = transactions.filter((change) => OPEN.includes(change.state) === isOpen);
      return some.length ? h("ul", { class: "changes" }, some.map(entry)) : h("p", { class: "muted" }, none);
    };
    const about = "When an agent plans a change of this host, or one of its calls is held for you, it is listed here with the command that approves it.";
    return [
      problem && h("p", { class: "notice" }, `Only held calls are listed: ${problem}`),
      transactions.length
        ? [card("Pending", list(true, "Nothing is waiting.")), card("Past", list(false, "Nothing has ended yet."))]
        : empty("No changes yet", h("p", {}, about)),
    ];
  });
  fill(root, heading("Changes", "Plans and held calls. This page approves nothing: run the command in a terminal of your own."), body);
  return { refresh: async () => draw(await get("/api/changes")) };
}
