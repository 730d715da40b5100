// Opening, naming a file, and the list of faults.

import { drafts, forget } from "../core/drafts.js";
import { fileName, open, openExample, restore, write } from "../core/files.js";
import { call, Refusal } from "../core/server.js";
import { complain, messageOf, pick, state, update } from "../core/state.js";
import { faults, nodes } from "../core/study.js";
import { isWithin } from "../core/tree.js";
import { Component, h } from "../vendor/preact.js";
import { dialog } from "./dialog.js";
import { Importing } from "./importing.js";
import { long } from "./long.js";
import { button, div, focusOn, guarded, hint, icon, remover, section, typed } from "./parts.js";

/** @param {"file" | "open" | null} look @param {string} name @param {string} note @param {() => unknown} action */
const entry = (look, name, note, action) =>
  h(
    "button",
    { type: "button", class: "entry", onClick: guarded(action) },
    look && icon(look),
    h("b", null, name),
    h("span", { class: "hint" }, note),
  );

/** The folder of the study, with its closing slash. */
const currentFolder = () => state.path.replace(/[^/]*$/, "");

/** @typedef {{folder: string, folders: string[], files: string[], cut: boolean}} Listing */

/** @extends {Component<{}, Listing>} */
class Opening extends Component {
  /** @type {Listing} */
  state = { folder: "", folders: [], files: [], cut: false };

  componentDidMount() {
    this.enter(currentFolder()).catch(complain);
  }

  /** @param {string} folder */
  async enter(folder) {
    this.setState({ folder, ...(await call("files", { folder })) });
  }

  /** @param {Draft} draft */
  draft(draft) {
    const name = draft.path || "untitled";
    const discard = () => {
      if (confirm(`Discard the unsaved edits to ${name}?`)) forget(draft);
      update({});
    };
    return div(
      "row",
      entry("file", name, new Date(draft.time).toLocaleString(), () => restore(draft)),
      remover(`Discard the edits to ${name}`, discard),
    );
  }

  render() {
    const { folder, folders, files, cut } = this.state;
    const unsaved = drafts();
    const listing = [
      folder && entry("open", "..", "", () => this.enter(folder.replace(/[^/]*\/$/, ""))),
      folders.map((name) => entry("open", name, "", () => this.enter(`${folder}${name}/`))),
      files.map((name) => entry("file", name, "", () => open(folder + name))),
      !folders.length && !files.length && hint("There are no studies or models here yet."),
      cut && hint("The folder holds more than can be listed; name the file after sojourn edit."),
    ];
    const examples = state.session?.examples.map(({ name, title }) =>
      entry(null, name, title, () => openExample(name)),
    );
    return dialog(
      "Open",
      unsaved.length > 0 &&
        section(
          "Unsaved edits",
          null,
          unsaved.map((draft) => this.draft(draft)),
        ),
      div(
        "columns",
        section(`${state.session?.folder}/${folder}`, null, div("list files", listing)),
        section("Examples", null, div("list", examples)),
      ),
    );
  }
}

/** @extends {Component<{}, {name: string, refusal: string, taken: boolean}>} */
class Naming extends Component {
  state = { name: fileName(), refusal: "", taken: false };

  componentDidMount() {
    focusOn('[aria-label="File name"]');
  }

  /** In the study's own folder, so that the files that it names are still found. */
  async save(replace = false) {
    const name = this.state.name.trim();
    const path = currentFolder() + (/\.(ya?ml|json)$/i.test(name) ? name : `${name}.yaml`);
    if (!name || /[/\\]/.test(name)) return this.setState({ refusal: "Give a file name, without a folder." });
    try {
      await write(path, replace ? (await call("versions", { path, linked: [] })).version : "");
    } catch (error) {
      this.setState({ refusal: messageOf(error), taken: error instanceof Refusal && error.status === 409 });
    }
  }

  render() {
    const { name, refusal, taken } = this.state;
    const onInput = (/** @type {Event} */ event) => this.setState({ name: typed(event), refusal: "", taken: false });
    const onKeyDown = (/** @type {KeyboardEvent} */ event) => event.key === "Enter" && this.save();
    return dialog(
      "Save as",
      div(
        "row",
        h("span", { class: "hint" }, `${state.session?.folder}/${currentFolder()}`),
        h("input", {
          "aria-label": "File name",
          "data-unsaved": true,
          value: name,
          onInput,
          onKeyDown,
        }),
      ),
      refusal && h("p", { class: "fault", role: "alert" }, refusal),
      div(
        "row end",
        taken && button("Replace it", () => this.save(true)),
        button("Save", () => this.save(), { class: "primary" }),
      ),
    );
  }
}

/** Opens the view that holds the field. @param {Fault} fault */
function goTo({ path }) {
  const [, key, index] = /^(\w*)(?:\[(\d+)\])?/.exec(path) ?? [];
  const node = [...nodes().keys()].find((name) => isWithin(path, `nodes.${name}`));
  const panel = { parameters: "Parameters", set: "Parameters", rewards: "Rewards" }[key];
  update({
    dialog: "",
    tab: key === "queries" ? "Answers" : node || index || panel ? "Model" : "Text",
    panel: panel ?? state.panel,
  });
  if (node) pick({ kind: "node", name: node });
  else if (index && (key === "evidence" || key === "actions")) pick({ kind: key, index: Number(index) });
}

export function dialogs() {
  if (state.dialog !== "faults")
    return (
      state.dialog &&
      h(
        /** @type {import("preact").ComponentClass} */ (
          { open: Opening, save: Naming, table: Importing }[state.dialog]
        ),
        {},
      )
    );
  return dialog(
    "Faults",
    div(
      "list",
      long(faults(), (fault) => entry(null, fault.path, fault.message, () => goTo(fault)), 32),
    ),
  );
}
