// Keyboard shortcuts.

import { travel } from "../core/edits.js";
import { save } from "../core/files.js";
import { removePicked } from "../core/nodes.js";
import { pick, state, update } from "../core/state.js";
import { focusOn, guarded } from "./parts.js";

/** @param {KeyboardEvent} event @returns {(() => unknown) | false | undefined} */
function actionFor({ key, ctrlKey, metaKey, shiftKey, target }) {
  const field = target instanceof HTMLElement && target.matches("input, textarea, select") ? target : null;
  if (!(ctrlKey || metaKey)) {
    const find = () => focusOn('[aria-label="Find a node"]');
    return !field && { Delete: removePicked, Backspace: removePicked, Escape: () => pick(null), "/": find }[key];
  }
  const unsaved = field?.matches("[data-unsaved]"); // What is typed there is not in the study yet.
  const saveAll = () => {
    if (unsaved) field?.blur();
    return shiftKey ? update({ dialog: "save" }) : save();
  };
  /** @type {Record<string, () => void>} */
  const history = unsaved ? {} : { z: () => travel(shiftKey ? "redo" : "undo"), y: () => travel("redo") };
  return { s: saveAll, o: () => update({ dialog: "open" }) }[key.toLowerCase()] ?? history[key.toLowerCase()];
}

export function listenForKeys() {
  addEventListener("keydown", (event) => {
    const action = !state.dialog && actionFor(event);
    if (!action) return;
    event.preventDefault();
    guarded(action)();
  });
}
