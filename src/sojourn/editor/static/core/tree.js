// Reading and changing a study's data. Nothing is changed in place, so undo is free and identity tells what changed.

/** @param {Tree | null | undefined} tree @param {Path} path @returns {Tree | undefined} */
export function at(tree, path) {
  let part = tree ?? undefined;
  for (const step of path) {
    if (typeof step === "number") part = Array.isArray(part) ? part[step] : undefined;
    else part = part instanceof Map ? part.get(step) : undefined;
  }
  return part;
}

/** @param {Tree | undefined} tree */
export const asText = (tree) => (typeof tree === "string" ? tree : "");

/** @param {Tree | undefined} tree @returns {Tree[]} */
export const asList = (tree) => (Array.isArray(tree) ? tree : []);

/** @param {Tree | null | undefined} tree @returns {Fields} */
export const asFields = (tree) => (tree instanceof Map ? tree : new Map());

/** @param {Tree | undefined} tree */
export const asNumber = (tree) => (asText(tree).trim() ? Number(tree) : Number.NaN);

/** For the format's own keys only: an object would reorder names that look like numbers.
 * @param {Record<string, Tree | undefined>} object @returns {Fields} */
export const fields = (object) =>
  new Map(Object.entries(object).flatMap(([key, value]) => (value === undefined ? [] : [[key, value]])));

/** Where a new key goes, so that a file reads in the usual order however it was built. */
const KEY_ORDER = [
  ...["format", "name", "time_unit", "model", "parameters", "set", "nodes", "rewards", "evidence", "actions"],
  ...["queries", "engine", "tolerance", "absolute_tolerance", "seed", "time_limit", "memory", "layout"],
];

/** A copy with `value` at `path`, or with nothing there.
 * @param {Tree | undefined} tree @param {Path} path @param {Tree | undefined} value @returns {Tree} */
function replaced(tree, [step, ...rest], value) {
  const inner = rest.length ? replaced(at(tree, [step]), rest, value) : value;
  if (typeof step === "number") return asList(tree).toSpliced(step, 1, ...(inner === undefined ? [] : [inner]));
  const copy = new Map(asFields(tree));
  if (inner === undefined) copy.delete(step);
  else copy.set(step, inner);
  return copy;
}

/** @param {Fields} study @param {Path} path @param {Tree | undefined} value @returns {Fields} */
export function put(study, path, value) {
  if (at(study, path) === value) return study;
  const entries = [...asFields(replaced(study, path, value))];
  const rank = KEY_ORDER.indexOf(String(path[0]));
  const later = entries.findIndex(([key]) => KEY_ORDER.indexOf(key) > rank);
  if (!study.has(String(path[0])) && later >= 0) entries.splice(later, 0, ...entries.splice(-1));
  return new Map(entries);
}

/** @param {Fields} tree @param {string[]} keys @returns {Fields} */
export const without = (tree, keys) => new Map([...tree].filter(([key]) => !keys.includes(key)));

/** The path as the library spells it in a fault. @param {Path} path */
export const spelt = (path) =>
  path.map((step, i) => (typeof step === "number" ? `[${step}]` : i ? `.${step}` : step)).join("");

/** @param {string} inner @param {string} outer */
export const isWithin = (inner, outer) =>
  inner === outer || inner.startsWith(`${outer}.`) || inner.startsWith(`${outer}[`);

/** @param {string} stem @param {(name: string) => boolean} taken */
export function unused(stem, taken) {
  let count = 1;
  while (taken(stem + count)) count += 1;
  return stem + count;
}

const PAIRS = "$pairs";

/** Longer texts are put together anew, since every step of the undo history would keep its own. */
const MAX_REMEMBERED = 10_000;

/** @type {WeakMap<object, string>} */
const encoded = new WeakMap();

/** As JSON. The parts that an edit left alone are not written again. @param {unknown} part @returns {string} */
export function encode(part) {
  if (!(part instanceof Object)) return JSON.stringify(part ?? null);
  const text = encoded.get(part) ?? written(part);
  if (text.length <= MAX_REMEMBERED) encoded.set(part, text);
  return text;
}

/** @param {object} part */
function written(part) {
  if (Array.isArray(part)) return `[${part.map(encode)}]`;
  if (part instanceof Map)
    return `{"${PAIRS}":[${[...part].map(([key, value]) => `[${encode(key)},${encode(value)}]`)}]}`;
  return `{${Object.entries(part).map(([key, value]) => `${encode(key)}:${encode(value)}`)}}`;
}

/** A reviver in JSON.parse would take several times as long. @param {any} part @returns {any} */
function revived(part) {
  if (!(part instanceof Object)) return part;
  if (Array.isArray(part)) return part.map(revived);
  return part[PAIRS] ? new Map(revived(part[PAIRS])) : Object.fromEntries(revived(Object.entries(part)));
}

/** @param {string} text */
export const decode = (text) => revived(JSON.parse(text));

/** As ordinary JSON, which is a study file too. @param {Tree} tree @returns {string} */
export function toJson(tree) {
  if (typeof tree === "string") return JSON.stringify(tree);
  if (Array.isArray(tree)) return `[${tree.map(toJson).join(", ")}]`;
  return `{${[...tree].map(([key, value]) => `${toJson(key)}: ${toJson(value)}`).join(", ")}}`;
}
