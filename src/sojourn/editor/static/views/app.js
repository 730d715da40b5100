// The page: a bar, and under it the tab in view.

import { isWaiting } from "../core/checking.js";
import { isDirty, travel } from "../core/edits.js";
import { fileName, open, save } from "../core/files.js";
import { state, update } from "../core/state.js";
import { faults, isNet, isSound } from "../core/study.js";
import { h } from "../vendor/preact.js";
import { answers } from "./answers.js";
import { Canvas } from "./canvas.js";
import { dialogs } from "./dialogs.js";
import { panel } from "./panel.js";
import { button, div, hint, switcher } from "./parts.js";
import { fetchFiles, PetriNet } from "./petri.js";
import { banners, notice, progress, status } from "./status.js";
import { studyText } from "./text.js";
import { Timeline } from "./timeline.js";

/** @param {View} view */
const withEvidence = (view) => [div("work", view, h(Timeline, {})), panel()];

/** @type {Record<string, () => View>} */
const TABS = {
  Model: () => withEvidence(isNet() ? h(PetriNet, {}) : h(Canvas, {})),
  Answers: () => withEvidence(answers()),
  "Petri net": () => h(PetriNet, {}),
  Text: studyText,
};

const report = () => fetchFiles("report", { document: state.doc, revision: crypto.randomUUID() });

function bar() {
  const flat = { class: "flat" };
  return h(
    "header",
    { class: "bar" },
    div(
      "row file",
      h("img", { src: "icon.svg", alt: "Sojourn", width: 24, height: 24 }),
      h("h1", { title: state.path }, fileName()),
      isDirty() && h("span", { class: "badge" }, "unsaved"),
    ),
    switcher(
      Object.keys(TABS),
      state.tab,
      (tab) => update({ tab, ...(tab === "Answers" && !state.picked && { panel: "Parameters" }) }),
      "tabs",
    ),
    div("grow"),
    status(),
    button("Undo", () => travel("undo"), { icon: "undo", bare: true, disabled: !state.undo.length }),
    button("Redo", () => travel("redo"), { icon: "redo", bare: true, disabled: !state.redo.length }),
    button("New", () => open(""), flat),
    button("Open", () => update({ dialog: "open" }), flat),
    button("Report", report, {
      ...flat,
      disabled: !isSound() || faults().length > 0,
      title: "Download one page with the model and its answers",
    }),
    button("Save as", () => update({ dialog: "save" }), flat),
    button("Save", save, { class: "primary" }),
  );
}

export function App() {
  document.title = `${isDirty() ? "• " : ""}${fileName()} · Sojourn`;
  if (!state.session || !(state.doc || state.text || state.undo.length)) return banners();
  const unreadable = div("empty", h("h2", null, "The file's text has a fault"), hint("Correct it in the Text tab."));
  return [
    bar(),
    banners(),
    h(
      "main",
      { "aria-busy": isWaiting() || !!state.running },
      state.doc || state.tab === "Text" ? TABS[state.tab]() : unreadable,
      progress(),
    ),
    notice(),
    dialogs(),
  ];
}
