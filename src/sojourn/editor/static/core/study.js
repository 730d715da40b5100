// The study as the views see it, with the files that it names read in.

import { derived, state } from "./state.js";
import { asFields, asList, asText, at, isWithin, spelt, without } from "./tree.js";

export const MODEL_KEYS = ["parameters", "nodes", "places", "transitions", "rewards"];

export const GATE_KEYS = ["and", "or", "at_least", "of", "noisy_or", "leak"];
const FIRST_COUNTS = ["0", "1", "2", "3"];

/** Whether the model, or the evidence, lives in another file, which the editor never changes. */
export const isLinked = () => !!state.doc?.has("model");
export const isTabled = () => !["", "~", "null"].includes(tableName());

export const tableName = () => asText(at(state.doc, ["evidence", "table"]) ?? at(state.doc, ["evidence"]));

export const linkedFiles = () => [asText(state.doc?.get("model")), tableName()].filter(Boolean);

export const study = derived(
  () => [state.doc, state.checked.model, state.checked.table],
  () => {
    const whole = new Map([...((isLinked() && state.checked.model) || []), ...(state.doc ?? [])]);
    return isTabled() ? whole.set("evidence", at(state.checked.table, ["evidence"]) ?? []) : whole;
  },
);

/** @param {Path} path */
export const get = (...path) => at(study(), path);

/** The study's own, and then those of its table, covariates included. */
export const actions = derived(
  () => [get("actions"), isTabled() && state.checked.table],
  () => [...asList(get("actions")), ...(isTabled() ? asList(at(state.checked.table, ["actions"])) : [])].map(asFields),
);

export const observations = derived(
  () => [get("evidence")],
  () => asList(get("evidence")).map(asFields),
);

/** A Petri net has no canvas, but its places take evidence and queries as nodes do. */
export const isNet = () => get("places") !== undefined;

export const nodes = derived(
  () => [get("nodes") ?? get("places")],
  () => asFields(get("nodes") ?? get("places")),
);

/** @param {string} node @returns {string[]} */
export function statesOf(node) {
  const listed = get("nodes", node, "states");
  return listed ? asList(listed).map(asText) : isNet() ? FIRST_COUNTS : (state.checked.states.get(node) ?? []);
}

/** @param {string} node */
export const gateOf = (node) =>
  ["and", "or", "at_least", "noisy_or"].find((key) => get("nodes", node, key) !== undefined) ?? "";

/** The key under which connecting a parent lists it. @param {string} node */
export const inputsKey = (node) => (gateOf(node) === "at_least" ? "of" : gateOf(node) || "parents");

/** @param {string} node */
export const isImmediate = (node) => get("nodes", node, "table") !== undefined || !!gateOf(node);

/** @param {string} node */
export const parentsOf = (node) =>
  [...(state.checked.parents.get(node)?.keys() ?? [])].filter((name) => nodes().has(name));

/** The values in force, the study's `set` included. */
export const parameters = derived(
  () => [get("parameters"), get("set")],
  () => new Map([...asFields(get("parameters")), ...asFields(get("set"))]),
);

/** @param {string[]} ignored */
const apartFrom = (ignored) =>
  derived(
    () => [state.linkedChanges, state.draftKey, state.path, ...[...without(asFields(state.doc), ignored)].flat()],
    () => ({ path: state.path, document: without(asFields(state.doc), ignored), revision: crypto.randomUUID() }),
  );

/** All that has a meaning, and all that an answer depends on besides its question. Moving a node changes neither. */
export const meaning = apartFrom(["layout"]);
export const problem = apartFrom(["layout", "queries", "name"]);

/** An empty page is a beginning and not a fault. */
export const faults = derived(
  () => [state.syntax, state.checked, state.found, problem(), !state.doc],
  () => {
    if (!state.doc) return state.syntax;
    const found = state.found.revision === problem().revision ? state.found.faults : [];
    return nodes().size || isLinked() ? [...state.checked.faults, ...found] : [];
  },
);

/** @param {Path} path */
export function faultsWithin(path) {
  const outer = spelt(path);
  return faults().filter((fault) => isWithin(fault.path, outer));
}

export const isChecked = () => state.checked.revision === problem().revision;

export const isSound = () =>
  !!state.doc &&
  isChecked() &&
  state.checked.faults.every((fault) => isWithin(fault.path, "queries") && fault.path !== "queries");

/** A name as an expression spells it. @param {string} name */
export const quoted = (name) => (/^[\p{L}\p{N}_]+$/u.test(name) ? name : `"${name.replace(/[\\"]/g, "\\$&")}"`);
