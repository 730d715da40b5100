// The canvas: the view of the drawing, and the gestures that change it.

import { edit } from "../core/edits.js";
import { toggleSeen } from "../core/evidence.js";
import { addNode, connect } from "../core/nodes.js";
import { clamp } from "../core/numbers.js";
import { carded, placing, positions, reaches, sizeOf, tidy, WIDTH } from "../core/positions.js";
import { pick, pickedNode, state, update } from "../core/state.js";
import { isLinked, nodes } from "../core/study.js";
import { Component, createRef, h } from "../vendor/preact.js";
import { drawing, isSought } from "./drawing.js";
import { headlines } from "./headlines.js";
import { button, div, focusOn, hint, track, typed } from "./parts.js";

const [LEAST_ZOOM, MOST_ZOOM] = [0.02, 2.5];
/** Below this, text cannot be read, and a node shows only its name and bars. */
const FAR_ZOOM = 0.35;
/** The cards are chosen anew once the view has rested this long. */
const REST_MS = 120;
const NAME_FIELD = '[aria-label="Name of the node"]';

/** Where the origin is on the screen, and the scale. It outlives the canvas, so that a change of tab keeps it. */
const camera = { x: 0, y: 0, zoom: 1, fits: -1 };

/** @param {EventTarget | null} target @param {string} selector */
const dataOf = (target, selector) =>
  /** @type {HTMLElement | null} */ (target instanceof Element ? target.closest(selector) : null)?.dataset;

/** @typedef {import("./drawing.js").Drag} Drag */

/** @extends {Component<{}, {drag: Drag | null}>} */
export class Canvas extends Component {
  state = { drag: /** @type {Drag | null} */ (null) };
  /** @type {import("preact").RefObject<HTMLDivElement>} */
  frame = createRef();
  /** @type {import("preact").RefObject<HTMLDivElement>} */
  world = createRef();
  resting = 0;
  watcher = new ResizeObserver(() => this.look(camera));

  componentDidMount() {
    this.componentDidUpdate();
    if (this.frame.current) this.watcher.observe(this.frame.current);
  }

  componentWillUnmount() {
    this.watcher.disconnect();
    clearTimeout(this.resting);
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
    clearTimeout(this.resting);
    this.resting = setTimeout(() => {
      const { left, top, right, bottom } = this.bounds;
      update({
        view: [this.pointOf({ clientX: left, clientY: top }), this.pointOf({ clientX: right, clientY: bottom })],
      });
    }, REST_MS);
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

  /** The node under the pointer, with a card or without. @param {MouseEvent} event */
  nodeAt(event) {
    const point = this.pointOf(event);
    const sketched = (/** @type {[string, Point]} */ [name, centre]) =>
      !carded().has(name) && reaches(name, centre, [point]);
    return (
      dataOf(document.elementFromPoint(event.clientX, event.clientY), ".node")?.node ??
      [...positions()].find(sketched)?.[0]
    );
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
    const name = dataOf(start.target, ".node")?.node ?? this.nodeAt(start);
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
    if (!carded().has(name)) pick({ kind: "node", name }); // Which gives it a card to drag.
    /** @param {PointerEvent} event @returns {Point} */
    const pointOf = (event) => {
      const [x, y] = this.pointOf(event);
      return connecting ? [x, y] : [origin[0] + x - held[0], origin[1] + y - held[1]];
    };
    /** @param {PointerEvent} event @param {boolean} moved */
    const drop = (event, moved) => {
      this.setState({ drag: null });
      const child = this.nodeAt(event);
      if (moved && !connecting) edit((study) => placing(study, [[name, pointOf(event)]]));
      if (moved && connecting && child !== undefined) connect(name, child);
      pick({ kind: "node", name: (connecting && child) || name });
    };
    track(start, (event) => this.setState({ drag: { name, point: pointOf(event), connecting } }), drop);
  }

  /** @param {MouseEvent} event */
  doubleClick = (event) => {
    const [node, seen] = [this.nodeAt(event), dataOf(event.target, ".state")?.state];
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

  /** Goes to the match after the selected one. @param {KeyboardEvent} event */
  find = (event) => {
    const found = [...positions()].filter(([name]) => isSought(name));
    if (event.key !== "Enter" || !found.length) return;
    const current = found.findIndex(([name]) => pickedNode() === name);
    const exact = found.findIndex(([name]) => name === state.search);
    const [name, point] = found[current < 0 && exact >= 0 ? exact : (current + 1) % found.length];
    pick({ kind: "node", name });
    this.centre(point, Math.max(camera.zoom, 0.9));
  };

  tools() {
    const onInput = (/** @type {Event} */ event) => update({ search: typed(event) });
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
          value: state.search,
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
        h("div", { class: "world", ref: this.world }, drawing(this.state.drag)),
      ),
      !nodes().size && !isLinked() && welcome,
      this.tools(),
      headlines(),
    );
  }
}
