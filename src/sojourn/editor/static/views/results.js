// An answer in the form that suits it: a number, bars or curves, with its tornado if it has one.

import { measured, shown } from "../core/numbers.js";
import { h } from "../vendor/preact.js";
import { Chart } from "./chart.js";
import { div, hint, hue, memo } from "./parts.js";
import { matrix } from "./rules.js";

const MAX_CURVES = 8;
const MAX_BARS = 40;
const MAX_SWINGS = 15;

/** The labels of every combination of the axes. @param {Axis[]} axes @returns {string[]} */
function labels(axes) {
  /** @param {Axis} axis */
  const along = ({ kind, labels }) =>
    labels.map((label) => {
      if (typeof label === "string") return label;
      return kind === "quantile"
        ? `${shown(100 * label)}%`
        : Number.isFinite(label)
          ? `at ${shown(label)}`
          : "long run";
    });
  return axes
    .map(along)
    .reduce((heads, tails) => heads.flatMap((head) => tails.map((tail) => (head ? `${head}, ${tail}` : tail))), [""]);
}

/** The positions of the largest few, in their own order. @param {number[]} sizes @param {number} most */
const largest = (sizes, most) =>
  [...sizes.keys()]
    .sort((a, b) => sizes[b] - sizes[a])
    .slice(0, most)
    .sort((a, b) => a - b);

/** @param {number} kept @param {number} all */
const cut = (kept, all) => kept < all && hint(`The largest ${kept} of ${all} are shown.`);

/** @param {Answer} answer @param {Answer} [other] @param {number} [time] */
export function curves(answer, other, time) {
  const given = answer.axes[0].labels.map(Number);
  const order = [...given.keys()].filter((i) => Number.isFinite(given[i])).sort((a, b) => given[a] - given[b]);
  const names = labels(answer.axes.slice(1));
  /** @param {number[]} flat @param {number} column */
  const along = (flat, column) => order.map((i) => flat[i * names.length + column]);
  const kept = largest(
    names.map((_, column) => along(answer.value, column).reduce((a, b) => Math.max(a, b))),
    MAX_CURVES,
  );
  /** @param {Answer} source @param {boolean} dashed */
  const lines = (source, dashed) =>
    kept.map((column, colour) => ({
      label: `${names[column]}${dashed ? " what if" : ""}`,
      colour,
      dashed,
      value: along(source.value, column),
      error: along(source.error, column),
    }));
  const limit = given.indexOf(Number.POSITIVE_INFINITY) * names.length;
  return [
    h(Chart, {
      times: order.map((i) => given[i]),
      curves: [...lines(answer, false), ...(other ? lines(other, true) : [])],
      label: answer.title,
      past: answer.past,
      time,
    }),
    limit >= 0 &&
      hint(
        `In the long run: ${kept.map((i) => `${names[i]} ${measured(answer.value[limit + i], answer.error[limit + i])}`).join(", ")}`,
      ),
    cut(kept.length, names.length),
  ];
}

/** @typedef {{label: string, value: number, error: number, colour?: number, more?: View}} Bar */

/** @param {Bar[]} all */
export function barChart(all) {
  const kept = largest(
    all.map(({ value }) => value),
    MAX_BARS,
  ).map((i) => all[i]);
  const most = Math.max(...kept.map(({ value }) => Math.abs(value)).filter(Number.isFinite)) || 1;
  /** @param {Bar} bar */
  const line = ({ label, value, error, colour = 0, more }) =>
    h(
      "tr",
      { class: hue(colour) },
      h("th", { title: label }, label),
      h(
        "td",
        { class: "wide" },
        div("track", h("div", { class: "fill", style: { width: `${100 * Math.min(Math.abs(value) / most, 1)}%` } })),
      ),
      h("td", null, h("b", null, measured(value, error))),
      h("td", { class: "hint" }, `± ${shown(error, 1)}`),
      more,
    );
  return [h("table", { class: "bars" }, kept.map(line)), cut(kept.length, all.length)];
}

