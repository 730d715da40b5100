// What is on the canvas: cards and their arcs, and a sketch of the rest of a large network.

import { nodeId, resultOf } from "../core/answering.js";
import { bentArcs } from "../core/bends.js";
import { carded, positions, sizeOf } from "../core/positions.js";
import { derived, pickedNode, state } from "../core/state.js";
import { faults, faultsWithin, gateOf, get, isImmediate, statesOf } from "../core/study.js";
import { now } from "../core/times.js";
import { asText, encode } from "../core/tree.js";
import { h } from "../vendor/preact.js";
import { Arc, Card } from "./cards.js";
import { memo } from "./parts.js";

/** @typedef {{name: string, point: Point, connecting: boolean}} Drag */

/** @param {string} name */
export const isSought = (name) => name.toLowerCase().includes(state.search.toLowerCase());

/** @param {string} name */
const lookOf = (name) =>
  [
    isImmediate(name) ? "immediate" : "delayed",
    faults().length > 0 && faultsWithin(["nodes", name]).length > 0 && "faulty",
    !isSought(name) && "dimmed",
  ]
    .filter(Boolean)
    .join(" ");

/** A few paths for thousands of nodes, which a browser draws far sooner than an element for each. */
const sketch = derived(
  () => [positions(), carded(), state.checked.parents, faults().length && faults(), state.search],
  () => {
    const rest = new Map([...positions()].filter(([name]) => !carded().has(name)));
    const lines = [...state.checked.parents].flatMap(([child, parents]) =>
      [...parents.keys()].flatMap((parent) =>
        rest.has(parent) && rest.has(child) ? `M${rest.get(parent)} ${rest.get(child)}` : [],
      ),
    );
    const box = (/** @type {[string, Point]} */ [name, [x, y]]) => {
      const [width, height] = sizeOf(name);
      return `M${x - width / 2} ${y - height / 2}h${width}v${height}h${-width}z`;
    };
    const kinds = [...Map.groupBy(rest, ([name]) => lookOf(name))];
    return h(
      "g",
      { class: "sketch" },
      h("path", { class: "lines", d: lines.join("") }),
      kinds.map(([look, nodes]) => h("path", { class: look, d: nodes.map(box).join("") })),
    );
  },
);

/** @param {string} name @param {Point} point */
function card(name, [x, y]) {
  const { answer, failure, fresh } = resultOf(nodeId(name, state.past));
  const gate = gateOf(name);
  return h(Card, {
    key: name,
    name,
    x,
    y,
    height: sizeOf(name)[1],
    look: `${lookOf(name)} ${pickedNode() === name ? "picked" : ""} ${fresh ? "" : "stale"}`,
    states: encode(statesOf(name)),
    gate: gate === "at_least" ? `≥ ${asText(get("nodes", name, gate))}` : gate.replace("_", " "),
    answer,
    failure,
    time: now(),
  });
}

/** @param {string} name @param {Drag | null} drag */
const placeOf = (name, drag) => (drag?.name === name && !drag.connecting ? drag.point : positions().get(name));

const Arcs = memo(
  /** @param {{arcs: ReturnType<typeof bentArcs>, picked: Picked | null, drag: Drag | null}} properties */
  ({ arcs, picked, drag }) => {
    /** @param {string} name @param {Point} end @param {number} h2 */
    const between = (name, [x2, y2], h2) => {
      const [x1, y1] = placeOf(name, drag) ?? [x2, y2];
      return { x1, y1, h1: sizeOf(name)[1], x2, y2, h2 };
    };
    /** @param {(typeof arcs)[0]} arc */
    const drawn = ({ parent, child, places, bend }) => {
      const end = placeOf(child, drag);
      if (!end || !positions().has(parent)) return null;
      const lit =
        picked?.kind === "arc"
          ? picked.parent === parent && picked.child === child
          : [parent, child].includes(pickedNode());
      const look = `${lit ? "lit" : ""} ${places.every(([key]) => key === "initial") ? "initial" : ""}`;
      return h(Arc, {
        key: `${parent}\0${child}`,
        ...between(parent, end, sizeOf(child)[1]),
        bend,
        look,
        parent,
        child,
      });
    };
    return [
      arcs.map(drawn),
      drag?.connecting && h(Arc, { ...between(drag.name, drag.point, 0), bend: 0, look: "lit drawn" }),
    ];
  },
);

/** @param {Drag | null} drag */
export const drawing = (drag) => [
  h("svg", { class: "arcs" }, sketch(), h(Arcs, { arcs: bentArcs(), picked: state.picked, drag })),
  [...carded()].flatMap((name) => {
    const point = placeOf(name, drag);
    return point ? card(name, point) : [];
  }),
];
