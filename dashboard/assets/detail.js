// The panel that shows one event or one transaction, and follows it while it is open.

import { get } from "./api.js";
import { preview } from "./diff.js";
import { drawing, fill, h } from "./dom.js";
import { files, points } from "./files.js";
import { address, badge, capitalised, command, eventBadge, facts, objections, problem, scoring, time, toolName } from "./parts.js";

const dialog = /** @type {HTMLDialogElement} */ (document.getElementById("detail"));
dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
addEventListener("hashchange", () => dialog.close());

/** @type {Record<string, Verdict>} */
const TONES = {
  waiting: "quarantine", "awaiting confirmation": "quarantine", approved: "allow", succeeded: "allow", unchanged: "allow",
  failed: "block", denied: "block", "rolled back": "warn", unknown: "warn", stale: "warn", released: "released",
};

/** Those of the open panel. @type {(() => Promise<void>)[]} */
let updates = [];

export async function refreshPanel() {
  if (dialog.open) await Promise.all(updates.map((update) => update()));
}

/** @param {Change} change */
export const stateBadge = ({ label }) => badge(TONES[label] ?? null, capitalised(label));

/** @param {Change} change */
function state(change) {
  const { label, message, undone_by } = change;
  if (undone_by) return [stateBadge(change), ` by ${undone_by}`];
  // The badge has said the first word.
  return [stateBadge(change), " ", message.startsWith(label) ? message.slice(label.length).replace(/^[,;:]? /, "") : message];
}

/** @param {Change} change */
export function commands({ approve_with, confirm_with, undo_with }) {
  return [approve_with, confirm_with, undo_with].map((line) => line && command(line));
}

/**
 * A part of the panel that is loaded now, and again whenever the logs change.
 * @template T
 * @param {() => Promise<T>} load
 * @param {(data: T) => Child} draw
 */
function following(load, draw) {
  const place = h("div", { class: "stack" }, h("p", { class: "muted" }, "Loading"));
  const show = drawing(place, (/** @type {{ data: T } | { failure: string }} */ it) => ("data" in it ? draw(it.data) : problem(it.failure)));
  const update = () => load().then((data) => show({ data }), (error) => show({ failure: error.message }));
  updates.push(update);
  void update();
  return place;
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
  dialog.onclose = () => opener && /** @type {HTMLElement | null} */ (document.querySelector(`main [data-key="${CSS.escape(opener)}"]`))?.focus({ preventScroll: true });
  dialog.showModal();
}

/**
 * @param {string} txn
 * @returns {Promise<Change>}
 */
const transaction = (txn) => get(`/api/changes/${encodeURIComponent(txn)}`);

/** @param {LogEvent} event */
function factsOf(event) {
  const { row } = event;
  const rule = (/** @type {string} */ id) => [h("a", { href: address("events", { rule: id }) }, id), " "];
  return facts([
    ["Time", time(event.time)],
    ["What", `${capitalised(event.kind)}, ${event.outcome}`],
    [event.log === "daemon" ? "User" : "Agent", event.agent && `${event.agent}${row.confined ? " (confined)" : ""}`],
    ["Session", event.session && h("a", { href: address("session", { id: event.session }) }, event.project || event.session)],
    ["Summary", event.summary && h("code", {}, event.summary)],
    ["Folder", row.cwd],
    ["Paths", row.paths?.length && row.paths.map((path) => h("div", {}, path))],
    ["Hosts", row.hosts?.join(", ")],
    ["Score", event.score],
    ["Rules", event.rules.length && event.rules.map(rule)],
    ["If enforced", row.would],
    ["Decided by", row.decided_by && `The ${row.decided_by}`],
    ["Did not read it", row.unheard?.map(({ tier, cause }) => h("div", {}, `The ${tier}: ${cause}`))],
    ["Detectors", row.scan_microseconds !== undefined && `${row.scan_microseconds} µs`],
    ["No restore point", row.no_restore_point],
    ["Row", `${event.seq} of the ${event.log === "daemon" ? "daemon's log" : "journal"}`],
  ]);
}

/** @param {LogEvent} event */
export function showEvent(event) {
  const { row, txn, log, seq, chain } = event;
  const point = row.restore_point;
  const verdict = h("span", {}, eventBadge(event));
  const updateVerdict = async () => {
    /** @type {Page} */
    const { events } = await get("/api/events", { log, before: `${seq + 1}.${seq + 1}`, limit: 1 });
    if (events[0]?.id === event.id) fill(verdict, eventBadge(events[0]));
  };
  updates = [updateVerdict];
  const scored = scoring(event);
  open(
    [verdict, h("span", {}, toolName(event) || capitalised(event.kind))],
    factsOf(event),
    (scored || event.reasons.length > 0) && [h("h3", {}, "Why"), objections(event), scored],
    chain && h("p", {}, h("a", { href: address("chains", { chain }) }, "See the attack chain")),
    txn && [h("h3", {}, "Evidence"), following(() => transaction(txn), (change) => [h("p", {}, state(change)), commands(change), preview(change)])],
    point && [h("h3", {}, "Files"), following(() => points([point]), ({ [point]: kept }) => (kept ? files(point, kept, true) : "Its restore point is no longer kept."))],
    h("details", {}, h("summary", {}, "The signed row"), h("pre", { class: "preview" }, JSON.stringify(row, null, 2))),
  );
}

/** @param {Change} listed */
export function showChange({ txn, is_hold }) {
  const draw = (/** @type {Change} */ change) => [
    change.warning && problem(change.warning),
    facts([
      ["State", state(change)],
      ["Left", change.left && h("ul", {}, change.left.map((sentence) => h("li", {}, sentence)))],
      ["Requested", [time(change.proposed_at), ` by ${change.requester}${change.requester_confined ? " (confined)" : ""}`]],
      ["Risk", !is_hold && capitalised(change.risk)],
      ["Approved by", change.approver && `${change.approver} (${change.method})`],
      ["Denied by", change.denial && `${change.denial.by} ${change.denial.reason}`],
      ["Ended", change.ended_at && time(change.ended_at)],
    ]),
    commands(change),
    h("h3", {}, "Preview"),
    preview(change),
    change.detail && [h("h3", {}, "Output"), h("pre", { class: "preview" }, change.detail)],
  ];
  updates = [];
  open(`${is_hold ? "Hold" : "Transaction"} ${txn}`, following(() => transaction(txn), draw));
}
