// The files that a call changed, from its restore point.

import { get } from "./api.js";
import { diff } from "./diff.js";
import { fill, h } from "./dom.js";
import { capitalised, command, counted, problem } from "./parts.js";

/** Up to so many files of one call are opened at once. */
const MAX_OPENED = 3;

/**
 * One that is no longer kept is missing.
 * @param {string[]} ids
 * @param {string} [diff] The file whose diff is wanted too.
 * @returns {Promise<Record<string, Point | undefined>>}
 */
export const points = async (ids, diff) => (await get("/api/points", { ids: ids.join(","), diff })).points;

/**
 * @param {string} id
 * @param {ChangedFile} changed
 * @param {boolean} open
 */
function file(id, { path, kind }, open) {
  const body = h("div");
  const load = async () => {
    const found = (await points([id], path))[id]?.files.find((listed) => listed.path === path);
    fill(body, found?.diff ? diff(found.diff) : h("p", { class: "muted" }, found?.note ?? "Its restore point is no longer kept."));
  };
  const ontoggle = () => details.open && void load().catch((error) => fill(body, problem(error)));
  const title = h("summary", { "data-key": `${id} ${path}` }, h("span", { class: `change-kind ${kind}` }, capitalised(kind)), " ", h("code", {}, path));
  const details = h("details", { class: "file", ontoggle, open }, title, body);
  return details;
}

/**
 * @param {string} id
 * @param {Point} point
 * @param {boolean} [opensFew]
 */
export function files(id, { files, total, may_include_others, rewind_with }, opensFew = false) {
  return h(
    "div",
    { class: "files" },
    total === 0 && h("p", { class: "muted" }, "No file of the project has changed."),
    files.map((changed) => file(id, changed, opensFew && total <= MAX_OPENED)),
    total > files.length && h("p", { class: "muted" }, `And ${counted(total - files.length, "more path")}.`),
    may_include_others && total > 0 && h("p", { class: "muted" }, "The end of this call was not reported, so this may include changes by others."),
    h("p", { class: "muted" }, "To put the project back as it was before this call:"),
    command(rewind_with),
  );
}
