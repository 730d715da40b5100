// Lists of any length, of which only the stretches on the screen are drawn.

import { Component, createRef, h } from "../vendor/preact.js";

/** @typedef {{draw: () => View, height: number, tag: "div" | "tbody", kept: boolean}} Properties */

/** @extends {Component<Properties, {seen: boolean, height: number}>} */
class Stretch extends Component {
  state = { seen: false, height: 0 };
  /** @type {import("preact").RefObject<any>} */
  frame = createRef();
  watcher = new IntersectionObserver((changes) => {
    const { isIntersecting, boundingClientRect, target } = changes[changes.length - 1];
    // A field with the cursor in it may hold what is not in the study yet.
    this.setState({ seen: isIntersecting || target.matches(":focus-within"), height: boundingClientRect.height });
  });

  componentDidMount() {
    this.watcher.observe(this.frame.current);
  }

  componentWillUnmount() {
    this.watcher.disconnect();
  }

  render() {
    const { draw, tag, kept } = this.props;
    const gap = h(tag === "div" ? "div" : "tr", { style: { height: `${this.state.height || this.props.height}px` } });
    return h(tag, { class: `stretch ${tag}`, ref: this.frame }, kept || this.state.seen ? draw() : gap);
  }
}

/** The first entries are always drawn, and so are the last two, where new ones go.
 * @template T @param {T[]} entries @param {(entry: T, index: number) => View} view
 * @param {number} height About that of one entry, in pixels. @param {"div" | "tbody"} tag @param {number} count In a stretch. */
export function long(entries, view, height, tag = "div", count = Math.ceil(800 / height)) {
  /** @param {number} start */
  const from = (start) => entries.slice(start, start + count).map((entry, i) => view(entry, start + i));
  const starts = Array.from({ length: Math.ceil(entries.length / count) - 1 }, (_, i) => (i + 1) * count);
  const stretch = (/** @type {number} */ start) =>
    h(Stretch, { draw: () => from(start), height: count * height, tag, kept: start + count + 1 >= entries.length });
  return [from(0), starts.map(stretch)];
}
