import { get } from "../api.js";
import { drawing, fill, h } from "../dom.js";
import { choice, period } from "../filters.js";
import { address, badge, counted, countLink, empty, heading, nothingYet, number, time } from "../parts.js";

const PAGE = 100;

/** @param {Session} session */
export function counts({ id, calls, stopped }) {
  return [
    countLink(counted(calls, "call"), { session: id, kind: "call" }),
    stopped > 0 && [" · ", countLink(`${number(stopped)} stopped`, { session: id, verdict: "stopped" })],
  ];
}

/** @param {Session} session */
function entry(session) {
  const { id, agent, project, started, is_confined } = session;
  return h(
    "li",
    { class: "session" },
    time(started),
    h("a", { class: "title", href: address("session", { id }), "data-key": id }, h("strong", {}, agent || "An agent"), project && [" in ", h("code", {}, project)]),
    h("span", { class: "line" }, is_confined && badge("allow", "Confined"), h("span", {}, counts(session))),
  );
}

/**
 * @param {HTMLElement} root
 * @param {Record<string, string>} params
 * @param {() => void} refresh
 * @returns {View}
 */
export function sessions(root, params, refresh) {
  const filters = h("div", { class: "filters", role: "search" });
  const body = h("div", { class: "stack" });
  let limit = PAGE;
  const setter = (/** @type {string} */ name) => (/** @type {string} */ value) => {
    params[name] = value;
    history.replaceState(null, "", address("sessions", params));
    refresh();
  };
  const showMore = () => {
    limit += PAGE;
    refresh();
  };
  const drawFilters = drawing(filters, (/** @type {Pick<Sessions, "projects" | "agents">} */ { projects, agents }) => [
    choice("Project", projects, params.project, setter("project")),
    choice("Agent", agents, params.agent, setter("agent")),
    period(params.seconds, setter("seconds")),
  ]);
  const draw = drawing(body, (/** @type {Sessions} */ { sessions, total, agents }) => {
    if (total === 0) return agents.length > 0 ? empty("No session matches") : nothingYet();
    const more = total > sessions.length && h("button", { type: "button", "data-key": "more", onclick: showMore }, "Show older sessions");
    return [h("ol", { class: "card sessions" }, sessions.map(entry)), h("p", { class: "muted foot" }, counted(total, "session"), " ", more)];
  });
  fill(root, heading("Sessions", "Each conversation of each agent, by the time it started."), filters, body);
  return {
    async refresh() {
      /** @type {Sessions} */
      const found = await get("/api/sessions", { ...params, limit });
      drawFilters({ projects: found.projects, agents: found.agents });
      draw(found);
    },
  };
}
