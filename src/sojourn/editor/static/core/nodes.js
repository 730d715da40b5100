// Changes to the network's shape.

import { edit, set } from "./edits.js";
import { placing } from "./positions.js";
import { notify, pick, state } from "./state.js";
import {
  GATE_KEYS,
  gateOf,
  get,
  inputsKey,
  isChecked,
  isLinked,
  isNet,
  isTabled,
  MODEL_KEYS,
  nodes,
  parameters,
  parentsOf,
  statesOf,
} from "./study.js";
import { asFields, asList, at, fields, put, unused, without } from "./tree.js";

const OPTIONAL_LISTS = ["parents", "initial", "evidence", "actions"];

/** The part of a node that makes it delayed or immediate, with nothing in it yet.
 * @param {boolean} immediate @param {string} first */
const noRules = (immediate, first) => fields(immediate ? { table: [fields({ is: first })] } : { rates: [] });

/** @param {boolean} immediate @param {Point} point */
export function addNode(immediate, point) {
  const name = unused("Node", (name) => nodes().has(name) || parameters().has(name));
  const node = new Map([...fields({ states: ["up", "down"] }), ...noRules(immediate, "up")]);
  edit((study) => placing(put(study, ["nodes", name], node), [[name, point]]));
  pick({ kind: "node", name });
}

/** @param {string} name @param {boolean} immediate */
export function changeKind(name, immediate) {
  const shape = fields({ states: statesOf(name), parents: parentsOf(name).length ? parentsOf(name) : undefined });
  const kept = [
    ...shape,
    ...without(asFields(get("nodes", name)), ["parents", "rates", "initial", "table", ...GATE_KEYS]),
  ];
  set(["nodes", name], new Map([...kept, ...noRules(immediate, statesOf(name)[0] ?? "")]));
  notify(`${name} is now ${immediate ? "immediate" : "delayed"}. Undo brings back its old rules.`);
}

/** Rules that mention the node stay, and show as faults, since only the user knows what they should say now.
 * @param {string} name */
export function removeNode(name) {
  edit((before) => {
    let study = put(put(before, ["nodes", name], undefined), ["layout", "positions", name], undefined);
    for (const child of nodes().keys())
      study = dropping(study, ["nodes", child, "parents"], (parent) => parent === name);
    return dropping(study, ["evidence"], (seen) => at(seen, ["node"]) === name);
  });
  pick(null);
}

/** @param {Fields} study @param {Path} path @param {(entry: Tree, index: number) => boolean} unwanted */
function dropping(study, path, unwanted) {
  const entries = asList(at(study, path));
  const kept = entries.filter((entry, index) => !unwanted(entry, index));
  if (kept.length === entries.length) return study;
  return put(study, path, kept.length || !OPTIONAL_LISTS.includes(String(path.at(-1))) ? kept : undefined);
}

/** @param {string} parent @param {string} child */
export function connect(parent, child) {
  const path = ["nodes", child, inputsKey(child)];
  const listed = asList(get(...path));
  if (parent === child || listed.includes(parent) || parentsOf(child).includes(parent)) return;
  if (gateOf(child) === "noisy_or") set([...path, parent], "1");
  else set(path, [...listed, parent]);
}

/** An arc is there because rules mention the parent, so they go with it. @param {string} parent @param {string} child */
export function disconnect(parent, child) {
  if (!isChecked()) return notify("The last edit has not been checked yet; try again.");
  const places = state.checked.parents.get(child)?.get(parent) ?? [];
  edit((before) => {
    let study = before;
    for (const key of new Set(places.map(([key]) => key))) {
      const indices = places.filter((place) => place[0] === key).map((place) => place[1]);
      const path = ["nodes", child, key];
      const entries = at(study, path);
      if (indices[0] === undefined) study = put(study, path, undefined);
      else if (entries instanceof Map) study = put(study, path, without(entries, indices.map(String)));
      else study = dropping(study, path, (_, i) => indices.includes(i));
    }
    return study;
  });
  const rules = places.filter(([key]) => key !== inputsKey(child)).length;
  if (rules) notify(`Removed ${rules === 1 ? "the rule" : `${rules} rules`} of ${child} that mentioned ${parent}.`);
  pick(null);
}

/** Matrices gain or lose a row and a column, and the jumps to and from a removed state go.
 * @param {string} name @param {number} [removed] With none, a state is added. */
export function resize(name, removed) {
  const states = statesOf(name);
  /** @template T @param {T[]} list @param {T} added */
  const resized = (list, added) => (removed === undefined ? [...list, added] : list.toSpliced(removed, 1));
  /** @param {Tree} matrix */
  const resizedMatrix = (matrix) =>
    resized(
      asList(matrix),
      states.map(() => "0"),
    ).map((row, i) => resized(asList(row), "0").map((cell, j) => (i === j ? "0" : cell)));
  edit((before) => {
    let study = put(
      before,
      ["nodes", name, "states"],
      resized(
        states,
        unused("state", (state) => states.includes(state)),
      ),
    );
    for (const [index, rule] of asList(get("nodes", name, "rates")).entries()) {
      const matrix = at(rule, ["matrix"]);
      if (matrix) study = put(study, ["nodes", name, "rates", index, "matrix"], resizedMatrix(matrix));
    }
    const ends = (/** @type {Tree} */ rule) => [at(rule, ["from"]), at(rule, ["to"])];
    return removed === undefined
      ? study
      : dropping(study, ["nodes", name, "rates"], (rule) => ends(rule).includes(states[removed]));
  });
}

/** Copies in the model that `model` names, so that it can be edited. */
export function adoptModel() {
  const model = asFields(state.checked.model);
  const keys = ["name", "time_unit", ...MODEL_KEYS].filter((key) => !state.doc?.has(key));
  edit((study) => keys.reduce((copy, key) => put(copy, [key], model.get(key)), without(study, ["model", "set"])));
}

export function removePicked() {
  const { picked } = state;
  if (picked?.kind === "node" && !isLinked() && !isNet()) removeNode(picked.name);
  else if (picked?.kind === "arc" && !isLinked()) disconnect(picked.parent, picked.child);
  else if (picked?.kind === "actions" || (picked?.kind === "evidence" && !isTabled())) {
    edit((study) => dropping(study, [picked.kind], (_, index) => index === picked.index));
    pick(null);
  }
}
