// Curves over time, with their error bands and the evidence marked.

import { caption, kindOf } from "../core/evidence.js";
import { measured, shown, ticks } from "../core/numbers.js";
import { actions, observations } from "../core/study.js";
import { timesOf } from "../core/times.js";
import { asText, at } from "../core/tree.js";
import { Component, createRef, h } from "../vendor/preact.js";
import { glyph } from "./marks.js";
import { check, div, hue, memo } from "./parts.js";

const [HEIGHT, TOP, BOTTOM, LEFT, RIGHT] = [190, 20, 22, 58, 20];
const MAX_MARKS = 200;
const MAX_DOTS = 30;

/** @typedef {{label: string, colour: number, dashed?: boolean, value: number[], error: number[]}} Curve */

/** The vertical axis: logarithmic on request, from 0 otherwise. @param {Curve[]} curves @param {boolean} log */
function scale(curves, log) {
  const all = curves.flatMap(({ value, error }) => value.flatMap((x, i) => (log ? [x] : [x - error[i], x + error[i]])));
  const values = all.filter((x) => Number.isFinite(x) && (!log || x > 0)).map((x) => (log ? Math.log10(x) : x));
  const [least, most] = [Math.min, Math.max].map((pick) =>
    values.reduce((a, b) => pick(a, b), log ? (values[0] ?? 0) : 0),
  );
  const [low, high] = log ? [Math.floor(least), Math.floor(most) + 1] : [least, most > least ? most : least + 1];
  const marks = ticks(low, high, 5.5).filter((x) => !log || Number.isInteger(x));
  /** @param {number} value */
  const y = (value) =>
    HEIGHT -
    BOTTOM -
    ((HEIGHT - TOP - BOTTOM - 6) * (Math.max(log ? Math.log10(Math.max(value, 0)) : value, low) - low)) / (high - low);
  return { y, marks: marks.map((x) => (log ? 10 ** x : x)) };
}

/** @param {(time: number) => number} x @param {number} first @param {number} last */
function evidence(x, first, last) {
  const seen = observations().map((entry) => ({ entry, times: timesOf(entry) }));
  const done = actions()
    .flatMap(timesOf)
    .map((time) => ({ entry: null, times: [time] }));
  const inside = [...seen, ...done].filter(({ times }) => times[0] <= last && (times[1] ?? times[0]) >= first);
  if (inside.length > MAX_MARKS)
    return h("text", { x: x(first), y: 12 }, `${inside.length} observations and actions, too many to mark`);
  const middles = inside.map(
    ({ times }) => (x(Math.max(times[0], first)) + x(Math.min(times[1] ?? times[0], last))) / 2,
  );
  return inside.map(({ entry, times }, i) => {
    const [kind, words] = entry
      ? [kindOf(entry), `${asText(entry.get("node"))}: ${caption(entry)}`]
      : ["action", "action"];
    const room =
      Math.min(x(last) + RIGHT, ...middles.filter((other, j) => j !== i && other >= middles[i])) - middles[i];
    const [left, right] = [x(Math.max(times[0], first)), x(Math.min(times[1] ?? times[0], last))];
    const place =
      right > left
        ? h("rect", { x: left, y: TOP, width: right - left, height: HEIGHT - TOP - BOTTOM })
        : h("path", { class: "stem", d: `M${left} ${TOP - 4}V${HEIGHT - BOTTOM}` });
    return h(
      "g",
      { class: "seen plain" },
      h("title", null, words),
      place,
      h("g", { class: "glyph", transform: `translate(${middles[i]} 9) scale(.85)` }, glyph(kind)),
      room > 16 + 6 * words.length && h("text", { x: middles[i] + 8, y: 13 }, words),
    );
  });
}

/** @param {number[]} times @param {number} width @returns {(time: number) => number} */
const across = (times, width) => (time) =>
  LEFT + ((width - LEFT - RIGHT) * (time - times[0])) / (times[times.length - 1] - times[0]);

/** Of the points within one pixel, the first, the lowest, the highest and the last, which draw the same line as all.
 * @param {number[][]} pixels @param {number[]} values */
const telling = (pixels, values) =>
  pixels.flatMap((own) => {
    const extremes = [1, -1].map((sign) => own.reduce((a, b) => (sign * values[b] > sign * values[a] ? b : a)));
    return [...new Set([own[0], ...extremes.sort((a, b) => a - b), own[own.length - 1]])];
  });

