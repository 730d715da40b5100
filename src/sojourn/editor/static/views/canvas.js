// The drawing of the network, and the gestures that change it.

import { nodeId, resultOf } from "../core/answering.js";
import { bends } from "../core/bends.js";
import { edit } from "../core/edits.js";
import { toggleSeen } from "../core/evidence.js";
import { addNode, connect } from "../core/nodes.js";
import { clamp } from "../core/numbers.js";
import { placing, positions, sizeOf, tidy, WIDTH } from "../core/positions.js";
import { pick, state, update } from "../core/state.js";
import { faults, gateOf, get, isImmediate, isLinked, nodes, statesOf } from "../core/study.js";
import { now } from "../core/times.js";
import { asText, isWithin } from "../core/tree.js";
import { Component, createRef, h } from "../vendor/preact.js";
import { Arc, Card } from "./cards.js";
import { headlines } from "./headlines.js";
import { button, div, focusOn, hint, track, typed } from "./parts.js";

const [LEAST_ZOOM, MOST_ZOOM] = [0.02, 2.5];
/** Below this, text cannot be read, and a node shows only its name and bars. */
const FAR_ZOOM = 0.35;
const NAME_FIELD = '[aria-label="Name of the node"]';

/** Where the origin is on the screen, and the scale. It outlives the canvas, so that a change of tab keeps it. */
const camera = { x: 0, y: 0, zoom: 1, fits: -1 };

/** @param {EventTarget | null} target @param {string} selector */
const dataOf = (target, selector) =>
  /** @type {HTMLElement | null} */ (target instanceof Element ? target.closest(selector) : null)?.dataset;

/** @typedef {{name: string, point: Point, connecting: boolean}} Drag */

/** @extends {Component<{}, {drag: Drag | null, search: string}>} */
export class Canvas extends Component {
  state = { drag: /** @type {Drag | null} */ (null), search: "" };
  /** @type {import("preact").RefObject<HTMLDivElement>} */
  frame = createRef();
  /** @type {import("preact").RefObject<HTMLDivElement>} */
  world = createRef();

  componentDidMount() {
    this.componentDidUpdate();
    this.look(camera);
  }

  componentDidUpdate() {
    if (camera.fits !== state.fits) this.fit();
    camera.fits = state.fits;
  }

  get bounds() {
    return this.frame.current?.getBoundingClientRect() ?? new DOMRect();
  }

  /** Set directly, since panning and zooming change no node. @param {{x: number, y: number, zoom?: number}} view */
  look(view) {
    const { x, y, zoom } = Object.assign(camera, view);
    this.world.current?.classList.toggle("far", zoom < FAR_ZOOM);
    this.world.current?.style.setProperty(
      "transform",
      `translate(${Math.round(x)}px, ${Math.round(y)}px) scale(${zoom})`,
    );
  }

  /** @param {Point} point @param {number} zoom */
  centre([x, y], zoom) {
    this.look({ x: this.bounds.width / 2 - x * zoom, y: (this.bounds.height + 40) / 2 - y * zoom, zoom });
  }

  fit() {
    const boxes = [...positions()].map(([name, point]) => ({ point, size: sizeOf(name) }));
    if (!boxes.length) return this.centre([0, 0], 1);
    const [[left, right], [top, bottom]] = [0, 1].map((axis) => [
      Math.min(...boxes.map(({ point, size }) => point[axis] - size[axis] / 2)),
      Math.max(...boxes.map(({ point, size }) => point[axis] + size[axis] / 2)),
    ]);
    const zoom = Math.min((this.bounds.width - 60) / (right - left), (this.bounds.height - 90) / (bottom - top));
    this.centre([(left + right) / 2, (top + bottom) / 2], clamp(zoom, LEAST_ZOOM, 1.1));
  }

  /** About a point of the canvas, by default its middle. @param {number} factor */
  zoomBy(factor, x = this.bounds.width / 2, y = this.bounds.height / 2) {
    const zoom = clamp(camera.zoom * factor, LEAST_ZOOM, MOST_ZOOM);
    this.look({ x: x - ((x - camera.x) * zoom) / camera.zoom, y: y - ((y - camera.y) * zoom) / camera.zoom, zoom });
  }

  /** @param {{clientX: number, clientY: number}} event @returns {Point} */
  pointOf({ clientX, clientY }) {
    const { left, top } = this.bounds;
    return [(clientX - left - camera.x) / camera.zoom, (clientY - top - camera.y) / camera.zoom];
  }

