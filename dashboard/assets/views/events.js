import { get, query, token } from "../api.js";
import { showEvent } from "../detail.js";
import { drawing, fill, h } from "../dom.js";
import { Feed, remembered } from "../feed.js";
import { choice, period, search, verdicts } from "../filters.js";
import { address, capitalised, counted, empty, eventBadge, heading, nothingYet, number, objections, time, toolName } from "../parts.js";

const PAGE = 100;
const KINDS = ["prompt", "call", "result", "description", "decision", "change", "read", "system"];
/**
 * These come from a link in another view, and are shown as chips that can be taken off.
 * @type {Record<string, (value: string) => string>}
 */
const NARROWINGS = {
  rule: (rule) => `Rule ${rule}`,
  server: (server) => `Server ${server}`,
  session: (id) => `Session ${id}`,
  log: (log) => (log === "daemon" ? "The daemon's log" : "Your journal"),
  own_tools: () => "The agent's own tools",
  flagged: () => "Flagged",
  since: (start) => `Since ${start}`,
  until: (end) => `Until ${end}`,
};

/** @param {LogEvent} event */
function line(event) {
  return h(
    "li",
    {},
    h(
      "button",
      { class: "event", type: "button", "data-key": event.id, onclick: () => showEvent(event) },
      time(event.time),
      eventBadge(event),
      h("span", { class: "who" }, event.agent),
      h("span", { class: "tool" }, event.verdict && h("small", {}, event.kind, " "), event.kind !== "prompt" && toolName(event)),
      h("span", { class: "what" }, event.rules.slice(0, 3).map((rule) => [h("code", {}, rule), " "]), event.summary),
      objections(event),
    ),
  );
}

/**
 * @param {HTMLElement} root
 * @param {Record<string, string>} params
 * @param {() => void} refresh
 * @returns {View}
 */
export function events(root, params, refresh) {
  const list = h("div");
  const choices = h("div", { class: "contents" });
  const chips = h("div", { class: "chips" });
  const foot = h("p", { class: "muted foot" });
  const news = h("div", { class: "news", role: "status" });
  const download = h("a", { class: "button", download: true }, "Export CSV");
  const lineOf = remembered(line);
  /** @type {Feed} */
  let feed;
  /** @type {Pick<Overview, "agents" | "all_tools" | "projects">} */
  let known = { agents: [], all_tools: [], projects: [] };
  let isPaused = false;

  const more = h("button", { type: "button", "data-key": "more", onclick: () => feed.more().then(draw, refresh) }, "Show older events");
  const drawList = drawing(list, (/** @type {{ rows: string[], isFiltered: boolean }} */ { isFiltered }) => {
    if (feed.events.length > 0) return h("ol", { class: "card events" }, feed.events.map(lineOf));
    return isFiltered ? empty("No event matches", h("p", {}, h("a", { href: address("events") }, "Clear the filters"))) : nothingYet();
  });
  const showNew = () => {
    feed.admit();
    scrollTo(0, 0);
    draw();
  };
  const drawNews = drawing(news, (/** @type {number} */ count) => count > 0 && h("button", { type: "button", onclick: showNew }, `Show ${counted(count, "new event")}`));
  const draw = () => {
    if (feed.cursor === null) return;
    const isBeingRead = scrollY > 0 || list.querySelector(".event:is(:hover, :focus-visible)") || document.querySelector("dialog[open]");
    if (!isPaused && !isBeingRead) feed.admit();
    drawList({ rows: feed.events.map(({ id, verdict, session }) => `${id} ${verdict} ${session}`), isFiltered: Object.values(params).some(Boolean) });
    drawNews(feed.waitingCount);
    const { length } = feed.events;
    fill(foot, feed.next && feed.total ? `${number(length)} of ${counted(feed.total, "event")}` : counted(length, "event"), " ", feed.next && more);
    download.href = `/api/export.csv?${query({ ...params, before: feed.cursor, token })}`;
  };
  const setter = (/** @type {string} */ name) => (/** @type {string} */ value) => {
    params[name] = value;
    history.replaceState(null, "", address("events", params));
    start();
    refresh();
  };
  const drawChoices = drawing(choices, () => [
    period(params.seconds, setter("seconds")),
    choice("Project", known.projects, params.project, setter("project")),
    choice("Agent", known.agents, params.agent, setter("agent")),
    choice("Tool", known.all_tools.toSorted(), params.tool, setter("tool")),
    choice("Kind", KINDS, params.kind, setter("kind"), (kinds) => capitalised(kinds.replaceAll(",", ", "))),
    verdicts(params.verdict, setter("verdict")),
  ]);
  const chip = (/** @type {string} */ name) =>
    h("button", { type: "button", onclick: () => setter(name)("") }, NARROWINGS[name](params[name]), h("span", { "aria-hidden": "true" }, " ×"), h("span", { class: "unseen" }, ", remove"));
  const start = () => {
    feed?.stop();
    feed = new Feed({ ...params }, PAGE, { arrival: draw, outdated: refresh });
    drawChoices({ params, known });
    fill(chips, Object.keys(NARROWINGS).filter((name) => params[name]).map(chip));
  };
  const pause = h("button", { type: "button" }, "Pause");
  pause.onclick = () => {
    isPaused = !isPaused;
    pause.textContent = isPaused ? "Resume" : "Pause";
    draw();
  };
  const filters = h("div", { class: "filters", role: "search" }, search("A command, a path, a rule", params.q, setter("q")), choices);
  fill(root, heading("Events", "Every row of the logs, newest first.", pause, download), filters, chips, list, foot, news);
  start();
  return {
    async refresh() {
      const [{ agents, all_tools, projects }] = await Promise.all([get("/api/overview", { seconds: 0 }), feed.refresh()]);
      known = { agents: agents.toSorted(), all_tools, projects };
      drawChoices({ params, known });
      draw();
    },
    stop: () => feed.stop(),
  };
}
