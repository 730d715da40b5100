// A query's answer at several values of one parameter.

import { resultOf, sweepOf } from "../core/answering.js";
import { shown } from "../core/numbers.js";
import { state, update } from "../core/state.js";
import { get, parameters } from "../core/study.js";
import { asNumber } from "../core/tree.js";
import { h } from "../vendor/preact.js";
import { div, menu, plainly, remover, row, typed } from "./parts.js";
import { barChart, lastOf } from "./results.js";

const FACTORS = [0.1, 0.2, 0.5, 1, 2, 5, 10];

/** @param {string} name Of the query. */
export function sweepForm(name) {
  /** @param {string} parameter @param {string} values */
  const sweep = (parameter, values) => update({ sweeps: new Map(state.sweeps).set(name, { parameter, values }) });
  const parameter = sweepOf(name)?.parameter;
  if (parameter) {
    const onInput = (/** @type {Event} */ event) => sweep(parameter, typed(event));
    return row(
      `${parameter} over`,
      h("input", {
        class: "formula",
        "aria-label": "Values to sweep",
        "data-unsaved": true,
        value: state.sweeps.get(name)?.values,
        onInput,
      }),
      remover("End the sweep", () => sweep("", "")),
    );
  }
  /** @param {string} chosen */
  const begin = (chosen) =>
    sweep(chosen, FACTORS.map((factor) => shown(factor * (asNumber(parameters().get(chosen)) || 1))).join(", "));
  const free = [...parameters().keys()].filter((other) => get("queries", name, "set", other) === undefined);
  return (
    free.length > 0 &&
    div("row quiet", menu("Sweep a parameter", [["", "Sweep a parameter…"], ...plainly(free)], "", begin))
  );
}

/** @param {string} name Of the query. */
export function sweepResults(name) {
  const sweep = sweepOf(name);
  if (!sweep) return null;
  const runs = sweep.runs
    .map(({ id, value }) => ({ label: `${sweep.parameter} = ${value}`, ...resultOf(id) }))
    .filter(({ fresh }) => fresh);
  const answered = runs.flatMap(({ label, answer }) => (answer ? { label, ...answer } : []));
  return div(
    "sweep-results",
    h("h4", null, `How ${lastOf(answered[0]?.axes ?? [])} follows ${sweep.parameter}`),
    barChart(
      answered.map(({ label, value, error }) => ({ label, value: Number(value.at(-1)), error: Number(error.at(-1)) })),
    ),
    runs.map(({ label, failure }) => failure && h("p", { class: "fault", role: "alert" }, `${label}: ${failure}`)),
  );
}
