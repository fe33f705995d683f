// Threat pressure over time, as stacked bars. Each verdict has a texture as well as a colour.

import { h } from "./dom.js";
import { clock, number, VERDICTS } from "./parts.js";

/** @type {Verdict[]} */
const STACKED = ["block", "quarantine", "released", "sanitize", "warn"];

/** @param {Pressure} pressure */
export function chart({ start, bucket_seconds, buckets }) {
  const at = (/** @type {number} */ index) => clock(new Date(Date.parse(start) + 1000 * bucket_seconds * index));
  const totals = buckets.map((bucket) => STACKED.reduce((sum, verdict) => sum + bucket[verdict], 0));
  const peak = Math.max(...totals);
  const step = 10 ** Math.floor(Math.log10(Math.max(peak, 100)));
  const top = Math.max(100, Math.ceil(peak / step) * step);
  const bar = (/** @type {Record<string, number>} */ bucket, /** @type {number} */ index) => {
    const present = STACKED.filter((verdict) => bucket[verdict] > 0);
    const parts = present.map((verdict) => {
      const part = h("span", { class: `texture ${verdict}` });
      part.style.height = `${(100 * bucket[verdict]) / top}%`;
      return part;
    });
    return h("span", { class: "bar", title: [at(index), ...present.map((verdict) => `${VERDICTS[verdict]}: ${number(bucket[verdict])}`)].join("\n") }, parts);
  };
  const label = peak > 0 ? `Threat pressure was highest at ${at(totals.indexOf(peak))}, with ${number(peak)} points` : "Nothing was flagged";
  return [
    h("p", { class: "muted" }, "The scores of all that was flagged, added up for each stretch of time."),
    h(
      "div",
      { class: "chart", role: "img", "aria-label": label },
      h("div", { class: "scale" }, [top, top / 2, 0].map((value) => h("span", {}, number(value)))),
      h("div", { class: "bars" }, buckets.map(bar), peak === 0 && h("span", { class: "calm" }, label)),
      h("div", { class: "axis" }, h("span", {}, at(0)), h("span", {}, at(buckets.length / 2)), h("span", {}, "now")),
    ),
    h("ul", { class: "legend" }, STACKED.map((verdict) => h("li", {}, h("span", { class: `swatch texture ${verdict}` }), VERDICTS[verdict]))),
  ];
}
