// A lane for each node, on which evidence is marked, under the slider that picks the time.

import { edit, set } from "../core/edits.js";
import { caption, claim, KINDS, keepingSpan, kindOf, mark, TABLED } from "../core/evidence.js";
import { clamp, clean, shown, ticks } from "../core/numbers.js";
import { derived, notify, pick, pickedNode, state, update } from "../core/state.js";
import { actions, faults, get, isImmediate, isTabled, nodes, observations, statesOf } from "../core/study.js";
import { now, shareOf, span, stops, timeAt, timesOf } from "../core/times.js";
import { asFields, asText, fields, put } from "../core/tree.js";
import { Component, h } from "../vendor/preact.js";
import { long } from "./long.js";
import { glyphIcon } from "./marks.js";
import { button, div, hue, icon, memo, menu, switcher, track, typed } from "./parts.js";

/** Marks closer than this share of the span are drawn as one. */
const GRAIN = 1 / 300;
/** In pixels, as the styles have them. */
const [RULER, LANE] = [40, 28];

/** @typedef {{kind: "evidence" | "actions", index: number, shape: string, start: number, end: number | null,
 *   words: string, colour: string, faulty: boolean, twins: number[]}} Mark `twins` are the entries at the very same times. */

/** @param {number} share */
const percent = (share) => `${100 * clamp(share, 0, 1)}%`;

/** The entries that have faults, as one text, which stays the same through faults elsewhere. */
const faultyEntries = () =>
  faults()
    .flatMap(({ path }) => /^(?:evidence|actions)\[\d+\]/.exec(path) ?? [])
    .join();

/** The marks by lane; the actions' lane is null. */
const lanes = derived(
  () => [observations(), actions(), nodes(), state.checked.states, faultyEntries()],
  () => {
    /** @type {Map<string | null, Mark[]>} */
    const all = new Map([...nodes().keys(), null].map((lane) => [lane, []]));
    const faulty = new Set(faultyEntries().split(","));
    for (const [index, seen] of observations().entries()) {
      const [node, [start, end = null]] = [asText(seen.get("node")), timesOf(seen)];
      const state = statesOf(node).indexOf(asText(seen.get("is") ?? seen.get("is_not") ?? seen.get("to")));
      const look = { twins: [], shape: kindOf(seen), words: caption(seen), colour: state < 0 ? "plain" : hue(state) };
      all.get(node)?.push({ kind: "evidence", index, start, end, ...look, faulty: faulty.has(`evidence[${index}]`) });
    }
    for (const [index, action] of actions().entries()) {
      const words = [...asFields(action.get("do")).keys(), ...asFields(action.get("set")).keys()].join(", ");
      const look = { twins: [], shape: "action", words, colour: "plain", faulty: faulty.has(`actions[${index}]`) };
      for (const start of timesOf(action)) all.get(null)?.push({ kind: "actions", index, start, end: null, ...look });
    }
    for (const marks of all.values()) {
      for (const group of Map.groupBy(marks, ({ start, end }) => `${start} ${end}`).values()) {
        const twins = group.map(({ index }) => index);
        const faulty = group.some((mark) => mark.faulty);
        for (const mark of group) Object.assign(mark, { twins, faulty });
      }
    }
    return all;
  },
);

/** @param {Element} lane @returns {(event: PointerEvent) => number} */
function shareIn(lane) {
  const { left, width } = lane.getBoundingClientRect();
  return (event) => (event.clientX - left) / width;
}

/** Of marks that cover one another, each click selects the next. @param {Mark} mark */
function select({ kind, index, twins }) {
  const current = state.picked?.kind === kind ? twins.indexOf(state.picked.index) : -1;
  pick({ kind, index: current < 0 ? index : twins[(current + 1) % twins.length] });
}

