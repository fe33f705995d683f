// What several views show.

import { query } from "./api.js";
import { h, svg, visible } from "./dom.js";

/** @type {Record<Verdict, string>} */
export const VERDICTS = { allow: "Allowed", warn: "Warned", sanitize: "Sanitised", quarantine: "Quarantined", block: "Blocked", released: "Released" };

/** @type {Record<string, string>} */
const ICONS = {
  allow: "M3 8.5 6.5 12 13 4.5",
  warn: "M8 2.5 14 13H2zM8 7v2.5M8 11.2v.1",
  sanitize: "M2.5 4.5h11M2.5 8h3M8.5 8h5M2.5 11.5h7",
  quarantine: "M5.5 3.5v9M10.5 3.5v9",
  block: "M8 2.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11zM4.2 4.2l7.6 7.6",
  released: "M5.5 3.5v9l7-4.5z",
  neutral: "M4 8h8",
  inspected: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.3 10.3l3.2 3.2",
};

/** @param {string} name */
export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));
}

/**
 * @param {Verdict | null} tone
 * @param {string} [label]
 */
export function badge(tone, label) {
  return h("span", { class: `badge ${tone ?? "neutral"}` }, icon(tone ?? "neutral"), label ?? (tone && VERDICTS[tone]));
}

/** @param {LogEvent} event */
export function eventBadge({ verdict, outcome, kind }) {
  if (!verdict) return badge(null, capitalised(kind));
  return badge(verdict, outcome === "asked" ? "Asked" : undefined);
}

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1).replaceAll("_", " ");

/** @param {number} value */
export const number = (value) => value.toLocaleString("en");

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {{ server: string, tool: string }} it */
export const toolName = ({ server, tool }) => (server && tool ? `${server}/${tool}` : tool || server);

/**
 * @param {string} view
 * @param {Params} [params]
 */
export const address = (view, params = {}) => `#${view}?${query(params)}`.replace(/\?$/, "");

/**
 * With the day, unless it is today.
 * @param {Date} date
 */
export function clock(date) {
  const day = date.toDateString() === new Date().toDateString() ? "" : `${date.toLocaleDateString([], { month: "short", day: "numeric" })} `;
  return day + date.toLocaleTimeString([], { hourCycle: "h23" });
}

/** @param {string} iso */
export const time = (iso) => h("time", { datetime: iso, title: iso }, clock(new Date(iso)));

/**
 * @param {string} title
 * @param {string} about
 * @param {Child[]} controls
 */
export function heading(title, about, ...controls) {
  return h("div", { class: "heading" }, h("div", {}, h("h1", {}, title), h("p", { class: "muted" }, about)), h("div", { class: "controls" }, controls));
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
export const card = (title, ...children) => h("section", { class: "card" }, h("h2", {}, title), children);

/**
 * @param {string} label
 * @param {[string, string][]} options Each a value and its text.
 * @param {string} chosen
 * @param {(value: string) => void} choose
 */
export function select(label, options, chosen, choose) {
  const control = h(
    "select",
    { "data-key": label, onchange: () => choose(control.value) },
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, visible(text))),
  );
  return h("label", { class: "field" }, h("span", {}, label), control);
}

/**
 * A line for a terminal: the page itself does nothing.
 * @param {string} line
 */
export function command(line) {
  const copy = async () => {
    button.textContent = await navigator.clipboard?.writeText(line).then(() => "Copied", () => "") || "Select it";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
  const button = h("button", { type: "button", "data-key": line, "aria-label": `Copy ${visible(line)}`, onclick: copy }, "Copy");
  return h("div", { class: "command" }, h("code", {}, line), button);
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
export const empty = (title, ...children) => h("section", { class: "card empty" }, h("h2", {}, title), children);

export function nothingYet() {
  return empty(
    "No agent has been seen yet",
    h("p", {}, "Connect your clients, restart them, and ask an agent for something. Its calls appear here at once."),
    command("sysknife setup --wrap"),
    h("p", {}, "Or watch an ordinary run and an attack, in a throwaway home:"),
    command("sysknife try --dashboard"),
  );
}

/** @param {{ reasons: Reason[] }} event */
export const objections = ({ reasons }) => reasons.map(({ why, instead }) => h("span", { class: "why" }, h("strong", {}, "Why:"), ` ${why}`, instead && [h("br"), h("strong", {}, "Instead:"), ` ${instead}`]));

/**
 * A count, as a link to the events that it counted.
 * @param {string} text
 * @param {Params} filter
 */
export const countLink = (text, filter) => h("a", { href: address("events", filter), "data-key": `count ${query(filter)}` }, text);

/** @param {unknown} error */
export const problem = (error) => h("p", { class: "notice block", role: "alert" }, icon("warn"), error instanceof Error ? error.message : String(error));

/** @param {[string, Child][]} pairs Those without a value are left out. */
export function facts(pairs) {
  return h("dl", { class: "facts" }, pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}

/**
 * Why an event scored what it did.
 * @param {LogEvent} event
 */
export function scoring({ row }) {
  const line = (/** @type {string} */ points, /** @type {Child} */ why) => h("li", {}, h("span", { class: "points" }, points), h("span", {}, why));
  const findings = (row.findings ?? []).filter(({ rule }) => !row.chain || !rule.startsWith("chain."));
  const points = row.chain?.reasons ?? [];
  const lines = [
    ...points.map(({ points, why }) => line(`${points < 0 ? "−" : "+"}${Math.abs(points)}`, capitalised(why))),
    ...(points.reduce((sum, reason) => sum + reason.points, 0) > 100 ? [line("100", "A score goes no higher")] : []),
    ...findings.map(({ score, why, rule, count, tier }) =>
      line(row.chain ? "and" : String(score), [`It ${why} `, h("code", {}, rule), count > 1 && ` × ${count}`, tier && ` (${tier})`]),
    ),
  ];
  return lines.length > 0 && h("ul", { class: "reasons" }, lines);
}
