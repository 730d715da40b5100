// From an edited grid back to rules, as few and as short as come easily.

import { quoted } from "./study.js";
import { at, fields } from "./tree.js";

/** @typedef {{parents: {name: string, states: string[]}[], cells: string[][][]}} Grid */

/** The state of each parent in a combination, as indices. @param {Grid} grid @param {number} index */
export function combination({ parents }, index) {
  let rest = index;
  const backwards = parents.toReversed().map(({ states }) => {
    const state = rest % states.length;
    rest = Math.floor(rest / states.length);
    return state;
  });
  return backwards.reverse();
}

/** A condition that holds in just these combinations, or nothing if they are all. @param {Grid} grid @param {number[]} indices */
function condition(grid, indices) {
  let boxes = indices.map((index) => combination(grid, index).map((state) => [state]));
  for (const axis of grid.parents.keys()) {
    const alike = Map.groupBy(boxes, (box) => JSON.stringify(box.toSpliced(axis, 1)));
    boxes = [...alike.values()].map((group) =>
      group[0].with(
        axis,
        group.flatMap((box) => box[axis]),
      ),
    );
  }
  /** @param {number[]} chosen @param {number} axis */
  const test = (chosen, axis) => {
    const { name, states } = grid.parents[axis];
    const names = chosen.map((state) => quoted(states[state])).join(", ");
    return chosen.length === states.length
      ? []
      : [`${quoted(name)} ${chosen.length > 1 ? `in [${names}]` : `== ${names}`}`];
  };
  return boxes.map((box) => box.flatMap(test).join(" and ")).join(" or ") || undefined;
}

/** The combinations that share a value, the largest group last. @param {Grid} grid @param {(cells: string[][]) => string} value */
const groups = (grid, value) =>
  [...Map.groupBy(grid.cells.keys(), (index) => value(grid.cells[index])).values()].sort((a, b) => a.length - b.length);

/** @param {Grid} grid @param {string[]} states @returns {Tree[]} */
export function tableRules(grid, states) {
  return groups(grid, JSON.stringify).map((indices, position, all) => {
    const chances = new Map(
      states.flatMap((state, i) => (grid.cells[indices[0]][0][i] ? [[state, grid.cells[indices[0]][0][i]]] : [])),
    );
    const [[first, chance] = []] = chances;
    const when = position < all.length - 1 ? condition(grid, indices) : undefined;
    return fields({ when, is: chances.size === 1 && chance === "1" ? first : chances });
  });
}

/** Only the rules of the edited pair of states are written anew, unless a matrix holds every pair at once.
 * @param {Grid} grid @param {string[]} states @param {Tree[]} rules @param {number} row @param {number} column */
export function rateRules(grid, states, rules, row, column) {
  /** @param {number} i @param {number} j */
  const ofPair = (i, j) =>
    groups(grid, (cells) => cells[i][j])
      .map((indices) =>
        fields({ from: states[i], to: states[j], when: condition(grid, indices), rate: grid.cells[indices[0]][i][j] }),
      )
      .filter((rule) => rule.get("rate"));
  if (rules.some((rule) => at(rule, ["matrix"])))
    return states.flatMap((_, i) => states.flatMap((_, j) => ofPair(i, j)));
  /** @param {Tree} rule */
  const isEdited = (rule) => at(rule, ["from"]) === states[row] && at(rule, ["to"]) === states[column];
  const first = rules.findIndex(isEdited);
  return rules.filter((rule) => !isEdited(rule)).toSpliced(first < 0 ? rules.length : first, 0, ...ofPair(row, column));
}
