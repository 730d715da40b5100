// Everything about one node, or one arc.

import { set } from "../core/edits.js";
import { adoptModel, changeKind, connect, disconnect, removeNode, resize } from "../core/nodes.js";
import { pickedNode, state, update } from "../core/state.js";
import {
  GATE_KEYS,
  gateOf,
  get,
  isChecked,
  isImmediate,
  isLinked,
  nodes,
  parameters,
  parentsOf,
  statesOf,
} from "../core/study.js";
import { asText, encode, fields } from "../core/tree.js";
import { h } from "../vendor/preact.js";
import { Name, notes, others, stateDetails, states, text } from "./fields.js";
import { gateForm, logic } from "./gates.js";
import { RuleGrid } from "./grid.js";
import { long } from "./long.js";
import { parameterRow } from "./parameters.js";
import { adder, button, div, focusOn, hint, hue, menu, plainly, remover, row, section, switcher } from "./parts.js";
import { rateRules, tableRules } from "./rules.js";

/** Fields of the model, which can be read but not changed while it lives in another file. @param {...View} children */
export function modelFields(...children) {
  const note = div(
    "note",
    `The model is in ${asText(get("model"))}, which the editor does not change.`,
    button("Copy it into this study", adoptModel, {
      class: "link",
      disabled: !state.checked.model || !isChecked(),
    }),
  );
  return [isLinked() && note, h("fieldset", { disabled: isLinked() }, ...children)];
}

/** @param {string} node */
function stateList(node) {
  const add = () => {
    resize(node);
    focusOn('[aria-label^="Name of state"]');
  };
  // A state's name may be finished while its node's is still on its way to the server.
  const owner = () => (nodes().has(node) ? node : pickedNode());
  const chip = (/** @type {string} */ name, /** @type {number} */ i) =>
    div(
      `chip swatch ${hue(i)}`,
      h(Name, { label: `Name of state ${i + 1}`, kind: "state", name, owner }),
      remover(`Remove state ${name}`, () => resize(node, i)),
    );
  return section(
    "States",
    adder("Add a state", add),
    div("chips", statesOf(node).map(chip)),
    notes(["nodes", node, "states"]),
  );
}

/** @param {string} node */
function parentList(node) {
  const parents = parentsOf(node);
  const taken = new Set([node, ...parents]);
  const rest = [...nodes().keys()].filter((name) => !taken.has(name));
  const chip = (/** @type {string} */ name) =>
    div(
      "chip tag",
      h("span", null, name),
      remover(`Remove parent ${name}`, () => disconnect(name, node)),
    );
  const add =
    rest.length > 0 &&
    div(
      "quiet",
      menu("Add a parent", [["", "Add a parent…"], ...plainly(rest)], "", (name) => connect(name, node)),
    );
  return section("Parents", add, div("row wrap", long(parents, chip, 8)), notes(["nodes", node, "parents"]));
}

/** @param {string} node */
function start(node) {
  const path = ["nodes", node, "initial"];
  const [value, first] = [get(...path), statesOf(node)[0] ?? ""];
  if (Array.isArray(value))
    return section(
      "Start",
      button("Use one distribution", () => set(path, undefined), { class: "link" }),
      tableRules(node, path),
    );
  const byRules = button("Depend on other nodes", () => set(path, [fields({ is: value ?? first })]), { class: "link" });
  const chooser = states("Initial state", path, node, { numbers: true, none: `${first} (the first state)` });
  return section("Start", byRules, row("at time 0", chooser), stateDetails(path, node), notes(path));
}

/** @param {string} node */
export function nodePanel(node) {
  const [path, immediate] = [["nodes", node], isImmediate(node)];
  const form = switcher(["Rules", "Grid"], state.asGrid ? "Grid" : "Rules", (form) =>
    update({ asGrid: form === "Grid" }),
  );
  const rules = () =>
    state.asGrid
      ? h(RuleGrid, { node, key: node })
      : immediate
        ? tableRules(node, [...path, "table"])
        : rateRules(node);
  const words = new Set(encode(get(...path)).split(/[^\p{L}\p{N}_]+/u));
  const used = [...parameters().keys()].filter((name) => words.has(name));
  const known = ["states", "parents", "rates", "table", "initial", "note", ...GATE_KEYS];
  return [
    modelFields(
      div(
        "title",
        h(Name, { label: "Name of the node", kind: "node", name: node }),
        switcher(["Delayed", "Immediate"], immediate ? "Immediate" : "Delayed", (kind) =>
          changeKind(node, kind === "Immediate"),
        ),
        button("Delete the node", () => removeNode(node), { icon: "trash", bare: true }),
      ),
      notes(path, ...known.map((key) => [key])),
      stateList(node),
      parentList(node),
      immediate && (gateOf(node) || statesOf(node).length === 2) && h("section", null, logic(node)),
      gateOf(node) ? gateForm(node) : section(immediate ? "Table" : "Rates", form, rules()),
      !immediate && start(node),
      h(
        "section",
        null,
        row("note", text("Note", [...path, "note"], { optional: true, placeholder: "shown with the answers" })),
      ),
      others(path, known),
    ),
    used.length > 0 && section("Parameters", null, used.map(parameterRow)),
  ];
}

/** @param {string} parent @param {string} child */
export function arcPanel(parent, child) {
  const rules = (state.checked.parents.get(child)?.get(parent) ?? []).filter(([key]) => key !== "parents").length;
  return modelFields(
    div(
      "title",
      h("h2", null, `${parent} → ${child}`),
      button("Delete the arc", () => disconnect(parent, child), { icon: "trash", bare: true }),
    ),
    hint(
      rules
        ? `${parent} is mentioned in ${rules} of the rules of ${child}. Deleting the arc deletes those.`
        : `No rule of ${child} mentions ${parent} yet.`,
    ),
  );
}
