// The dialog that adds a table's rows to the evidence.

import { messageOf } from "../core/state.js";
import { importTable } from "../core/tables.js";
import { Component, h } from "../vendor/preact.js";
import { close, dialog } from "./dialog.js";
import { button, check, div, hint, row, switcher, typed } from "./parts.js";

const CHANGES = "Each row is a change seen as it happened, and each state lasts until the next row.";
const VISITS = "Each row is what was found at that moment. Nothing is known between rows.";

/** The reader's options, under the names by which its messages ask for them. */
const OPTIONS = {
  time: "the column of times, if it has an unusual name",
  origin: "time 0: a date, a number, a column, or first",
  dates: "dmy or mdy, if the table does not show which",
  decimal: ". or , if the table does not show which",
  sheet: "its name, if several hold records",
};

/** @extends {Component<{}, {file: File | null, layout: Map<string, string>, refusal: string}>} */
export class Importing extends Component {
  state = { file: /** @type {File | null} */ (null), layout: new Map(), refusal: "" };

  async read() {
    const { file, layout } = this.state;
    if (file) await importTable(file, layout).then(close, (error) => this.setState({ refusal: messageOf(error) }));
  }

  /** An empty value is left out. @param {string} key @param {string} value */
  choose(key, value) {
    this.setState({ layout: new Map([...new Map(this.state.layout).set(key, value)].filter(([, given]) => given)) });
  }

  render() {
    const { file, layout, refusal } = this.state;
    /** @param {Event} event */
    const onChange = (event) =>
      this.setState({ file: /** @type {HTMLInputElement} */ (event.currentTarget).files?.[0], refusal: "" });
    /** @param {[string, string]} option */
    const field = ([key, placeholder]) => {
      const onInput = (/** @type {Event} */ event) => this.choose(key, typed(event));
      return row(
        key,
        h("input", { "aria-label": `Option ${key}`, placeholder, value: layout.get(key) ?? "", onInput }),
      );
    };
    const [visits, seen] = [layout.has("visits"), layout.has("start")];
    return dialog(
      "Import a table",
      hint(
        "One unit's or patient's rows, in a CSV file or a workbook. It has a column of times and a column for each node, or the columns time, node and state.",
      ),
      row("file", h("input", { type: "file", "aria-label": "Table", onChange })),
      row(
        "rows are",
        switcher(["Changes", "Visits"], visits ? "Visits" : "Changes", () =>
          this.choose("visits", visits ? "" : "true"),
        ),
      ),
      hint(visits ? VISITS : CHANGES),
      check("Start as first seen, even in a state where the model never starts", seen, () =>
        this.choose("start", seen ? "" : "seen"),
      ),
      Object.entries(OPTIONS).map(field),
      refusal && h("p", { class: "fault", role: "alert" }, refusal),
      div(
        "row end",
        button("Import", () => this.read(), { class: "primary", disabled: !file }),
      ),
    );
  }
}
