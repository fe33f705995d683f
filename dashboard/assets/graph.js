// The user, the agents, the firewall and the tool servers. The boxes are laid out by CSS, and the paths drawn between them.

import { fill, h, svg } from "./dom.js";
import { counted, countLink, icon } from "./parts.js";

const MAX_BOXES = 7;
const OWN_TOOLS = "Own tools";
/** The events that the boxes count. */
const CALLS = { log: "journal", kind: "call" };
const FLAGGED = { log: "journal", kind: "call,result,description", flagged: true };

/** @typedef {{ name: string, count: number, flagged: number, hops: number[], isStopped: boolean }} Box */
/** @typedef {{ from: Element, to: Element, kind: string }} Path */

/**
 * Those of the chain come first, and are never left out.
 * @param {Link[]} links
 * @param {Hop[]} hops
 * @param {"agent" | "server"} key
 * @returns {Box[]}
 */
function boxes(links, hops, key) {
  const names = new Set([...hops, ...links].map((edge) => edge[key]));
  const shown = [...names].slice(0, Math.max(MAX_BOXES, new Set(hops.map((hop) => hop[key])).size));
  return shown.map((name) => {
    const own = links.filter((link) => link[key] === name);
    return {
      name,
      count: own.reduce((sum, link) => sum + link.count, 0),
      flagged: own.reduce((sum, link) => sum + link.flagged, 0),
      hops: hops.flatMap((it, at) => (it[key] === name ? [at + 1] : [])),
      isStopped: hops.every((hop) => hop[key] !== name || ["block", "quarantine"].includes(hop.event?.verdict ?? "")),
    };
  });
}

/**
 * @param {Box} box
 * @param {"agent" | "server"} key
 */
function node({ name, count, flagged, hops, isStopped }, key) {
  const own = name ? { [key]: name } : { own_tools: true };
  return h(
    "div",
    { class: `node ${hops.length ? "threat" : ""}` },
    h("strong", {}, name || OWN_TOOLS),
    h("small", {}, countLink(counted(count, "call"), { ...own, ...CALLS }), flagged > 0 && [", ", countLink(`${flagged} flagged`, { ...own, ...FLAGGED })]),
    key === "server" && hops.length > 0 && isStopped && h("small", { class: "stopped" }, icon("block"), " stopped"),
    key === "server" && hops.length > 0 && h("span", { class: "steps" }, hops.slice(0, 4).map((position) => h("span", { class: "step" }, h("span", { class: "unseen" }, "step "), position))),
  );
}

/**
 * @param {Element} frame
 * @param {Path} path
 */
function curve(frame, { from, to, kind }) {
  const [origin, one, other] = [frame, from, to].map((element) => element.getBoundingClientRect());
  const isAcross = getComputedStyle(from.parentElement ?? frame).display === "grid";
  const [x1, y1] = isAcross ? [one.right, one.top + one.height / 2] : [one.left + one.width / 2, one.bottom];
  const [x2, y2] = isAcross ? [other.left, other.top + other.height / 2] : [other.left + other.width / 2, other.top];
  const [mx, my] = [(x1 + x2) / 2, (y1 + y2) / 2];
  const points = isAcross ? [x1, y1, mx, y1, mx, y2, x2, y2] : [x1, y1, x1, my, x2, my, x2, y2];
  const [x, y, ...rest] = points.map((it, at) => Math.round(it - (at % 2 ? origin.top : origin.left)));
  return svg("path", { class: kind, d: `M${x} ${y}C${rest.join(" ")}` });
}

/**
 * @param {Link[]} links
 * @param {Chain | undefined} chain
 */
export function graph(links, chain) {
  const hops = chain?.hops ?? [];
  const [agents, servers] = [boxes(links, hops, "agent"), boxes(links, hops, "server")];
  const user = h("div", { class: "node" }, h("strong", {}, "You"), h("small", {}, "prompts and approvals"));
  const flagged = links.reduce((sum, link) => sum + link.flagged, 0);
  const firewall = h("div", { class: "node firewall" }, h("strong", {}, icon("inspected"), "sysknife"), h("small", {}, countLink(`${flagged} flagged`, FLAGGED)));
  const [agentNodes, serverNodes] = [agents.map((box) => node(box, "agent")), servers.map((box) => node(box, "server"))];
  // Suspect content travels towards the agent, and the calls that follow away from it.
  const isSource = (/** @type {Box} */ box) => box.hops.every((position) => hops[position - 1].kind === "suspect");
  /** @type {Path[]} */
  const paths = [
    ...agentNodes.map((to) => ({ from: user, to, kind: "clean" })),
    ...agentNodes.map((from, at) => ({ from, to: firewall, kind: agents[at].hops.length ? "threat" : "clean" })),
    ...serverNodes.map((to, at) => ({ from: firewall, to, kind: !servers[at].hops.length ? "clean" : isSource(servers[at]) ? "threat inward" : "threat" })),
  ];
  const lines = svg("svg", { class: "paths", "aria-hidden": "true" });
  const column = (/** @type {string} */ title, /** @type {Child} */ nodes) => h("div", { class: "column", role: "group", "aria-label": title }, nodes);
  const frame = h("div", { class: "graph" }, lines, column("User", user), column("Agents", agentNodes), column("Firewall", firewall), column("Tool servers", serverNodes));
  const observer = new ResizeObserver(() => (frame.isConnected ? fill(lines, paths.map((path) => curve(frame, path))) : observer.disconnect()));
  observer.observe(frame);
  const sample = (/** @type {string} */ kind) => svg("svg", { class: "paths sample", "aria-hidden": "true" }, svg("path", { class: kind, d: "M1 6H31" }));
  return [frame, h("ul", { class: "legend" }, h("li", {}, sample("clean"), "Other traffic"), h("li", {}, sample("threat"), "The selected chain"))];
}
