import { get } from "../api.js";
import { showEvent } from "../detail.js";
import { drawing, fill, h } from "../dom.js";
import { Feed, remembered } from "../feed.js";
import { files, points } from "../files.js";
import { address, card, empty, eventBadge, facts, heading, objections, time, toolName } from "../parts.js";
import { counts } from "./sessions.js";

const PAGE = 400;
/** @type {Record<string, string>} */
const ROLES = { prompt: "Prompt", call: "Calls", result: "Result of", description: "Description of", read: "Reads" };
/** How near the end the page must be to follow new turns. */
const NEAR_END_PX = 160;
/** The calls of so many of the latest restore points may still be running. */
const UNSETTLED_POINTS = 8;

/** @param {LogEvent} event */
function turn(event) {
  return h(
    "div",
    { class: `turn ${event.kind}` },
    h("span", { class: "aside" }, time(event.time), eventBadge(event)),
    h(
      "button",
      { class: "bubble", type: "button", "data-key": event.id, onclick: () => showEvent(event) },
      event.kind in ROLES && h("span", { class: "role" }, ROLES[event.kind], " ", event.kind !== "prompt" && h("strong", {}, toolName(event))),
      event.summary && h(event.kind === "call" ? "code" : "span", {}, event.summary),
      event.rules.slice(0, 3).map((rule) => h("code", { class: "rule" }, rule)),
      objections(event),
    ),
  );
}

/**
 * A result in which nothing was found says nothing that its call has not.
 * @param {LogEvent} event
 */
const isTelling = ({ kind, verdict }) => kind !== "result" || (verdict !== null && verdict !== "allow");

/** @param {Session} session */
function about(session) {
  return facts([
    ["Agent", session.agent],
    ["Project", session.project && h("code", {}, session.project)],
    ["Time", [time(session.started), " to ", time(session.last_active)]],
    ["Confined", session.is_confined ? "Yes, by sysknife run" : "No"],
    ["Calls", counts(session)],
    // Without confinement, only what a call spells out is known.
    [session.is_confined ? "Hosts" : "Hosts named", session.hosts.join(", ") || "None"],
    ["Id", h("code", {}, session.id)],
  ]);
}

/**
 * @param {HTMLElement} root
 * @param {Record<string, string>} params
 * @param {() => void} refresh
 * @returns {View}
 */
export function session(root, { id }, refresh) {
  const head = h("div");
  const body = h("div", { class: "stack" });
  const turnOf = remembered(turn);
  const feed = new Feed({ session: id }, PAGE, { arrival: refresh, outdated: refresh });
  /**
   * By restore point. Each is drawn again only if it changes, so that an open diff stays open.
   * @type {Map<string, { place: Element, draw(point: Point | undefined): void }>}
   */
  const edits = new Map();

  const loadEdits = async () => {
    const ids = feed.events.flatMap(({ row }) => row.restore_point ?? []);
    const wanted = ids.filter((point, at) => at < UNSETTLED_POINTS || !edits.has(point));
    for (let start = 0; start < wanted.length; start += PAGE) {
      const some = wanted.slice(start, start + PAGE);
      const found = await points(some);
      for (const point of some) {
        if (!edits.has(point)) {
          const place = h("div");
          edits.set(point, { place, draw: drawing(place, (/** @type {Point | undefined} */ kept) => !!kept?.total && files(point, kept)) });
        }
        edits.get(point)?.draw(found[point]);
      }
    }
  };
  const earlier = h("button", { type: "button", onclick: () => feed.more().finally(refresh) }, "Show earlier turns");
  const drawTurns = drawing(body, () => {
    const proposed = new Set(feed.events.filter(({ log }) => log === "daemon").map(({ txn }) => txn));
    // The hook's note of a plan only stands in for the daemon's rows.
    const turns = feed.events.filter((event) => isTelling(event) && !(event.outcome === "planned" && proposed.has(event.txn))).toReversed();
    const item = (/** @type {LogEvent} */ event) => h("li", {}, turnOf(event), edits.get(event.row.restore_point ?? "")?.place);
    return [feed.next && h("p", { class: "foot" }, earlier), turns.length > 0 && h("ol", { class: "card turns" }, turns.map(item))];
  });
  const drawHead = drawing(head, (/** @type {Session[]} */ [found]) => (found ? card("About", about(found)) : empty("There is no such session")));
  const all = h("a", { class: "button", href: address("events", { session: id }) }, "All its events");
  fill(root, heading("Session", "What one agent did, in order. The journal keeps the size of a prompt, and not its text.", all), head, body);
  return {
    async refresh() {
      if (!id) return drawHead([]);
      const [{ sessions }] = await Promise.all([get("/api/sessions", { id }), feed.refresh()]);
      const follows = scrollY > 0 && feed.waitingCount > 0 && document.documentElement.scrollHeight - scrollY - innerHeight < NEAR_END_PX;
      feed.admit();
      drawHead(sessions);
      await loadEdits();
      drawTurns([feed.next, ...feed.events.map((event) => `${event.id} ${event.verdict}`)]);
      if (follows && root.isConnected) scrollTo(0, document.documentElement.scrollHeight);
    },
    stop: () => feed.stop(),
  };
}
