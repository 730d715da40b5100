// Opening, naming a file, importing a table, and the list of faults.

import { drafts, forget } from "../core/drafts.js";
import { fileName, open, openExample, restore, write } from "../core/files.js";
import { call, Refusal } from "../core/server.js";
import { complain, messageOf, pick, state, update } from "../core/state.js";
import { faults, nodes } from "../core/study.js";
import { importTable } from "../core/tables.js";
import { fields, isWithin } from "../core/tree.js";
import { Component, h } from "../vendor/preact.js";
import { long } from "./long.js";
import { button, div, focusOn, guarded, hint, icon, remover, row, section, switcher, typed } from "./parts.js";

const close = () => update({ dialog: "" });

/** @param {HTMLDialogElement | null} dialog */
const showModal = (dialog) => queueMicrotask(() => dialog?.isConnected && !dialog.open && dialog.showModal());

/** @param {string} title @param {...View} children */
const dialog = (title, ...children) =>
  h(
    "dialog",
    { ref: showModal, class: state.dialog, "aria-label": title, onClose: close },
    div("title", h("h2", null, title), remover("Close", close)),
    ...children,
  );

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

const ROW_MEANINGS = [
  ["Changes", "Each row is a change seen as it happened, and each state lasts until the next row."],
  ["Visits", "Each row is what was found at that moment. Nothing is known between rows."],
];

/** @extends {Component<{}, {file: File | null, visits: boolean, time: string, refusal: string}>} */
class Importing extends Component {
  state = { file: /** @type {File | null} */ (null), visits: false, time: "", refusal: "" };

  async read() {
    const { file, visits, time } = this.state;
    const layout = fields({ visits: String(visits), time: time || undefined });
    if (file) await importTable(file, layout).then(close, (error) => this.setState({ refusal: messageOf(error) }));
  }

  render() {
    const { file, visits, time, refusal } = this.state;
    /** @param {Event} event */
    const choose = (event) =>
      this.setState({ file: /** @type {HTMLInputElement} */ (event.currentTarget).files?.[0], refusal: "" });
    const onInput = (/** @type {Event} */ event) => this.setState({ time: typed(event) });
    const [meaning, words] = ROW_MEANINGS[Number(visits)];
    return dialog(
      "Import a table",
      hint(
        "A CSV file or a workbook, with a column of times and a column for each node, or the columns time, node and state.",
      ),
      row("file", h("input", { type: "file", "aria-label": "Table", onChange: choose })),
      row(
        "times",
        h("input", {
          "aria-label": "Column of times",
          placeholder: "the column's name, if it is not time",
          value: time,
          onInput,
        }),
      ),
      row(
        "rows are",
        switcher(
          ROW_MEANINGS.map(([name]) => name),
          meaning,
          (name) => this.setState({ visits: name === "Visits" }),
        ),
      ),
      hint(words),
      refusal && h("p", { class: "fault", role: "alert" }, refusal),
      div(
        "row end",
        button("Import", () => this.read(), { class: "primary", disabled: !file }),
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
