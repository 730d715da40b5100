// The nodes and arcs of the canvas. Each is drawn again only when it changes, which keeps hundreds of them fluid.

import { control } from "../core/bends.js";
import { percent, shown } from "../core/numbers.js";
import { MAX_ROWS, WIDTH } from "../core/positions.js";
import { h } from "../vendor/preact.js";
import { div, hue, icon, memo } from "./parts.js";

/** Whether the digits on a card are in doubt. @param {Answer} answer @param {number} value @param {number} error */
const isRough = ({ engine }, value, error) =>
  !["exact", "gspn"].includes(engine) || error > Math.max(1e-4 * value, 1e-12);

const Rows = memo(
  /** `names` is JSON, so that equal lists compare equal. @param {{names: string, answer?: Answer, time: number}} properties */ ({
    names,
    answer,
    time,
  }) => {
    const states = /** @type {string[]} */ (JSON.parse(names));
    const moment = answer?.axes[1].labels.length === states.length ? answer.axes[0].labels.indexOf(time) : -1;
    const listed = states.length > MAX_ROWS ? states.slice(0, MAX_ROWS - 1) : states;
    /** @param {string} state @param {number} i */
    const line = (state, i) => {
      const [value, error] =
        answer && moment >= 0 ? [answer.value, answer.error].map((all) => all[moment * states.length + i]) : [];
      const known = value !== undefined;
      return h(
        "div",
        {
          class: `state ${hue(i)}`,
          "data-state": state,
          title: known ? `${state}: ${shown(value)} ± ${shown(error, 1)} (${answer?.engine})` : state,
        },
        h("span", null, state),
        div("track", h("div", { class: "fill", style: { width: `${100 * (value ?? 0)}%` } })),
        h("b", null, known ? (answer && isRough(answer, value, error) ? "≈" : "") + percent(value) : ""),
      );
    };
    return [
      listed.map(line),
      listed.length < states.length && div("state more", `${states.length - listed.length} more states`),
    ];
  },
);

export const Card = memo(
  /** @param {{name: string, x: number, y: number, height: number, look: string, states: string, gate: string,
   *   answer?: Answer,
   *   failure?: string, time: number}} properties */
  ({ name, x, y, height, look, states, gate, answer, failure, time }) =>
    h(
      "div",
      {
        class: `node ${look}`,
        "data-node": name,
        role: "group",
        "aria-label": `Node ${name}`,
        tabIndex: 0,
        title: failure,
        style: {
          width: `${WIDTH}px`,
          height: `${height}px`,
          transform: `translate(${x - WIDTH / 2}px, ${y - height / 2}px)`,
        },
      },
      h(
        "header",
        { title: name },
        icon(look.includes("immediate") ? "immediate" : "delayed"),
        h("span", { class: "grow" }, name),
        gate && h("small", null, gate),
      ),
      h(Rows, { names: states, answer, time }),
      h("div", { class: "port", title: "Drag to another node to make this one its parent" }),
    ),
);

/** Where the line from a box's centre toward a point leaves the box.
 * @param {Point} centre @param {number} height @param {Point} toward @returns {Point} */
function edge([x, y], height, toward) {
  const [dx, dy] = [toward[0] - x, toward[1] - y];
  const share = height ? Math.min((WIDTH / 2 + 3) / Math.abs(dx), (height / 2 + 3) / Math.abs(dy), 1) : 0;
  return [x + dx * share, y + dy * share];
}

export const Arc = memo(
  /** `h1` and `h2` are the heights of the nodes at its ends.
   * @param {{x1: number, y1: number, h1: number, x2: number, y2: number, h2: number, bend: number, look: string,
   *   parent?: string, child?: string}} properties */
  ({ x1, y1, h1, x2, y2, h2, bend, look, parent, child }) => {
    const via = control([x1, y1], [x2, y2], bend);
    const [start, end] = [edge([x1, y1], h1, via), edge([x2, y2], h2, via)];
    const d = `M${start}Q${via} ${end}`;
    const turn = (Math.atan2(end[1] - via[1], end[0] - via[0]) * 180) / Math.PI;
    return h(
      "g",
      { class: `arc ${look}`, "data-parent": parent, "data-child": child },
      h("path", { class: "reach", d }),
      h("path", { class: "line", d }),
      h("path", { class: "head", d: "M1 0-9-4.5v9z", transform: `translate(${end}) rotate(${turn})` }),
    );
  },
);
