// Every change to the study goes through here, and can be undone.

import { call } from "./server.js";
import { complain, pickedNode, state, update } from "./state.js";
import { put } from "./tree.js";

const MAX_UNDO = 500;

let lastGroup = "";

/** @returns {Snapshot} */
export const snapshot = () => ({ text: state.text, doc: state.doc, synced: state.synced });

export const isDirty = () =>
  !!state.session && (state.synced ? state.text !== state.saved?.text : state.doc !== state.saved?.doc);

/** Changes of one `group` in a row, such as the letters typed into a field, are undone together.
 * @param {Snapshot} next */
export function commit(next, group = "") {
  const undo = group && group === lastGroup ? state.undo : [...state.undo.slice(-MAX_UNDO), snapshot()];
  lastGroup = group;
  update({ ...next, undo, redo: [] });
}

/** @param {(study: Fields) => Fields} change */
export function edit(change, group = "") {
  const doc = state.doc && change(state.doc);
  if (doc !== state.doc) commit({ text: state.text, doc, synced: false }, group);
}

/** @param {Path} path @param {Tree | undefined} value */
export const set = (path, value, group = "") => edit((study) => put(study, path, value), group);

export function endGroup() {
  lastGroup = "";
}

/** @param {"undo" | "redo"} direction */
export function travel(direction) {
  const back = direction === "undo" ? "redo" : "undo";
  const next = state[direction].at(-1);
  endGroup();
  if (next) update({ ...next, [direction]: state[direction].slice(0, -1), [back]: [...state[back], snapshot()] });
}

let renaming = Promise.resolve();

/** Waits for the renamings under way. */
export const settled = () => renaming;

/** The server does it, since only the library reads expressions.
 * @param {string} kind @param {string} old @param {string} name @param {() => string} owner The node of a state. */
export function rename(kind, old, name, owner = () => "") {
  const attempt = async () => {
    const { text, doc } = state;
    const reply = await call("rename", { text, document: doc, kind, old, new: name, node: owner() });
    if (state.doc !== doc) return attempt(); // The user typed on meanwhile, and that must not be lost.
    commit({ text: reply.text, doc: reply.document, synced: true });
    /** @template T @param {Map<string, T>} map */
    const rekeyed = (map) => new Map([...map].map(([key, value]) => [key === old ? name : key, value]));
    if (kind === "parameter") update({ whatIf: rekeyed(state.whatIf) });
    if (kind !== "node") return;
    update({ arranged: rekeyed(state.arranged), followed: state.followed === old ? name : state.followed });
    if (pickedNode() === old) update({ picked: { kind, name } });
  };
  renaming = renaming.then(attempt).catch(complain);
  return renaming;
}
