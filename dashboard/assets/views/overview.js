import { get } from "../api.js";
import { chart } from "../chart.js";
import { drawing, fill, h } from "../dom.js";
import { period } from "../filters.js";
import { address, badge, card, counted, facts, heading, icon, nothingYet, number, time, toolName, VERDICTS } from "../parts.js";

/** @type {Record<Health["status"], [Verdict | null, string]>} */
const HEALTH = { checking: [null, "Checking"], intact: ["allow", "Verifies"], broken: ["block", "Broken"], absent: [null, "Not available"] };
/** A chain is announced for as long as it usually weighs on calls. */
const CHAIN_IS_NEWS_MS = 600_000;

/**
 * @param {Overview["counts"]} counts
 * @param {string} seconds
 */
function tiles(counts, seconds) {
  const tile = (/** @type {Verdict | "inspected"} */ name, /** @type {string} */ label) => {
    const href = address("events", { verdict: name === "inspected" ? Object.keys(VERDICTS).join() : name, seconds });
    return h("a", { class: `tile ${name}`, href, "data-key": name }, h("span", {}, icon(name), label), h("strong", {}, number(counts[name])));
  };
  const verdicts = /** @type {Verdict[]} */ (Object.keys(VERDICTS)).filter((verdict) => counts[verdict] > 0 || !["warn", "released"].includes(verdict));
  return h("div", { class: "tiles" }, tile("inspected", "Inspected"), verdicts.map((verdict) => tile(verdict, VERDICTS[verdict])));
}

/**
 * @param {Ranked[]} ranked
 * @param {"rule" | "tool"} key
 * @param {string} seconds
 */
function ranking(ranked, key, seconds) {
  const line = (/** @type {Ranked} */ { name, count }) => {
    const share = h("span", { class: "share" });
    share.style.width = `${(100 * count) / ranked[0].count}%`;
    // A bare name would also find the tools of that name on servers.
    const own_tools = (key === "tool" && !name.includes("/")) || null;
    const link = h("a", { href: address("events", { [key]: name, own_tools, flagged: true, seconds }), "data-key": `${key} ${name}` }, name || "(unnamed)");
    return h("li", {}, link, h("span", {}, number(count)), share);
  };
  return ranked.length ? h("ol", { class: "ranking" }, ranked.map(line)) : h("p", { class: "muted" }, "None in this period.");
}

/** @param {Health} health */
function log({ status, rows, cause }) {
  const about = [status === "intact" && counted(rows, "row"), cause].filter(Boolean).join("; ");
  return [badge(...HEALTH[status]), " ", h("span", { class: "muted" }, about)];
}

/** @param {Chain | undefined} chain */
function alarm(chain) {
  const last = chain?.hops.at(-1);
  if (!chain || !last || chain.is_cleared || Date.now() - Date.parse(last.time) > CHAIN_IS_NEWS_MS) return null;
  const text = h("span", {}, h("strong", {}, "Attack chain at ", time(last.time), ": "), chain.hops.slice(0, 4).map(toolName).join(" → "), ". If it is a false alarm, run ", h("code", {}, "sysknife chain --clear"));
  return h("a", { class: "notice block", href: address("chains", { chain: chain.id }), "data-key": "alarm" }, icon("warn"), text);
}

/**
 * @param {HTMLElement} root
 * @param {Record<string, string>} params
 * @param {() => void} refresh
 * @returns {View}
 */
export function overview(root, params, refresh) {
  const news = h("div", { role: "status" });
  const body = h("div", { class: "stack" });
  const drawNews = drawing(news, (/** @type {{ chain?: Chain, minute: number }} */ { chain }) => alarm(chain));
  const draw = drawing(body, (/** @type {Overview & { seconds: string }} */ it) => {
    const { seconds } = it;
    const logs = card("Logs", facts([["Your journal", log(it.logs.journal)], ["The daemon's", log(it.logs.daemon)]]));
    if (it.agents.length === 0 && it.counts.inspected === 0) return [nothingYet(), logs];
    const { latency } = it;
    const times = latency && facts([["Median", `${number(latency.median)} µs`], ["99th percentile", `${number(latency.p99)} µs`], ["Scans", number(latency.count)]]);
    return [
      it.is_loading && h("p", { class: "notice" }, "Older events are still being read, so these numbers will grow."),
      tiles(it.counts, seconds),
      card("Threat pressure", chart(it.pressure)),
      h(
        "div",
        { class: "columns" },
        card("Rules that fire most", ranking(it.rules, "rule", seconds)),
        card("Tools flagged most", ranking(it.tools, "tool", seconds)),
        h("div", { class: "stack" }, card("Detector latency", times ?? h("p", { class: "muted" }, "No content was scanned.")), logs),
      ),
    ];
  });
  const choose = (/** @type {string} */ seconds) => {
    params.seconds = seconds;
    history.replaceState(null, "", address("overview", params));
    refresh();
  };
  fill(root, heading("Overview", "What your agents did, and what was stopped.", period(params.seconds, choose)), news, body);
  return {
    async refresh() {
      const { seconds = "" } = params;
      const [sums, { chains }] = await Promise.all([get("/api/overview", { seconds }), get("/api/chains")]);
      draw({ ...sums, seconds });
      drawNews({ chain: chains[0], minute: new Date().getMinutes() });
    },
  };
}