/** All that does not follow the pointer. */
const Plot = memo(
  /** @param {{times: number[], curves: Curve[], past: boolean, width: number, log: boolean}} properties */
  ({ times, curves, past, width, log }) => {
    const [first, last, x] = [times[0], times[times.length - 1], across(times, width)];
    const { y, marks } = scale(curves, log);
    const pixels = [...Map.groupBy(times.keys(), (i) => Math.floor(x(times[i]))).values()];
    // A line across a leap would show a ramp that is not there, unless its two ends are at the leap itself.
    const leaps = [...actions(), ...(past ? observations() : [])].flatMap((entry) =>
      timesOf(entry).slice(0, at(entry, ["during"]) ? 1 : undefined),
    );
    /** @param {number} i */
    const isAfterLeap = (i) =>
      x(times[i]) - x(times[i - 1]) > 1 &&
      leaps.length <= MAX_MARKS &&
      leaps.some((leap) => times[i - 1] < leap && leap <= times[i]);
    /** @param {number[]} values @param {number} i */
    const point = (values, i) => `${x(times[i]).toFixed(1)},${y(values[i]).toFixed(1)}`;
    /** @param {number[]} values */
    const outline = (values) =>
      telling(pixels, values).flatMap((i) => (Number.isFinite(values[i]) ? point(values, i) : []));
    /** @param {Curve} curve */
    const drawn = ({ colour, dashed, value, error }) => {
      const [above, below] = [1, -1].map((sign) => outline(value.map((middle, i) => middle + sign * error[i])));
      const isDrawable = (/** @type {number} */ i) => Number.isFinite(value[i]) && (!log || value[i] > 0);
      const d = telling(pixels, value)
        .flatMap((i, k, kept) =>
          isDrawable(i) ? `${isDrawable(kept[k - 1]) && !isAfterLeap(i) ? "L" : "M"}${point(value, i)}h0` : [],
        )
        .join("");
      return h(
        "g",
        { class: hue(colour) },
        h("polygon", { class: "band", points: [...above, ...below.reverse()].join(" ") }),
        h("path", { class: `curve ${dashed ? "dashed" : ""}`, d }),
        times.length <= MAX_DOTS && h("path", { class: "dots", d: d.replaceAll("L", "M") }),
      );
    };
    return [
      marks.map((value) => [
        h("path", { class: "gridline", d: `M${LEFT} ${y(value)}H${width - RIGHT}` }),
        h("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, shown(value, 3)),
      ]),
      ticks(first, last, width / 70).map((time) =>
        h("text", { x: x(time), y: HEIGHT - 5, "text-anchor": "middle" }, shown(time)),
      ),
      evidence(x, first, last),
      curves.map(drawn),
    ];
  },
);

/** @extends {Component<{times: number[], curves: Curve[], label: string, past: boolean, time?: number},
 *   {width: number, hover: number, log: boolean}>} */
export class Chart extends Component {
  state = { width: 0, hover: -1, log: false };
  /** @type {import("preact").RefObject<HTMLDivElement>} */
  frame = createRef();
  watcher = new ResizeObserver(([{ contentRect }]) => this.setState({ width: contentRect.width }));

  componentDidMount() {
    if (this.frame.current) this.watcher.observe(this.frame.current);
  }

  componentWillUnmount() {
    this.watcher.disconnect();
  }

  /** @param {number} index */
  plot(index) {
    const [{ times, curves, label, past }, { width, log }] = [this.props, this.state];
    const x = across(times, width);
    /** @param {PointerEvent} event */
    const onPointerMove = (event) => {
      const pointer = event.clientX - (this.frame.current?.getBoundingClientRect().left ?? 0);
      const away = times.map((time) => Math.abs(x(time) - pointer));
      this.setState({ hover: away.reduce((best, distance, i) => (distance <= away[best] + 0.01 ? i : best), 0) });
    };
    return h(
      "svg",
      {
        width,
        height: HEIGHT,
        role: "img",
        "aria-label": label,
        onPointerMove,
        onPointerLeave: () => this.setState({ hover: -1 }),
      },
      h(Plot, { times, curves, past, width, log }),
      h("path", { class: "reading", d: `M${x(times[index])} ${TOP}V${HEIGHT - BOTTOM}` }),
    );
  }

  render() {
    const [{ times, curves, time }, { width, hover, log }] = [this.props, this.state];
    const index = [hover, times.indexOf(time ?? -1), times.length - 1].find((i) => i >= 0 && i < times.length) ?? 0;
    const key = (/** @type {Curve} */ { label, colour, dashed, value, error }) =>
      h(
        "span",
        { class: `swatch ${hue(colour)} ${dashed ? "hollow" : ""}` },
        label,
        h("b", null, measured(value[index], error[index])),
        error[index] > 1e-6 * Math.max(Math.abs(value[index]), 1e-6) && ` ± ${shown(error[index], 1)}`,
      );
    const toggle = check("log", log, () => this.setState({ log: !log }));
    return div(
      "chart",
      h("div", { ref: this.frame, style: { height: `${HEIGHT}px` } }, width > LEFT + RIGHT && this.plot(index)),
      div("legend", h("span", null, `At ${shown(times[index])}`), curves.map(key), div("grow"), toggle),
    );
  }
}
