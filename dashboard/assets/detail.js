// The dialog that shows one event or one transaction.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { address, badge, capitalised, command, eventBadge, facts, problem, reasons, time, toolName } from "./parts.js";

const dialog = /** @type {HTMLDialogElement} */ (document.getElementById("detail"));
dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
addEventListener("hashchange", () => dialog.close());

/** @type {Record<string, Verdict>} */
const TONES = {
  proposed: "quarantine", awaiting_confirmation: "quarantine", approved: "allow", succeeded: "allow", unchanged: "allow",
  failed: "block", denied: "block", rolled_back: "warn", unknown: "warn", stale: "warn",
};

/** @param {Change} change */
export function stateBadge({ state, is_hold }) {
  const label = state === "proposed" ? "Waiting" : is_hold && state === "succeeded" ? "Released" : capitalised(state);
  return badge(TONES[state] ?? null, label);
}

/** @param {Change} change */
export function commands({ approve_with, confirm_with, undo_with }) {
  return [approve_with, confirm_with, undo_with].map((line) => line && command(line));
}

/**
 * @param {Child} title
 * @param {Child[]} body
 */
function open(title, ...body) {
  const opener = document.activeElement?.getAttribute("data-key");
  const close = h("button", { type: "button", onclick: () => dialog.close() }, "Close");
  fill(dialog, h("div", { class: "sheet" }, h("div", { class: "sheet-top" }, h("h2", { id: "detail-title" }, title), close), body));
  // What opened it may have been drawn again meanwhile.
  dialog.onclose = () => /** @type {HTMLElement | null} */ (document.querySelector(`main [data-key="${CSS.escape(opener ?? "")}"]`))?.focus();
  dialog.showModal();
}

/** @param {string} text */
function preview(text) {
  const tone = (/** @type {string} */ line) => ({ "+": "added", "-": "removed" })[/^ {3}│ ([+-])(?![+-]{2} | `| \w+\.[\w-]+:)/.exec(line)?.[1] ?? ""] ?? (/^ +! /.test(line) ? "caution" : undefined);
  return h("pre", { class: "preview" }, text.split("\n").map((line) => h("span", { class: tone(line) }, line, "\n")));
}

/**
 * @param {string} txn
 * @param {(change: Change) => Child} draw
 */
function loaded(txn, draw) {
  const place = h("div", { class: "stack" }, h("p", { class: "muted" }, "Loading"));
  get(`/api/changes/${encodeURIComponent(txn)}`).then((change) => fill(place, draw(change)), (error) => fill(place, problem(error)));
  return place;
}

/** @param {LogEvent} event */
export function showEvent(event) {
  const { row, txn } = event;
  const why = reasons(event);
  const rule = (/** @type {string} */ id) => [h("a", { href: address("events", { rule: id }) }, id), " "];
  open(
    [eventBadge(event), h("span", {}, toolName(event) || capitalised(event.kind))],
    facts([
      ["Time", time(event.time)],
      ["What", `${capitalised(event.kind)}, ${event.outcome}`],
      [event.log === "daemon" ? "User" : "Agent", event.agent],
      ["Summary", event.summary && h("code", {}, event.summary)],
      ["Folder", row.cwd],
      ["Paths", row.paths?.length && row.paths.map((path) => h("div", {}, path))],
      ["Score", event.score],
      ["Rules", event.rules.length && event.rules.map(rule)],
      ["If enforced", row.would],
      ["Decided by", row.decided_by && `The ${row.decided_by}`],
      ["Did not read it", row.unheard?.map(({ tier, cause }) => h("div", {}, `The ${tier}: ${cause}`))],
      ["Detectors", row.scan_microseconds !== undefined && `${row.scan_microseconds} µs`],
      ["Row", `${event.seq} of the ${event.log === "daemon" ? "daemon's log" : "journal"}`],
    ]),
    why && [h("h3", {}, "Why"), why],
    row.chain && h("p", {}, h("a", { href: address("chains") }, "See the attack chain")),
    txn && [h("h3", {}, "Evidence"), loaded(txn, (change) => [h("p", {}, stateBadge(change), " ", change.message), commands(change), preview(change.preview ?? "")])],
    h("details", {}, h("summary", {}, "The signed row"), h("pre", { class: "preview" }, JSON.stringify(row, null, 2))),
  );
}

/** @param {Change} listed */
export function showChange(listed) {
  open(
    `${listed.is_hold ? "Hold" : "Transaction"} ${listed.txn}`,
    loaded(listed.txn, (change) => [
      change.warning && problem(change.warning),
      facts([
        ["State", [stateBadge(change), " ", change.message]],
        ["Left", change.left && h("ul", {}, change.left.map((sentence) => h("li", {}, sentence)))],
        ["Undone by", change.undone_by],
        ["Requested", [time(change.proposed_at), ` by ${change.requester}${change.requester_confined ? " (confined)" : ""}`]],
        ["Risk", !change.is_hold && capitalised(change.risk)],
        ["Approved by", change.approver && `${change.approver} (${change.method})`],
        ["Denied by", change.denial && `${change.denial.by} ${change.denial.reason}`],
        ["Ended", change.ended_at && time(change.ended_at)],
      ]),
      commands(change),
      h("h3", {}, "Preview"),
      preview(change.preview ?? ""),
      change.detail && [h("h3", {}, "Output"), h("pre", { class: "preview" }, change.detail)],
    ]),
  );
}
