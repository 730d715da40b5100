// Where the nodes are drawn. Only the study's `layout` key holds this, and only once the user has moved something.

import { follow } from "./checking.js";
import { edit } from "./edits.js";
import { call } from "./server.js";
import { derived, pickedNode, state, update } from "./state.js";
import { get, isChecked, isImmediate, isNet, nodes, parentsOf, statesOf } from "./study.js";
import { asList, asNumber, at, put } from "./tree.js";

export const WIDTH = 184;
export const MAX_ROWS = 8;
const GAP = 60;
/** More cards than this on one screen are too small to read. */
const MAX_CARDS = 400;

/** @param {string} node @returns {Point} */
export const sizeOf = (node) => [WIDTH, 40 + 20 * Math.min(statesOf(node).length, MAX_ROWS)];

/** The nodes' names, kinds and sizes as one text, which stays the same while rates are typed. */
const outline = derived(
  () => [nodes(), state.checked.states],
  () => JSON.stringify([...nodes().keys()].map((name) => [name, isImmediate(name), sizeOf(name)[1]])),
);

/** The centre of each node that has a place. */
export const positions = derived(
  () => [outline(), get("layout", "positions"), state.arranged],
  () => {
    /** @type {Map<string, Point>} */
    const placed = new Map();
    for (const name of nodes().keys()) {
      const [x, y] = asList(get("layout", "positions", name)).map(asNumber);
      const point = Number.isFinite(x + y) ? /** @type {Point} */ ([x, y]) : state.arranged.get(name);
      if (point) placed.set(name, point);
    }
    return placed;
  },
);

/** Whether a node at this centre reaches between the corners. @param {string} name @param {Point} centre @param {Point[]} corners */
export const reaches = (name, centre, [low, high = low], margin = 0) =>
  centre.every((x, axis) => Math.max(low[axis] - x, x - high[axis]) <= sizeOf(name)[axis] / 2 + margin);

/** The nodes that have a card with their probabilities. The rest of a large network is only sketched. */
export const carded = derived(
  () => (nodes().size <= MAX_CARDS ? [outline()] : [positions(), state.view, pickedNode()]),
  () => {
    if (nodes().size <= MAX_CARDS) return new Set(nodes().keys());
    const { view } = state;
    const seen = [...positions()].flatMap(([name, centre]) => (view && reaches(name, centre, view, GAP) ? name : []));
    return new Set([...(seen.length <= MAX_CARDS ? seen : []), pickedNode()].filter((name) => nodes().has(name)));
  },
);

/** The study with these nodes moved, and the others pinned where they are.
 * @param {Fields} study @param {Iterable<[string, Point]>} moved */
export function placing(study, moved) {
  const all = [...positions(), ...moved].map(([name, point]) => [name, point.map((x) => String(Math.round(x)))]);
  const kept = at(study, ["layout", "positions"]);
  return put(
    study,
    ["layout", "positions"],
    new Map([...(kept instanceof Map ? kept : []), .../** @type {[string, Tree][]} */ (all)]),
  );
}

/** @param {string[]} names @returns {Promise<Map<string, Point>>} */
async function arranged(names) {
  const sizes = new Map(names.map((name) => [name, sizeOf(name)]));
  const arcs = names.flatMap((child) =>
    parentsOf(child).flatMap((parent) => (sizes.has(parent) ? [[parent, child]] : [])),
  );
  return (await call("arrange", { sizes, arcs })).positions;
}

export async function tidy() {
  const { draftKey } = state;
  const placed = await arranged([...nodes().keys()]);
  if (state.draftKey !== draftKey) return;
  edit((study) => placing(study, placed));
  update({ fits: state.fits + 1 });
}

export function keepArranging() {
  follow(
    () => (isChecked() && !isNet() && positions().size < nodes().size ? positions() : null),
    async (placed) => {
      const fresh = await arranged([...nodes().keys()].filter((name) => !placed.has(name)));
      if (placed !== positions()) return;
      const bottom = [...placed].reduce((most, [name, [, y]]) => Math.max(most, y + sizeOf(name)[1] / 2 + GAP), 0);
      const arrangement = new Map(state.arranged);
      for (const [name, [x, y]] of fresh) arrangement.set(name, [x, y + bottom]);
      update({ arranged: arrangement, fits: state.fits + 1 });
    },
  );
}
