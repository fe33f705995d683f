import { get } from "../api.js";
import { showEvent } from "../detail.js";
import { drawing, fill, h } from "../dom.js";
import { graph } from "../graph.js";
import { address, badge, capitalised, card, command, counted, empty, eventBadge, heading, nothingYet, scoring, time, toolName } from "../parts.js";

/** @type {Record<string, string>} */
const KINDS = { suspect: "Suspect content", private: "Private data" };

/**
 * @param {Hop} hop
 * @param {number} at
 */
function step(hop, at) {
  const { event } = hop;
  return h(
    "li",
    {},
    h("span", { class: "step", "aria-hidden": "true" }, at + 1),
    h(
      "div",
      {},
      h("div", { class: "line" }, h("h3", {}, KINDS[hop.kind] ?? capitalised(hop.kind)), event && eventBadge(event), hop.score > 0 && h("span", { class: "score" }, `Score ${hop.score}`)),
      h("p", { class: "muted" }, time(hop.time), ` · ${hop.agent} · `, h("code", {}, toolName(hop))),
      hop.subject && h("p", {}, h("code", { class: "subject" }, hop.subject)),
      event && [scoring(event), h("button", { class: "plain", type: "button", "data-key": event.id, onclick: () => showEvent(event) }, "Details")],
    ),
  );
}

/**
 * @param {HTMLElement} root
 * @param {Record<string, string>} params
 * @returns {View}
 */
export function chains(root, params) {
  const [map, body] = [h("div"), h("div")];
  /** @type {{ links: Link[], all: Chain[] }} */
  let data = { links: [], all: [] };
  const selected = () => data.all.find((listed) => !params.chain || listed.id === params.chain);
  const show = () => {
    drawMap({ links: data.links, chain: selected() });
    drawBody({ all: data.all, chain: selected(), hasTraffic: data.links.length > 0 });
  };
  const choose = (/** @type {Chain} */ chain) => {
    params.chain = chain.id;
    history.replaceState(null, "", address("chains", params));
    show();
  };
  const entry = (/** @type {Chain} */ chain) =>
    h(
      "li",
      {},
      h(
        "button",
        { class: "choice", type: "button", "data-key": chain.id, "aria-pressed": String(chain === selected()), onclick: () => choose(chain) },
        h("span", { class: "line" }, badge(chain.verdict), h("span", { class: "score" }, `Score ${chain.score}`)),
        h("strong", {}, toolName(chain.hops.find((hop) => hop.kind === "suspect") ?? chain.hops[0])),
        h("small", {}, time(chain.hops[0].time), ` · ${counted(chain.hops.length, "hop")}`),
      ),
    );
  const drawMap = drawing(map, (/** @type {{ links: Link[], chain?: Chain }} */ { links, chain }) => (links.length || chain ? card("Traffic", graph(links, chain)) : nothingYet()));
  const drawBody = drawing(body, (/** @type {{ all: Chain[], chain?: Chain, hasTraffic: boolean }} */ { all, chain, hasTraffic }) => {
    if (!chain && params.chain) return empty("That chain is no longer in the journal", h("a", { href: address("chains") }, "See the latest ones"));
    if (!chain) {
      const about = "One appears when suspect content is followed by a read of credentials, or by a way off this machine.";
      return hasTraffic && empty("No attack chain", h("p", {}, about));
    }
    const after = chain.is_cleared
      ? h("p", { class: "muted" }, "A person has cleared this chain, so it no longer weighs on calls.")
      : [h("p", { class: "muted" }, "If it is a false alarm, end it in a terminal:"), command("sysknife chain --clear")];
    return h("div", { class: "split" }, card("Chains", h("ul", { class: "choices" }, all.map(entry))), card("Hops", h("ol", { class: "hops" }, chain.hops.map(step)), after));
  });
  fill(root, heading("Attack chains", "Calls that look like steps of one attack, across agents and servers."), map, body);
  return {
    async refresh() {
      const [{ links }, { chains: all }] = await Promise.all([get("/api/overview"), get("/api/chains", { id: params.chain })]);
      data = { links, all };
      show();
    },
  };
}