/** A click selects the mark, and a drag moves it or one of its ends. @param {PointerEvent} press @param {Mark} mark */
function grab(press, mark) {
  const { kind, index, start, end } = mark;
  const target = /** @type {HTMLElement} */ (press.target);
  const share = shareIn(/** @type {Element} */ (target.closest(".lane")));
  const movable = kind === "evidence" ? !isTabled() : typeof get(kind, index, "at") === "string";
  /** @param {PointerEvent} event */
  const move = (event) => {
    const time = timeAt(shareOf(target.dataset.end === "last" ? Number(end) : start) + share(event) - share(press));
    if (!movable) return;
    const ends = { first: [Math.min(time, Number(end)), end], last: [start, Math.max(time, start)] }[
      target.dataset.end ?? ""
    ];
    const value = end === null ? String(time) : (ends ?? [time, clean(time + end - start)]).map(String);
    edit(
      (study) => put(keepingSpan(study), [kind, index, end === null ? "at" : "during"], value),
      `drag ${press.timeStamp}`,
    );
  };
  track(press, move, (_, moved) => (moved ? pick({ kind, index }) : select(mark)));
}

/** @param {Mark} mark @param {boolean} picked @param {number} room The share of the lane that is free for a caption; negative if that is before the mark. */
function drawn(mark, picked, room) {
  const { shape, start, end, colour, faulty, twins } = mark;
  const words = mark.words + (twins.length > 1 ? ` (+${twins.length - 1})` : "");
  const width = end === null ? undefined : percent(Math.min(shareOf(end), 1) - Math.max(shareOf(start), 0));
  const label = `${KINDS.get(shape) ?? "Action"}: ${words}, ${end === null ? `at ${start}` : `from ${start} to ${end}`}`;
  const look = ["mark", shape, colour, end === null ? "point" : "interval", picked && "picked", faulty && "faulty"];
  return h(
    "button",
    {
      type: "button",
      class: look.filter(Boolean).join(" "),
      style: { left: percent(shareOf(start)), width },
      title: label,
      "aria-label": label,
      onPointerDown: (/** @type {PointerEvent} */ event) => grab(event, mark),
      onClick: (/** @type {MouseEvent} */ event) => event.detail === 0 && select(mark), // From the keyboard.
    },
    glyphIcon(shape),
    Math.abs(room) > 0.04 &&
      h(
        "span",
        end === null
          ? { class: room < 0 ? "before" : "", style: { maxWidth: `calc(${100 * Math.abs(room)}cqw - 16px)` } }
          : null,
        words,
      ),
    end !== null && ["first", "last"].map((which) => h("i", { "data-end": which })),
  );
}

/** @param {string | null} node @param {number} start @param {number | null} end */
function addMark(node, start, end) {
  if (node === null) {
    const delayed = [...nodes().keys()].find((name) => !isImmediate(name)) ?? "";
    return mark("actions", fields({ at: String(start), do: new Map([[delayed, statesOf(delayed)[0] ?? ""]]) }));
  }
  if (isTabled()) return notify(TABLED);
  if (end === null && ["some", "none"].includes(state.marking))
    return notify("This kind of evidence covers an interval: drag along the lane.");
  const time =
    end === null ? { at: String(start) } : { during: [Math.min(start, end), Math.max(start, end)].map(String) };
  mark("evidence", new Map([...fields({ node, ...time }), ...claim(state.marking, node)]));
}

