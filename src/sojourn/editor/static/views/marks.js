// How each kind of evidence looks, on the timeline and on the curves alike.

import { h } from "../vendor/preact.js";

const CIRCLE = "M0-5a5 5 0 1 0 0 10 5 5 0 0 0 0-10z";
const DIAMOND = "M0-6.5 6 0 0 6.5-6 0z";

/** @type {Record<string, [string, string]>} The outline, and what is filled in. */
const GLYPHS = {
  is: [CIRCLE, CIRCLE],
  is_not: [`${CIRCLE}M-3.5 3.5l7-7`, ""],
  jump: [DIAMOND, DIAMOND],
  some: ["M-3-5 1 0-3 5-7 0zM3-5 7 0 3 5-1 0z", "M-3-5 1 0-3 5-7 0z"],
  none: [`${DIAMOND}M-6 6 6-6`, ""],
  likelihood: ["M0-5.5 6 5H-6z", "M0-5.5 6 5H-6z"],
  uncertain: [CIRCLE, "M0-5a5 5 0 1 0 0 10z"],
  uncertain_not: [`${CIRCLE}M-6 6 6-6`, "M3.5-3.5a5 5 0 1 0-7 7z"],
  action: ["M-4.5-4.5h9v9h-9z", "M-4.5-4.5h9v9h-9z"],
};

/** Centred on the origin. @param {string} kind */
export const glyph = (kind) => [
  h("path", { class: "outline", d: GLYPHS[kind][0] }),
  h("path", { class: "solid", d: GLYPHS[kind][1] }),
];

/** @param {string} kind */
export const glyphIcon = (kind) =>
  h("svg", { class: "glyph", viewBox: "-8 -8 16 16", "aria-hidden": true }, glyph(kind));
