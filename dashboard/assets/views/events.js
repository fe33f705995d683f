import { get, query, token } from "../api.js";
import { showEvent } from "../detail.js";
import { drawing, fill, h } from "../dom.js";
import { Feed, remembered } from "../feed.js";
import { address, capitalised, counted, empty, eventBadge, heading, nothingYet, problem, select, time, toolName, VERDICTS } from "../parts.js";

const KINDS = ["prompt", "call", "result", "description", "decision", "change", "read", "system"];
/** These come from a link in another view, and are shown as chips that can be taken off. */
const NARROWINGS = ["rule", "tool", "server", "flagged", "seconds"];
const TYPING_MS = 200;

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
    ),
  );
}

/**
 * @param {HTMLElement} root
 * @param {Record<string, string>} params
 * @returns {View}
 */
export function events(root, params) {
  const [list, chips, agentChoice, foot] = [h("div"), h("div", { class: "chips" }), h("div"), h("p", { class: "muted foot" })];
  const download = h("a", { class: "button", download: true }, "Export CSV");
  const lineOf = remembered(line);
  /** @type {Feed} */
  let feed;
  let [isPaused, typing] = [false, 0];
  const fail = (/** @type {unknown} */ error) => fill(list, problem(error));

  const draw = () => {
    const isFiltered = Object.values(params).some(Boolean);
    const none = () => (isFiltered ? empty("No event matches", h("p", {}, h("a", { href: address("events") }, "Clear the filters"))) : nothingYet());
    fill(list, feed.events.length ? h("ol", { class: "card events" }, feed.events.map(lineOf)) : none());
    const more = h("button", { type: "button", "data-key": "more", onclick: () => feed.more().then(draw, fail) }, "Show older events");
    fill(foot, counted(feed.events.length, "event"), " ", feed.next && more);
  };
  const start = () => {
    const { seconds, ...rest } = params;
    const filter = { ...rest, since: Number(seconds) > 0 ? new Date(Date.now() - 1000 * Number(seconds)).toISOString() : null };
    let isFirst = true;
    feed?.stop();
    const change = () => {
      if (!isPaused || isFirst) draw();
      isFirst = false;
    };
    feed = new Feed(filter, { change, error: fail });
    download.href = `/api/export.csv?${query({ ...filter, token })}`;
    const chip = (/** @type {string} */ name) =>
      h("button", { type: "button", onclick: () => set(name, "") }, { flagged: "flagged", seconds: `last ${Number(seconds) / 60} minutes` }[name] ?? `${name}: ${params[name]}`, h("span", { "aria-hidden": "true" }, " ×"), h("span", { class: "unseen" }, ", remove"));
    fill(chips, NARROWINGS.filter((name) => params[name]).map(chip));
  };
  const set = (/** @type {string} */ name, /** @type {string} */ value) => {
    params[name] = value;
    history.replaceState(null, "", address("events", params));
    start();
  };
  const choice = (/** @type {string} */ name, /** @type {[string, string][]} */ options) =>
    select(capitalised(name), [["", "All"], ...options], params[name] ?? "", (value) => set(name, value));
  const search = h("input", { type: "search", value: params.q, placeholder: "A command, a path, a rule" });
  search.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => set("q", search.value), TYPING_MS);
  };
  const pause = h("button", { type: "button" }, "Pause");
  pause.onclick = () => {
    isPaused = !isPaused;
    pause.textContent = isPaused ? "Resume" : "Pause";
    draw();
  };
  const drawAgents = drawing(agentChoice, (/** @type {string[]} */ agents) => choice("agent", agents.map((agent) => [agent, agent])));
  fill(
    root,
    heading("Events", "Every row of the logs, newest first.", pause, download),
    h(
      "div",
      { class: "filters", role: "search" },
      h("label", { class: "field wide" }, h("span", {}, "Search"), search),
      choice("verdict", Object.entries(VERDICTS)),
      choice("kind", KINDS.map((kind) => [kind, capitalised(kind)])),
      agentChoice,
    ),
    chips,
    list,
    foot,
  );
  start();
  return {
    refresh: async () => drawAgents([...new Set([...(await get("/api/overview", { seconds: 0 })).agents, params.agent].filter(Boolean))].sort()),
    stop: () => {
      clearTimeout(typing);
      feed.stop();
    },
  };
}