const Lane = memo(
  /** @param {{node: string | null, marks: Mark[], picked: number, lit: boolean, from: number, to: number,
   *   sweep: Point | null, onSweep: (node: string | null, event: PointerEvent) => void}} properties */
  ({ node, marks, picked, lit, from, to, sweep, onSweep }) => {
    const visible = marks.filter(
      ({ start, end, index, twins }) =>
        start <= to && (end ?? start) >= from && index === (twins.includes(picked) ? picked : twins[0]),
    );
    const spot = (/** @type {Mark} */ mark) =>
      mark.index === picked
        ? `picked ${mark.start}`
        : [
            mark.shape,
            mark.colour,
            mark.faulty,
            ...[mark.start, mark.end ?? -1].map((time) => Math.round(shareOf(time) / GRAIN)),
          ].join();
    const distinct = [...new Map(visible.map((mark) => [spot(mark), mark])).values()].sort((a, b) => a.start - b.start);
    /** @param {number} i */
    const room = (i) => {
      const [before, here, after] = [distinct[i - 1], distinct[i], distinct[i + 1]].map(
        (mark) => mark && shareOf(mark.start),
      );
      if (distinct[i].end !== null) return 1;
      return after === undefined && here > 0.9
        ? ((before ?? 0) - here) / 2
        : ((after ?? 1.04) - here) / ((after ?? 0) > 0.9 && !distinct[i + 2] ? 2 : 1);
    };
    const onPointerDown = (/** @type {PointerEvent} */ event) => onSweep(node, event);
    return div(
      `lane-row ${lit ? "lit" : ""} ${node === null ? "actions" : ""}`,
      h(
        "button",
        {
          type: "button",
          class: "lane-name",
          title: node ?? "",
          disabled: node === null,
          onClick: () => node && pick({ kind: "node", name: node }),
        },
        node ?? "Actions",
      ),
      h(
        "div",
        { class: "lane", role: "group", "aria-label": node === null ? "Actions" : `Lane of ${node}`, onPointerDown },
        distinct.map((mark, i) => drawn(mark, mark.index === picked, room(i))),
        sweep &&
          h(
            "div",
            {
              class: "sweep",
              style: {
                left: percent(shareOf(Math.min(...sweep))),
                width: percent(Math.abs(sweep[1] - sweep[0]) / (to - from)),
              },
            },
            sweep.map((time) => shown(time)).join(" to "),
          ),
      ),
    );
  },
);

/** A number that takes effect once it is finished. @param {string} label @param {number} value @param {(value: number) => void} change */
const timeField = (label, value, change) => h(TimeField, { label, value, change });

const TimeField = memo(
  /** @param {{label: string, value: number, change: (value: number) => void}} properties */
  ({ label, value, change }) => {
    /** @param {Event} event */
    const onChange = (event) => {
      const time = Number(typed(event) || "none");
      /** @type {HTMLInputElement} */ (event.currentTarget).value = String(value);
      if (time >= 0 && Number.isFinite(time)) change(time);
      else notify("A time is a number, 0 or more, such as 500000 or 5e5.", true);
    };
    return h("input", {
      class: "formula time",
      "aria-label": label,
      "data-unsaved": true,
      value: String(value),
      onChange,
    });
  },
);

/** @param {number} from @param {number} to */
function setSpan(from, to) {
  if (to <= from * (1 + 1e-6)) return notify("The timeline must end after it starts.", true);
  set(["layout", "window"], [from, to].map(String));
  if (now() < from || now() > to) update({ time: null });
}

/** @param {number} time */
const setTime = (time) => update({ time });
/** @param {number} from */
const setStart = (from) => setSpan(from, span()[1]);
/** @param {number} to */
const setEnd = (to) => setSpan(span()[0], to);

/** The Answers tab needs the room, so there the lanes start folded away. */
const folded = new Set(["Answers"]);
const isFolded = () => folded.has(state.tab);

function fold() {
  if (!folded.delete(state.tab)) folded.add(state.tab);
  update({});
}

