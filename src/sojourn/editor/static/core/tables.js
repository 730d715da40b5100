// Bringing the rows of a table into the study.

import { edit } from "./edits.js";
import { call } from "./server.js";
import { notify, pick, state } from "./state.js";
import { isChecked, isTabled, MODEL_KEYS, study } from "./study.js";
import { asList, put } from "./tree.js";

/** The study with the observations and actions of all these, in order. @param {Fields} before @param {Fields[]} sources */
function holding(before, ...sources) {
  const joined = (/** @type {string} */ key) => sources.flatMap((source) => asList(source.get(key)));
  return ["evidence", "actions"].reduce(
    (copy, key) => put(copy, [key], joined(key).length ? joined(key) : undefined),
    before,
  );
}

/** What holds the study's evidence now. A table's actions take effect before its own. @param {Fields} before */
function sourcesOf(before) {
  const { table } = state.checked;
  if (!isTabled()) return [before];
  if (!table) throw new Error("The study's own table cannot be read; correct that first.");
  if (!isChecked()) throw new Error("The last edit has not been checked yet; try again.");
  return [table, before];
}

/** Copies in the table that `evidence` names, so that its rows can be edited. */
export function adoptTable() {
  edit((before) => holding(before, ...sourcesOf(before)));
  if (state.picked?.kind === "actions") pick(null); // Their order has changed.
}

/** @param {File} file @param {Fields} layout */
export async function importTable(file, layout) {
  const content = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(",").at(-1));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
  const model = new Map([...study()].filter(([key]) => [...MODEL_KEYS, "time_unit"].includes(key)));
  const { draftKey } = state;
  const { table } = await call("table", { model, name: file.name, content, layout });
  if (state.draftKey !== draftKey) return;
  edit((before) => holding(put(before, ["layout", "window"], undefined), ...sourcesOf(before), table));
  const count = table.get("evidence").length;
  notify(`Added ${count} observation${count === 1 ? "" : "s"} from ${file.name}.`);
}
