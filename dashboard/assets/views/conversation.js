import { get } from "../api.js";
import { showEvent } from "../detail.js";
import { drawing, fill, h } from "../dom.js";
import { Feed, remembered } from "../feed.js";
import { address, eventBadge, heading, nothingYet, problem, select, time, toolName } from "../parts.js";

/** @type {Record<string, string>} */
const ROLES = { prompt: "Prompt", call: "Calls", result: "Result of", description: "Description of" };
/** How near the end the page must be to follow new turns. */
const NEAR_END_PX = 160;

/** @param {LogEvent} event */
function turn(event) {
  return h(
    "li",
    { class: `turn ${event.kind}` },
    h("span", { class: "aside" }, time(event.time), eventBadge(event)),
    h(
      "button",
      { class: "bubble", type: "button", "data-key": event.id, onclick: () => showEvent(event) },
      h("span", { class: "role" }, ROLES[event.kind] ?? event.kind, " ", event.kind !== "prompt" && h("strong", {}, toolName(event))),
      event.summary && h(event.kind === "call" ? "code" : "span", {}, event.summary),
      event.rules.slice(0, 3).map((rule) => h("code", { class: "rule" }, rule)),
    ),
  );
}

/**
 * @param {HTMLElement} root
 * @param {Record<string, string>} params
 * @returns {View}
 */
export function conversation(root, params) {
  const [choice, body, turnOf] = [h("div"), h("div", { class: "stack" }), remembered(turn)];
  /** @type {Feed | undefined} */
  let feed;
  let isStopped = false;
  const fail = (/** @type {unknown} */ error) => fill(body, problem(error));
  const draw = () => {
    const follows = scrollY > 0 && document.documentElement.scrollHeight - scrollY - innerHeight < NEAR_END_PX;
    /** @type {string | undefined} */
    let session;
    const turns = (feed?.events ?? []).toReversed().map((event) => {
      const isNew = event.row.session !== undefined && event.row.session !== session;
      session = event.row.session ?? session;
      return [isNew && h("li", { class: "divider" }, `Conversation ${session?.slice(0, 13)}`), turnOf(event)];
    });
    const earlier = h("button", { type: "button", "data-key": "more", onclick: () => feed?.more().catch(fail) }, "Show earlier turns");
    fill(body, feed?.next && h("p", { class: "foot" }, earlier), h("ol", { class: "card turns" }, turns));
    if (follows) scrollTo(0, document.documentElement.scrollHeight);
  };
  const choose = (/** @type {string} */ agent) => {
    params.agent = agent;
    history.replaceState(null, "", address("conversation", params));
    feed?.stop();
    feed = new Feed({ agent, log: "journal" }, { change: draw, error: fail });
  };
  const drawChoice = drawing(choice, (/** @type {string[]} */ agents) => agents.length > 0 && select("Agent", agents.map((agent) => [agent, agent]), params.agent, choose));
  fill(root, heading("Conversation", "One agent's turns, in order. The journal keeps the size of a prompt or a result, and not its text.", choice), body);
  return {
    async refresh() {
      /** @type {Overview} */
      const { agents } = await get("/api/overview", { seconds: 0 });
      if (isStopped) return;
      if (agents.length === 0) fill(body, nothingYet());
      else if (!feed) choose(agents.includes(params.agent) ? params.agent : agents[0]);
      drawChoice(agents.toSorted());
    },
    stop() {
      isStopped = true;
      feed?.stop();
    },
  };
}
