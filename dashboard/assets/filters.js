// The controls that narrow a list.

import { h } from "./dom.js";
import { counted, select, VERDICTS } from "./parts.js";

const PERIODS = ["900", "3600", "86400", "604800"];
/** @type {[number, string][]} */
const UNITS = [[86400, "day"], [3600, "hour"], [60, "minute"], [1, "second"]];
const STOPPED = ["quarantine", "block"];
const TYPING_MS = 200;

/** @param {string} seconds */
function periodName(seconds) {
  if (seconds === "86400") return "Last 24 hours";
  const [length, unit] = UNITS.find(([length]) => Number(seconds) % length === 0) ?? [1, "second"];
  return Number(seconds) === length ? `Last ${unit}` : `Last ${counted(Number(seconds) / length, unit)}`;
}

/**
 * A choice among `values`. What a link has chosen is always one of them.
 * @param {string} label
 * @param {string[]} values
 * @param {string | undefined} chosen
 * @param {(value: string) => void} choose
 * @param {(value: string) => string} [name]
 * @param {string} [all]
 */
export function choice(label, values, chosen = "", choose, name = (value) => value, all = "All") {
  const offered = [...new Set([...values, chosen])].filter(Boolean);
  return select(label, [["", all], ...offered.map((value) => /** @type {[string, string]} */ ([value, name(value)]))], chosen, choose);
}

/**
 * @param {string | undefined} chosen
 * @param {(seconds: string) => void} choose
 */
export const period = (chosen, choose) => choice("Period", PERIODS, chosen, choose, periodName, "All time");

/**
 * @param {string | undefined} chosen With commas between them.
 * @param {(verdicts: string) => void} choose
 */
export function verdicts(chosen = "", choose) {
  const ticked = new Set(chosen.replace("stopped", STOPPED.join()).split(",").filter(Boolean));
  const box = (/** @type {string} */ label, /** @type {string[]} */ names) => {
    const checked = names.every((name) => ticked.has(name));
    const onchange = () => choose([...ticked].filter((name) => !names.includes(name)).concat(checked ? [] : names).join());
    return h("label", {}, h("input", { type: "checkbox", "data-key": label, checked, onchange }), label);
  };
  return h("fieldset", { class: "verdicts" }, h("legend", {}, "Verdicts"), box("Stopped", STOPPED), Object.entries(VERDICTS).map(([name, label]) => box(label, [name])));
}

/**
 * @param {string} placeholder
 * @param {string | undefined} value
 * @param {(words: string) => void} find
 */
export function search(placeholder, value, find) {
  const input = h("input", { type: "search", value, placeholder });
  let typing = 0;
  input.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => input.isConnected && find(input.value), TYPING_MS);
  };
  return h("label", { class: "field wide" }, h("span", {}, "Search"), input);
}