  /** The free place nearest the middle of the view. @returns {Point} */
  vacancy() {
    const { left, top, width, height } = this.bounds;
    const [x, y] = this.pointOf({ clientX: left + width / 2, clientY: top + height / 2 });
    for (let row = 0; ; row += 1) {
      for (const column of [-0.5, 0.5, -1.5, 1.5].filter(
        (column) => Math.abs(column) * 500 * camera.zoom < width - WIDTH || column === -0.5,
      )) {
        const point = /** @type {Point} */ ([
          250 * (Math.round(x / 250) + column),
          160 * (Math.round(y / 160) + row) - 60,
        ]);
        const isClear = (/** @type {[string, Point]} */ [name, other]) =>
          Math.abs(other[0] - point[0]) > WIDTH + 20 || Math.abs(other[1] - point[1]) > sizeOf(name)[1] / 2 + 60;
        if ([...positions()].every(isClear)) return point;
      }
    }
  }

  /** @param {boolean} immediate @param {Point} point */
  add(immediate, point = this.vacancy()) {
    addNode(immediate, point);
    if (point[1] * camera.zoom + camera.y > this.bounds.height - 20) this.fit();
    focusOn(NAME_FIELD);
  }

  /** @param {PointerEvent} start */
  press = (start) => {
    const name = dataOf(start.target, ".node")?.node;
    if (name !== undefined) return this.grab(start, name, !!dataOf(start.target, ".port"));
    const [{ x, y }, arc] = [camera, dataOf(start.target, ".arc")];
    track(
      start,
      (event) => this.look({ x: x + event.clientX - start.clientX, y: y + event.clientY - start.clientY }),
      (_, moved) => moved || pick(arc ? { kind: "arc", parent: arc.parent ?? "", child: arc.child ?? "" } : null),
    );
  };

  /** @param {PointerEvent} start @param {string} name @param {boolean} connecting */
  grab(start, name, connecting) {
    const [origin, held] = [positions().get(name) ?? [0, 0], this.pointOf(start)];
    /** @param {PointerEvent} event @returns {Point} */
    const pointOf = (event) => {
      const [x, y] = this.pointOf(event);
      return connecting ? [x, y] : [origin[0] + x - held[0], origin[1] + y - held[1]];
    };
    /** @param {PointerEvent} event @param {boolean} moved */
    const drop = (event, moved) => {
      this.setState({ drag: null });
      const child = dataOf(document.elementFromPoint(event.clientX, event.clientY), ".node")?.node;
      if (moved && !connecting) edit((study) => placing(study, [[name, pointOf(event)]]));
      if (moved && connecting && child !== undefined) connect(name, child);
      pick({ kind: "node", name: (connecting && child) || name });
    };
    track(start, (event) => this.setState({ drag: { name, point: pointOf(event), connecting } }), drop);
  }

  /** @param {MouseEvent} event */
  doubleClick = (event) => {
    const [node, seen] = [dataOf(event.target, ".node")?.node, dataOf(event.target, ".state")?.state];
    if (node !== undefined && seen !== undefined) toggleSeen(node, seen);
    else if (node !== undefined) focusOn(NAME_FIELD);
    else if (!isLinked()) this.add(event.shiftKey, this.pointOf(event));
  };