/** @param {Answer} answer @param {Answer} [other] */
const bars = ({ axes, value, error }, other) =>
  barChart(
    labels(axes).map((label, i) => ({
      label,
      value: value[i],
      error: error[i],
      colour: axes.length === 1 && axes[0].kind === "state" ? i : 0,
      more: other && h("td", { class: "supposed" }, `what if ${measured(other.value[i], other.error[i])}`),
    })),
  );

/** In words, the answer's last number, which tornadoes and sweeps follow. @param {Axis[]} axes */
export const lastOf = (axes) =>
  axes.length
    ? `the answer (${labels(axes.map((axis) => ({ ...axis, labels: axis.labels.slice(-1) })))})`
    : "the answer";

/** @param {Answer} answer @param {Answer} [other] */
function intensities({ axes, value, error }, other) {
  const names = axes[0].labels.map(String);
  return matrix(names, (i, j) => {
    const k = i * names.length + j;
    return [
      h("b", { title: `± ${shown(error[k], 1)}` }, measured(value[k], error[k])),
      other && div("supposed", measured(other.value[k], other.error[k])),
    ];
  });
}

/** @param {Answer} answer */
const figure = ({ value, error }, look = "") =>
  div(
    `figure ${look}`,
    look && h("span", null, "what if"),
    h("output", null, measured(value[0], error[0])),
    h("span", null, `± ${shown(error[0], 1)}`),
  );

/** Of the answer's last number, the most influential parameter first. @param {Answer} answer */
function tornado({ gradient, axes }) {
  const all = gradient.map(({ parameter, value, elasticity }) => ({
    parameter,
    slope: Number(value.at(-1)),
    size: Number(elasticity.at(-1)),
  }));
  const ranked = all.sort((a, b) => Math.abs(b.size || 0) - Math.abs(a.size || 0)).slice(0, MAX_SWINGS);
  const most = Math.abs(ranked[0]?.size) || 1;
  const line = (/** @type {(typeof all)[0]} */ { parameter, slope, size }) =>
    h(
      "tr",
      { class: hue(size < 0 ? 0 : 1) },
      h("th", { title: parameter }, parameter),
      h(
        "td",
        { class: "wide" },
        div(
          "swing",
          h("div", {
            class: "fill",
            style: { width: `${(50 * Math.abs(size || 0)) / most}%`, [size < 0 ? "right" : "left"]: "50%" },
          }),
        ),
      ),
      h("td", null, h("b", null, Number.isNaN(size) ? "undefined" : `${size > 0 ? "+" : ""}${shown(size, 3)}%`)),
      h("td", { class: "hint" }, `slope ${shown(slope, 4)}`),
    );
  return div(
    "tornado",
    h("h4", null, `How ${lastOf(axes)} moves when each of these rises by 1%`),
    h("table", { class: "bars" }, ranked.map(line)),
    cut(ranked.length, all.length),
  );
}

/** `supposed` is the same under the what-if values. `seen` and `done` are marked on curves. */
export const Result = memo(
  /** @param {{answer: Answer, supposed?: Answer, seen: Fields[], done: Fields[]}} properties */ ({
    answer,
    supposed,
  }) => {
    const other = supposed?.value.length === answer.value.length ? supposed : undefined;
    const [first] = answer.axes;
    const isCurve = first?.kind === "time" && new Set(first.labels.filter(Number.isFinite)).size > 3;
    const body =
      first?.kind === "from"
        ? intensities(answer, other)
        : isCurve
          ? curves(answer, other)
          : first
            ? bars(answer, other)
            : div("row wrap figures", figure(answer), other && figure(other, "supposed"));
    return [
      div("row caption", h("span", { class: "grow" }, answer.title), h("span", { class: "badge" }, answer.engine)),
      body,
      answer.notes.map((note) => hint(note)),
      answer.gradient.length > 0 && tornado(answer),
    ];
  },
);
