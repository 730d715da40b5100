// The parameters' values, and what-if values that are tried without changing the study.

import { supposed } from "../core/answering.js";
import { edit, set } from "../core/edits.js";
import { shown } from "../core/numbers.js";
import { state, update } from "../core/state.js";
import { get, isLinked, nodes, parameters } from "../core/study.js";
import { asNumber, asText, put, unused } from "../core/tree.js";
import { h } from "../vendor/preact.js";
import { formula, Name, notes } from "./fields.js";
import { long } from "./long.js";
import { adder, button, div, focusOn, hint, remover, section, typed } from "./parts.js";

/** A value that the study's `set` replaces, or that a linked model holds, is changed in `set`. @param {string} name */
const pathOf = (name) => [isLinked() || get("set", name) !== undefined ? "set" : "parameters", name];

/** @param {string} name */
export function parameterRow(name) {
  const path = pathOf(name);
  const value = formula(`Value of ${name}`, path, {
    optional: isLinked(),
    placeholder: asText(get("parameters", name)) || "a number",
  });
  if (isLinked()) return [div("row pair", h("span", { class: "label" }, name), value), notes(path)];
  const remove = () => edit((study) => put(put(study, ["parameters", name], undefined), ["set", name], undefined));
  return [
    div(
      "row pair",
      h(Name, { label: `Name of parameter ${name}`, kind: "parameter", name }),
      value,
      remover(`Remove parameter ${name}`, remove),
    ),
    notes(path),
  ];
}

/** The slider runs from a tenth of the value to ten times it. @param {string} name */
function trial(name) {
  const base = asNumber(parameters().get(name));
  const tried = state.whatIf.get(name) ?? "";
  /** @param {string} value */
  const suppose = (value) => update({ whatIf: new Map(state.whatIf).set(name, value) });
  /** @param {Event} event */
  const slide = (event) => suppose(Number(typed(event)) ? shown(base * 10 ** Number(typed(event)), 3) : "");
  const position = tried ? Math.log10(Number(tried) / base) || 0 : 0;
  return div(
    "row trial",
    h("span", { class: "label", title: name }, name),
    h("input", {
      type: "range",
      "aria-label": `Scale ${name}`,
      min: -1,
      max: 1,
      step: 0.02,
      value: position,
      disabled: !base,
      onInput: slide,
    }),
    h("input", {
      class: "formula",
      "aria-label": `What if ${name} were`,
      placeholder: asText(parameters().get(name)),
      value: tried,
      onInput: (/** @type {Event} */ event) => suppose(typed(event)),
    }),
  );
}

const dropWhatIf = () => update({ whatIf: new Map() });

/** Goes beside probabilities that are not the study's own. */
export function whatIfLabel() {
  const words = [...supposed()].map(([name, value]) => `${name} = ${value}`).join(", ");
  return words && div("chip what-if", h("span", null, `What if ${words}`), remover("Drop the what-if", dropWhatIf));
}

export function parameterPanel() {
  const names = [...parameters().keys()];
  const add = () => {
    set(["parameters", unused("p", (name) => names.includes(name) || nodes().has(name))], "1");
    focusOn('[aria-label^="Name of parameter"]');
  };
  const keep = () => {
    edit((study) => [...supposed()].reduce((copy, [name, value]) => put(copy, pathOf(name), value), study));
    dropWhatIf();
  };
  const tools =
    supposed().size > 0 &&
    div("row", button("Keep", keep, { class: "link" }), button("Reset", dropWhatIf, { class: "link" }));
  return [
    names.length > 0 &&
      section(
        "What if",
        tools,
        long(names, trial, 34),
        hint("Try other values. The study keeps its own until you press Keep."),
      ),
    section(
      "Values",
      !isLinked() && adder("Add a parameter", add),
      long(names, parameterRow, 34),
      !names.length && hint("Give a number a name, use the name in rates, and you can ask what if it were different."),
    ),
  ];
}
