// Diffs, and previews with diffs in them, in colour.

import { h } from "./dom.js";

/** It starts each line of a preview that is quoted from a file or an agent. */
const QUOTE = "   │ ";
const HUNK = /^@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@/;
/** @type {Record<string, string | undefined>} */
const TONES = { "+": "added", "-": "removed" };

/**
 * A hunk's header says how many lines it has. Nothing else tells a removed `-- comment` from a file's heading.
 * @param {string[]} lines
 */
function tonesOfHunks(lines) {
  let left = 0;
  return lines.map((line) => {
    if (left > 0) {
      if (!line.startsWith("\\")) left -= TONES[line[0]] ? 1 : 2;
      return TONES[line[0]];
    }
    const counts = HUNK.exec(line);
    if (!counts) return undefined;
    left = Number(counts[1] ?? 1) + Number(counts[2] ?? 1);
    return "hunk";
  });
}

/**
 * @param {string[]} lines
 * @param {(string | undefined)[]} tones
 */
const coloured = (lines, tones) => h("pre", { class: "preview" }, lines.map((line, at) => h("span", { class: tones[at] }, line, "\n")));

/** @param {string} text */
export function diff(text) {
  const lines = text.replace(/\n$/, "").split("\n");
  return coloured(lines, tonesOfHunks(lines));
}

/** @param {Change} change */
export function preview({ preview = "", is_hold }) {
  // Each line of ours, with the quoted lines that follow it.
  const blocks = preview.split(new RegExp(`\n(?!${QUOTE.trimEnd()})`)).map((block) => block.split("\n"));
  const tones = blocks.flatMap(([ours, ...rest]) => {
    const quoted = rest.map((line) => line.slice(QUOTE.length));
    // Some steps list only the lines that differ. A hold's notes and a requester's reason have lists, which look alike.
    const isBare = !is_hold && !ours.startsWith("Reason") && quoted.every((line) => TONES[line[0]]);
    return [/^ +! /.test(ours) ? "caution" : undefined, ...(isBare ? quoted.map((line) => TONES[line[0]]) : tonesOfHunks(quoted))];
  });
  return coloured(blocks.flat(), tones);
}
