// Unsaved edits, kept in the browser so that they outlive the tab and the server.

import { isDirty, snapshot } from "./edits.js";
import { derived, onChange, state, update } from "./state.js";
import { decode, encode } from "./tree.js";

const prefix = () => `draft ${state.session?.identity} `;

/** Those of this folder, the newest first. @returns {Draft[]} */
export const drafts = () =>
  Object.keys(localStorage)
    .filter((key) => key.startsWith(prefix()) && key !== prefix() + state.draftKey)
    .map((key) => ({ ...decode(localStorage[key]), key }))
    .sort((a, b) => b.time - a.time);

/** @param {Draft} draft */
export const forget = (draft) => localStorage.removeItem(draft.key);

/** Each tab has a key of its own, so two tabs on one file never overwrite each other's. */
export function stash() {
  const key = prefix() + state.draftKey;
  if (!isDirty()) return localStorage.removeItem(key);
  try {
    localStorage.setItem(key, encode({ ...snapshot(), path: state.path, version: state.version, time: Date.now() }));
    if (state.draftState === "unkept") update({ draftState: "none" });
  } catch {
    update({ draftState: "unkept" });
  }
}

export function keepDrafts() {
  onChange(derived(() => [state.doc, state.text, state.saved, state.version], stash));
  addEventListener("beforeunload", (event) => isDirty() && event.preventDefault()); // A private window keeps nothing.
}