  /** @param {WheelEvent} event */
  wheel = (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 5 : 1);
    this.zoomBy(
      Math.exp(-clamp(pixels, -200, 200) / 600),
      event.clientX - this.bounds.left,
      event.clientY - this.bounds.top,
    );
  };

  /** @param {KeyboardEvent} event */
  key = (event) => {
    const name = dataOf(event.target, ".node")?.node;
    if (name === undefined || event.key !== "Enter") return;
    pick({ kind: "node", name });
    focusOn(NAME_FIELD);
  };

  /** @param {string} name */
  matches = (name) => name.toLowerCase().includes(this.state.search.toLowerCase());

  /** Goes to the match after the selected one. @param {KeyboardEvent} event */
  find = (event) => {
    const found = [...positions()].filter(([name]) => this.matches(name));
    if (event.key !== "Enter" || !found.length) return;
    const current = found.findIndex(([name]) => state.picked?.kind === "node" && state.picked.name === name);
    const exact = found.findIndex(([name]) => name === this.state.search);
    const [name, point] = found[current < 0 && exact >= 0 ? exact : (current + 1) % found.length];
    pick({ kind: "node", name });
    this.centre(point, Math.max(camera.zoom, 0.9));
  };

  /** @param {Map<string, Point>} placed */
  arcs(placed) {
    const [{ picked, checked }, { drag }] = [state, this.state];
    /** @param {string} name @param {Point} end @param {number} h2 */
    const between = (name, [x2, y2], h2) => {
      const [x1, y1] = placed.get(name) ?? [x2, y2];
      return { x1, y1, h1: sizeOf(name)[1], x2, y2, h2 };
    };
    const arcs = [...checked.parents].flatMap(([child, parents]) =>
      [...parents].map(([parent, places]) => {
        const end = placed.get(child);
        if (!end || !placed.has(parent)) return null;
        const lit =
          picked?.kind === "node"
            ? [parent, child].includes(picked.name)
            : picked?.kind === "arc" && picked.parent === parent && picked.child === child;
        const look = `${lit ? "lit" : ""} ${places.every(([key]) => key === "initial") ? "initial" : ""}`;
        const bend = bends().get(child)?.get(parent) ?? 0;
        return h(Arc, {
          key: JSON.stringify([parent, child]),
          ...between(parent, end, sizeOf(child)[1]),
          bend,
          look,
          parent,
          child,
        });
      }),
    );
    return h(
      "svg",
      { class: "arcs" },
      arcs,
      drag?.connecting && h(Arc, { ...between(drag.name, drag.point, 0), bend: 0, look: "lit drawn" }),
    );
  }

  /** @param {string} name @param {Point} point */
  card(name, [x, y]) {
    const { answer, failure, fresh } = resultOf(nodeId(name, state.past));
    const look = [
      isImmediate(name) ? "immediate" : "delayed",
      state.picked?.kind === "node" && state.picked.name === name && "picked",
      faults().some((fault) => isWithin(fault.path, `nodes.${name}`)) && "faulty",
      !fresh && "stale",
      !this.matches(name) && "dimmed",
    ];
    const states = JSON.stringify(statesOf(name));
    const gate =
      gateOf(name) === "at_least" ? `≥ ${asText(get("nodes", name, "at_least"))}` : gateOf(name).replace("_", " ");
    return h(Card, {
      key: name,
      name,
      x,
      y,
      height: sizeOf(name)[1],
      look: look.filter(Boolean).join(" "),
      states,
      gate,
      answer,
      failure,
      time: now(),
    });
  }

  tools() {
    const onInput = (/** @type {Event} */ event) => this.setState({ search: typed(event) });
    return [
      div(
        "float top left",
        button("Delayed node", () => this.add(false), {
          icon: "delayed",
          disabled: isLinked(),
          title: "Add a node that jumps between its states at rates",
        }),
        button("Immediate node", () => this.add(true), {
          icon: "immediate",
          disabled: isLinked(),
          title: "Add a node that follows its parents at once, by a table",
        }),
      ),
      div(
        "float top right",
        h("input", {
          type: "search",
          "aria-label": "Find a node",
          placeholder: "Find a node",
          value: this.state.search,
          onInput,
          onKeyDown: this.find,
        }),
        button("Arrange the nodes", tidy, { icon: "tidy", bare: true, disabled: !nodes().size }),
        button("Zoom out", () => this.zoomBy(0.8), { icon: "minus", bare: true }),
        button("Zoom in", () => this.zoomBy(1.25), { icon: "plus", bare: true }),
        button("Fit to the window", () => this.fit(), { icon: "fit", bare: true }),
      ),
    ];
  }

  render() {
    const { drag } = this.state;
    const placed = drag && !drag.connecting ? new Map(positions()).set(drag.name, drag.point) : positions();
    const gestures = {
      onPointerDown: this.press,
      onDblClick: this.doubleClick,
      onWheel: this.wheel,
      onKeyDown: this.key,
    };
    const welcome = div(
      "welcome",
      h("h2", null, "Draw a model"),
      hint("A delayed node jumps between its states at rates. An immediate node follows its parents at once."),
      div(
        "row",
        button("Add the first node", () => this.add(false), { class: "primary" }),
        button("Open an example or a file", () => update({ dialog: "open" })),
      ),
    );
    return div(
      "stage",
      h(
        "div",
        { class: `canvas ${isLinked() ? "fixed" : ""}`, ref: this.frame, ...gestures },
        h(
          "div",
          { class: "world", ref: this.world },
          this.arcs(placed),
          [...placed].map(([name, point]) => this.card(name, point)),
        ),
      ),
      !nodes().size && !isLinked() && welcome,
      this.tools(),
      headlines(),
    );
  }
}
