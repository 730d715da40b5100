// A node's rates or table, with a matrix or a row for each combination of its parents.

import { edit, endGroup } from "../core/edits.js";
import { combination, rateRules, tableRules } from "../core/grids.js";
import { call } from "../core/server.js";
import { messageOf } from "../core/state.js";
import { get, isImmediate, statesOf, study } from "../core/study.js";
import { asList, put } from "../core/tree.js";
import { Component, h } from "../vendor/preact.js";
import { notes } from "./fields.js";
import { long } from "./long.js";
import { div, hint, hue, typed } from "./parts.js";
import { matrix } from "./rules.js";

/** @typedef {import("../core/grids.js").Grid} Grid */

/** @extends {Component<{node: string}, {grid: Grid | null, refusal: string}>} */
export class RuleGrid extends Component {
  state = { grid: /** @type {Grid | null} */ (null), refusal: "" };
  /** The nodes that the grid stands for. Its own edits keep it, since half-typed cells cannot be read back. */
  source = /** @type {Tree | undefined} */ (undefined);

  componentDidMount() {
    this.componentDidUpdate();
  }

  async componentDidUpdate() {
    const source = get("nodes");
    if (source === this.source) return;
    this.source = source;
    this.setState({ grid: null });
    const next = await call("grid", { document: study(), node: this.props.node }).then(
      (grid) => ({ grid, refusal: "" }),
      (error) => ({ grid: null, refusal: messageOf(error) }),
    );
    if (source === this.source) this.setState(next);
  }

  /** @param {Grid} grid @param {number} index @param {number} i @param {number} j @param {string} label */
  cell(grid, index, i, j, label) {
    const { node } = this.props;
    /** @param {Event} event */
    const onInput = (event) => {
      grid.cells[index][i][j] = typed(event);
      const key = isImmediate(node) ? "table" : "rates";
      const rules =
        key === "table"
          ? tableRules(grid, statesOf(node))
          : rateRules(grid, statesOf(node), asList(get("nodes", node, key)), i, j);
      // Listed, so that a parent whose rows happen to agree keeps its arc and its part of the grid.
      const parents = [...new Set([...asList(get("nodes", node, "parents")), ...grid.parents.map(({ name }) => name)])];
      edit(
        (study) =>
          put(
            put(study, ["nodes", node, key], rules),
            ["nodes", node, "parents"],
            parents.length ? parents : undefined,
          ),
        label,
      );
      this.source = get("nodes");
    };
    return h("input", {
      class: "formula",
      "aria-label": label,
      placeholder: "0",
      value: grid.cells[index][i][j],
      onInput,
      onBlur: endGroup,
    });
  }

  render() {
    const [{ node }, { grid, refusal }] = [this.props, this.state];
    if (!grid || this.source !== get("nodes")) return hint(refusal);
    const names = statesOf(node);
    /** @param {number} index */
    const states = (index) => combination(grid, index).map((state, axis) => grid.parents[axis].states[state]);
    /** @param {number} index */
    const words = (index) =>
      states(index)
        .map((state, axis) => `${grid.parents[axis].name} is ${state}`)
        .join(", ");
    const cases = [...grid.cells.keys()];
    /** @param {string} what @param {number} index */
    const label = (what, index) => (grid.parents.length ? `${what} when ${words(index)}` : what);
    if (isImmediate(node)) {
      const heads = [
        ...grid.parents.map(({ name }) => h("th", null, name)),
        ...names.map((name, j) => h("th", { class: hue(j) }, h("span", { class: "swatch" }, name))),
      ];
      const line = (/** @type {number} */ index) =>
        h(
          "tr",
          null,
          states(index).map((state) => h("td", { class: "given" }, state)),
          names.map((name, j) => h("td", null, this.cell(grid, index, 0, j, label(name, index)))),
        );
      return [
        div("scroll", h("table", { class: "matrix" }, h("tr", null, heads), long(cases, line, 31, "tbody"))),
        notes(["nodes", node, "table"]),
      ];
    }
    const block = (/** @type {number} */ index) =>
      div(
        "case",
        grid.parents.length > 0 && h("h4", null, words(index)),
        matrix(names, (i, j) =>
          i === j ? "·" : this.cell(grid, index, i, j, label(`${names[i]} to ${names[j]}`, index)),
        ),
      );
    return [notes(["nodes", node, "rates"]), long(cases, block, 31 * names.length + 50)];
  }
}
