// The study file itself, which can be edited as text.

import { commit, endGroup } from "../core/edits.js";
import { state } from "../core/state.js";
import { faults } from "../core/study.js";
import { h } from "../vendor/preact.js";
import { div, typed } from "./parts.js";

/** A text area turns every line end into a line feed, so the file's own are put back. @param {Event} event */
function onInput(event) {
  const text = state.text.includes("\r\n") ? typed(event).replaceAll("\n", "\r\n") : typed(event);
  commit({ text, doc: null, synced: true }, "text");
}

export function studyText() {
  const value = state.text.replaceAll("\r\n", "\n");
  const lines = value.split("\n").map((_, i) => i + 1);
  const look = { "aria-label": "The study file", spellcheck: false, wrap: "off", rows: lines.length + 2 };
  const note = (/** @type {Fault} */ { path, line, message }) =>
    h("p", { class: "fault", role: "alert" }, [line && `Line ${line}`, path, message].filter(Boolean).join(": "));
  return div(
    "text",
    div(
      "page",
      h("pre", { "aria-hidden": true }, lines.join("\n")),
      h("textarea", { ...look, value, readOnly: !state.synced, onInput, onBlur: endGroup }),
    ),
    faults().length > 0 && div("notes", faults().map(note)),
  );
}