function tools() {
  const [from, to] = span();
  const hidden = [...lanes().values()].flat().filter(({ start, end }) => start > to || (end ?? start) < from).length;
  return div(
    "timeline-tools",
    h(
      "button",
      { type: "button", class: "flat fold", "aria-expanded": !isFolded(), onClick: fold },
      icon("up"),
      "Evidence",
    ),
    div(
      "row plain",
      glyphIcon(state.marking),
      menu("Kind of new marks", [...KINDS], state.marking, (marking) => update({ marking })),
    ),
    button("Import a table", () => update({ dialog: "table" }), {
      icon: "table",
      class: "flat",
      disabled: !nodes().size,
    }),

    hidden > 0 && button(`Show ${hidden} more`, () => set(["layout", "window"], undefined), { class: "link" }),
    div("grow"),
    div(
      "row",
      "Show",
      timeField("Start of the timeline", from, setStart),
      "to",
      timeField("End of the timeline", to, setEnd),
      asText(get("time_unit")),
    ),
    state.tab === "Model" &&
      h(
        "div",
        { title: "Smoothed probabilities use all the evidence; filtered ones use only what was known at the time." },
        switcher(["Smoothed", "Filtered"], state.past ? "Filtered" : "Smoothed", (way) =>
          update({ past: way === "Filtered" }),
        ),
      ),
  );
}

function slider() {
  /** @param {Event} event */
  const onInput = (event) => {
    const distance = (/** @type {number} */ time) => Math.abs(shareOf(time) - Number(typed(event)) / 100);
    // Each whole step is a stop; an observation within half a step takes its place.
    const near = stops().filter((time) => distance(time) <= 0.005);
    setTime(near.at(-1) ?? now());
  };
  const [from, to] = span();
  return div(
    "lane-row ruler",
    div("lane-name", "t =", timeField("Time shown", now(), setTime)),
    div(
      "lane",
      ticks(from, to, 10).map((time) =>
        h("span", { class: "tick", style: { left: percent(shareOf(time)) } }, shown(time)),
      ),
      h("input", {
        type: "range",
        "aria-label": "Time slider",
        min: 0,
        max: 100,
        value: Math.round(100 * shareOf(now())),
        onInput,
      }),
    ),
  );
}

/** @extends {Component<{}, {node: string | null, sweep: Point | null}>} */
export class Timeline extends Component {
  state = { node: /** @type {string | null} */ (null), sweep: /** @type {Point | null} */ (null) };
  shownNode = "";

  componentDidUpdate() {
    if (this.shownNode === state.followed) return;
    this.shownNode = state.followed;
    const [frame, top] = [document.querySelector(".lanes"), LANE * [...lanes().keys()].indexOf(state.followed)];
    frame?.scrollTo(0, clamp(frame.scrollTop, top + LANE + RULER - frame.clientHeight, top));
  }

  /** @param {string | null} node @param {PointerEvent} press */
  onSweep = (node, press) => {
    const share = shareIn(/** @type {Element} */ (press.currentTarget));
    const start = timeAt(share(press));
    track(
      press,
      (event) => this.setState({ node, sweep: [start, timeAt(share(event))] }),
      (event, moved) => {
        this.setState({ sweep: null });
        addMark(node, start, moved && timeAt(share(event)) !== start ? timeAt(share(event)) : null);
      },
    );
  };

  render() {
    const [[from, to], { picked }] = [span(), state];
    /** @param {[string | null, Mark[]]} lane */
    const lane = ([node, marks]) => {
      const index =
        picked && "index" in picked && marks.some((mark) => mark.kind === picked.kind && mark.index === picked.index)
          ? picked.index
          : -1;
      const sweep = this.state.node === node ? this.state.sweep : null;
      return h(Lane, {
        key: JSON.stringify(node),
        node,
        marks,
        picked: index,
        lit: pickedNode() === node,
        from,
        to,
        sweep,
        onSweep: this.onSweep,
      });
    };
    const cursor = div("cursor-track", h("div", { class: "cursor", style: { left: percent(shareOf(now())) } }));
    return h(
      "div",
      { class: "timeline" },
      tools(),
      div(
        observations().length ? "lanes" : "lanes unmarked",
        div("sheet", slider(), !isFolded() && nodes().size > 0 && long([...lanes()], lane, LANE), cursor),
      ),
    );
  }
}
