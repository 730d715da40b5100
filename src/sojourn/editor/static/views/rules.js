// A node's rates or table, as a list of rules.

import { set } from "../core/edits.js";
import { get, statesOf } from "../core/study.js";
import { asFields, asList, asText, at, fields, without } from "../core/tree.js";
import { h } from "../vendor/preact.js";
import { formula, notes, others, ownNotes, stateDetails, states, when } from "./fields.js";
import { long } from "./long.js";
import { adder, button, div, focusOn, hint, menu, remover, row } from "./parts.js";

const CELLS_IN_A_STRETCH = 500;

/** Entries in boxes that can be reordered and removed. @param {Path} path @param {(path: Path) => View} body */
export function boxes(path, body) {
  const entries = asList(get(...path));
  /** @param {Tree} entry @param {number} i */
  const box = (entry, i) => {
    const raise = () => set(path, entries.toSpliced(i - 1, 2, entry, entries[i - 1]));
    const tools = [
      remover("Remove the rule", () => set([...path, i], undefined)),
      i > 0 && button("Move up", raise, { icon: "up", bare: true }),
    ];
    return div("rule", div("body", body([...path, i]), notes([...path, i])), div("tools", tools));
  };
  return [long(entries, box, 100), ownNotes(path)];
}

/** @param {string[]} names @param {(i: number, j: number) => View} cell */
export function matrix(names, cell) {
  const line = (/** @type {string} */ name, /** @type {number} */ i) =>
    h(
      "tr",
      null,
      h("th", null, name),
      names.map((_, j) => h("td", null, cell(i, j))),
    );
  return div(
    "scroll",
    h(
      "table",
      { class: "matrix" },
      h(
        "tr",
        null,
        h("th", { class: "corner" }, "from \\ to"),
        names.map((name) => h("th", null, name)),
      ),
      long(names, line, 31, "tbody", Math.ceil(CELLS_IN_A_STRETCH / names.length)),
    ),
  );
}

/** @type {Map<string, {label: string, start: Tree}>} How long a jump takes: a rate, or a duration with a shape. */
const PACES = new Map([
  ["rate", { label: "at rate", start: "" }],
  ["erlang", { label: "Erlang", start: fields({ phases: "2", mean: "" }) }],
  ["weibull", { label: "Weibull", start: fields({ shape: "2", scale: "" }) }],
  ["lognormal", { label: "log-normal", start: fields({ sigma: "0.5", median: "" }) }],
]);

/** @param {Path} path */
function pace(path) {
  const rule = asFields(get(...path));
  const kind = [...PACES.keys()].find((key) => rule.has(key)) ?? "rate";
  /** @param {string} next */
  const change = (next) => set(path, without(rule, [kind]).set(next, PACES.get(next)?.start ?? ""));
  const chooser = div(
    "quiet label",
    menu(
      "Kind of duration",
      [...PACES].map(([key, { label }]) => [key, label]),
      kind,
      change,
    ),
  );
  if (kind === "rate")
    return div("row", chooser, formula("Rate", [...path, kind], { placeholder: "a number, a formula, or inf" }));
  const keys = [...asFields(rule.get(kind)).keys()];
  return div(
    "row duration",
    chooser,
    keys.map((key) => h("label", null, key, formula(key, [...path, kind, key]))),
  );
}

/** @param {string} node @param {Path} path */
function rateRule(node, path) {
  const names = statesOf(node);
  const rule = get(...path);
  if (at(rule, ["matrix"])) {
    const cells = matrix(names, (i, j) => formula(`${names[i]} to ${names[j]}`, [...path, "matrix", i, j]));
    return [cells, when(path), others(path, ["matrix", "when"])];
  }
  const alike = asList(get("nodes", node, "rates")).filter((other) =>
    ["from", "to"].every((key) => at(other, [key]) === at(rule, [key])),
  );
  return [
    row("jump", states("From", [...path, "from"], node), "→", states("To", [...path, "to"], node)),
    pace(path),
    when(path, alike.length > 1 ? "in every other case" : "always"),
    others(path, ["from", "to", "when", ...PACES.keys()]),
  ];
}

/** @param {string} node */
export function rateRules(node) {
  const path = ["nodes", node, "rates"];
  const [names, rules] = [statesOf(node), asList(get(...path))];
  const add = () => {
    const taken = new Set(rules.map((rule) => JSON.stringify([at(rule, ["from"]), at(rule, ["to"])])));
    const pairs = names.map((name, i) => [name, names[(i + 1) % names.length]]);
    const [from, to] = pairs.find((pair) => !taken.has(JSON.stringify(pair))) ?? pairs[0] ?? ["", ""];
    set(path, [...rules, fields({ from, to, rate: "" })]);
    focusOn('[aria-label="Rate"]');
  };
  return [
    !rules.length && hint("With no rate, the node stays as it starts."),
    boxes(path, (inner) => rateRule(node, inner)),
    adder("Add a rate", add),
  ];
}

/** @param {string} node @param {Path} path */
export function tableRules(node, path) {
  const rules = asList(get(...path));
  const add = () => {
    const position = rules.length && !asText(at(rules.at(-1), ["when"])) ? rules.length - 1 : rules.length;
    set(path, rules.toSpliced(position, 0, fields({ when: "", is: statesOf(node).at(-1) ?? "" })));
    focusOn('[placeholder="a condition"]');
  };
  /** @param {Path} inner */
  const body = (inner) => [
    when(inner, get(...inner, "when") === "" ? "a condition" : rules.length > 1 ? "in every other case" : "always"),
    row("it is", states("State", [...inner, "is"], node, { numbers: true })),
    stateDetails([...inner, "is"], node),
    others(inner, ["when", "is"]),
  ];
  return [boxes(path, body), adder("Add a rule", add), rules.length > 1 && hint("The first rule that applies wins.")];
}
