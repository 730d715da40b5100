// An immediate node written as a gate.

import { set } from "../core/edits.js";
import { GATE_KEYS, gateOf, get, inputsKey, nodes, parentsOf, statesOf } from "../core/study.js";
import { asFields, asList, asText, fields, without } from "../core/tree.js";
import { assignments, condition, formula, notes } from "./fields.js";
import { long } from "./long.js";
import { div, hint, menu, plainly, remover, row } from "./parts.js";

/** @param {string} node */
function inputsOf(node) {
  const given = get("nodes", node, inputsKey(node));
  return given instanceof Map ? [...given.keys()] : asList(given).map(asText);
}

/** Chooses between a table and the kinds of gate. The inputs carry over. @param {string} node */
export function logic(node) {
  const inputs = gateOf(node) ? inputsOf(node) : parentsOf(node);
  /** @type {Record<string, Record<string, Tree>>} */
  const forms = {
    "": {
      states: statesOf(node),
      parents: inputs.filter((input) => nodes().has(input)),
      table: [fields({ is: statesOf(node)[0] })],
    },
    and: { and: inputs },
    or: { or: inputs },
    at_least: { at_least: String(Math.min(2, inputs.length)), of: inputs },
    noisy_or: { noisy_or: new Map(inputs.map((input) => [input, "1"])) },
  };
  const kept = without(asFields(get("nodes", node)), ["table", "parents", ...GATE_KEYS]);
  /** @type {[string, string][]} */
  const options = [
    ["", "A table"],
    ["and", "An AND gate"],
    ["or", "An OR gate"],
    ["at_least", "A voting gate"],
    ["noisy_or", "A noisy OR gate"],
  ];
  return row(
    "logic",
    menu("Logic", options, gateOf(node), (kind) => set(["nodes", node], new Map([...kept, ...fields(forms[kind])]))),
  );
}

/** @param {string} node */
export function gateForm(node) {
  const [kind, path, tripped] = [gateOf(node), ["nodes", node], statesOf(node)[1]];
  const inputsPath = [...path, inputsKey(node)];
  const others = [...nodes().keys()].filter((name) => name !== node);
  const faults = GATE_KEYS.map((key) => notes([...path, key]));
  if (kind === "noisy_or") {
    return [
      hint(`Each input that is ${tripped} makes this node ${tripped} with its own probability, and so does the leak.`),
      assignments(
        "Add an input",
        inputsPath,
        others,
        () => "1",
        (input, inner) => formula(`Strength of ${input}`, inner),
      ),
      row("leak", formula("Leak", [...path, "leak"], { optional: true, placeholder: "0" })),
      faults,
    ];
  }
  const inputs = inputsOf(node);
  const taken = new Set(inputs);
  const line = (/** @type {string} */ input, /** @type {number} */ i) =>
    div(
      "row",
      condition(`Input ${i + 1}`, [...inputsPath, i]),
      remover(`Remove input ${input}`, () => set([...inputsPath, i], undefined)),
    );
  const rest = plainly(others.filter((name) => !taken.has(name)));
  return [
    kind === "at_least" && row("at least", formula("At least", [...path, kind])),
    hint(
      `It is ${tripped} when ${{ and: "all", or: "any" }[kind] ?? "that many"} of these nodes are ${tripped}, or conditions hold.`,
    ),
    long(inputs, line, 34),
    div(
      "row quiet",
      menu("Add an input", [["", "Add an input…"], ...rest], "", (name) => set(inputsPath, [...inputs, name])),
    ),
    faults,
  ];
}
