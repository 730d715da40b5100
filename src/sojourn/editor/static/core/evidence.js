// The kinds of observation: telling them apart, making them and putting them in words.

import { edit } from "./edits.js";
import { notify, pick } from "./state.js";
import { get, isTabled, observations, statesOf } from "./study.js";
import { now, span } from "./times.js";
import { asList, asNumber, asText, fields, put } from "./tree.js";

export const KINDS = new Map([
  ["is", "In a state"],
  ["is_not", "Not in a state"],
  ["jump", "A jump"],
  ["some", "At least one jump"],
  ["none", "No jump"],
  ["likelihood", "A noisy reading"],
  ["uncertain", "Uncertain state"],
  ["uncertain_not", "Uncertain exclusion"],
]);

/** @param {Fields} seen */
export function kindOf(seen) {
  if (seen.has("is")) return seen.get("is") instanceof Map ? "uncertain" : "is";
  if (seen.has("is_not")) return seen.get("is_not") instanceof Map ? "uncertain_not" : "is_not";
  if (seen.has("likelihood")) return "likelihood";
  return seen.get("jumps") === "none" ? "none" : seen.has("jumps") ? "some" : "jump";
}

/** @param {string[]} states @returns {Fields} */
export const evenly = (states) =>
  new Map(states.map((state) => [state, String(Number((1 / states.length).toPrecision(6)))]));

export const TABLED = "The evidence is in a table. Select one of its marks to copy it into this study.";

export const CLAIM_KEYS = ["is", "is_not", "likelihood", "from", "to", "jumps", "reading", "shown"];

/** @param {string} kind @param {string} node @returns {Fields} */
export function claim(kind, node) {
  const states = statesOf(node);
  const [first = "", second = first] = states;
  /** @type {Record<string, Record<string, Tree>>} */
  const claims = {
    is: { is: first },
    is_not: { is_not: states.at(-1) ?? "" },
    jump: { from: first, to: second },
    some: { jumps: "some" },
    none: { jumps: "none" },
    likelihood: { likelihood: new Map(states.map((state) => [state, "1"])) },
    uncertain: { is: evenly(states) },
    uncertain_not: { is_not: evenly(states) },
  };
  return fields(claims[kind]);
}

/** @param {Tree | undefined} states @returns {string} */
function inWords(states, joint = " or ") {
  if (states instanceof Map) return [...states].map(([state, weight]) => `${state} ${asText(weight)}`).join(", ");
  return Array.isArray(states) ? states.map(asText).join(joint) : (states ?? "");
}

/** @param {Fields} seen */
export function caption(seen) {
  const jump =
    seen.has("from") || seen.has("to") ? `${inWords(seen.get("from"))} → ${inWords(seen.get("to"))}`.trim() : "";
  const kind = kindOf(seen);
  if (seen.has("shown")) return `${asText(seen.get("reading"))}: ${inWords(seen.get("shown"))}`;
  if (seen.has("is_not")) return `not ${inWords(seen.get("is_not"))}`;
  if (kind === "some" || kind === "none")
    return `${kind === "some" ? "some" : "no"} ${jump || (kind === "some" ? "jumps" : "jump")}`;
  return inWords(seen.get("is") ?? seen.get("likelihood")) || jump;
}

/** The span is fixed too, or it would shift under the pointer to fit the new mark. @param {Fields} study */
export const keepingSpan = (study) => put(study, ["layout", "window"], span().map(String));

/** @param {"evidence" | "actions"} kind @param {Fields} entry */
export function mark(kind, entry) {
  const entries = asList(get(kind));
  edit((study) => put(keepingSpan(study), [kind], [...entries, entry]));
  pick({ kind, index: entries.length });
}

/** Says that the node was in this state at the slider's time, or takes that back. @param {string} node @param {string} is */
export function toggleSeen(node, is) {
  if (isTabled()) return notify(TABLED);
  const index = observations().findIndex(
    (seen) => seen.get("node") === node && asNumber(seen.get("at")) === now() && kindOf(seen) === "is",
  );
  if (index < 0) return mark("evidence", fields({ node, at: String(now()), is }));
  const again = get("evidence", index, "is") === is;
  edit((study) =>
    put(keepingSpan(study), again ? ["evidence", index] : ["evidence", index, "is"], again ? undefined : is),
  );
}
