// Small pieces that several views use.

import { complain } from "../core/state.js";
import { Component, h } from "../vendor/preact.js";

const ICONS = {
  open: "M3 7a2 2 0 0 1 2-2h4l2 2h8a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2z",
  file: "M6 3h8l5 5v13H6zM14 3v5h5",
  undo: "M9 5 4 10l5 5M4 10h10a5 5 0 0 1 0 10h-3",
  redo: "m15 5 5 5-5 5M20 10H10a5 5 0 0 0 0 10h3",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  close: "m6 6 12 12M18 6 6 18",
  up: "m6 14 6-6 6 6",
  fit: "M4 9V4h5M20 9V4h-5M4 15v5h5M20 15v5h-5",
  tidy: "M9 3h6v5H9zM3 16h6v5H3zM15 16h6v5h-6zM12 8v4M6 16v-4h12v4",
  download: "M12 4v11m-5-4 5 5 5-5M5 20h14",
  table: "M4 5h16v14H4zM4 10h16M10 5v14",
  trash: "M5 7h14M10 4h4M7 7l1 13h8l1-13",
  delayed: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18M12 7v5l3 2",
  immediate: "M13 3 5 14h6l-1 7 8-11h-6z",
};

/** @param {keyof ICONS} name */
export const icon = (name) =>
  h("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": true }, h("path", { d: ICONS[name] }));

/** Whatever goes wrong in the action is shown to the user. @param {() => unknown} action */
export const guarded = (action) => async () => {
  try {
    await action();
  } catch (error) {
    complain(error);
  }
};

/** @typedef {{icon?: keyof ICONS, class?: string, disabled?: boolean, title?: string, bare?: boolean}} Look */

/** A `bare` button shows only its icon. @param {string} label @param {() => unknown} action @param {Look} look */
export function button(label, action, look = {}) {
  const named = look.bare ? { "aria-label": label, title: look.title ?? label } : { title: look.title };
  const properties = {
    type: /** @type {const} */ ("button"),
    disabled: look.disabled,
    onClick: guarded(action),
    ...named,
  };
  return h(
    "button",
    { ...properties, class: `${look.class ?? ""} ${look.bare ? "bare" : ""}` },
    look.icon && icon(look.icon),
    !look.bare && label,
  );
}

/** @param {string} label @param {() => unknown} action */
export const adder = (label, action) => button(label, action, { icon: "plus", class: "link" });

/** @param {string} label @param {() => unknown} action */
export const remover = (label, action) => button(label, action, { icon: "close", bare: true });

/** @param {string} label @param {boolean} checked @param {() => void} onChange */
export const check = (label, checked, onChange) =>
  h("label", { class: "check" }, h("input", { type: "checkbox", checked, onChange }), label);

/** @param {string[]} options @param {string} chosen @param {(option: string) => void} choose */
export const switcher = (options, chosen, choose, look = "switch") =>
  h(
    "div",
    { class: look },
    options.map((option) =>
      h(
        "button",
        { type: "button", "aria-pressed": option === chosen, onClick: () => option !== chosen && choose(option) },
        option,
      ),
    ),
  );

const MAX_LISTED = 100;

/** A long list of options is filled in when the user comes to it.
 * @extends {Component<{label: string, options: string[][], chosen: string, choose: (value: string) => void,
 *   invalid: boolean}, {wanted: boolean}>} */
class Menu extends Component {
  state = { wanted: false };

  render() {
    const { label, options, chosen, choose, invalid } = this.props;
    const own = options.find(([value]) => value === chosen);
    const listed = this.state.wanted || options.length <= MAX_LISTED ? options : own ? [own] : [];
    const want = () => this.setState({ wanted: true });
    const onChange = (/** @type {Event} */ event) => choose(typed(event));
    return h(
      "select",
      { "aria-label": label, "aria-invalid": invalid, value: chosen, onChange, onFocus: want, onPointerDown: want },
      (own ? listed : [[chosen, chosen], ...listed]).map(([value, text]) => h("option", { value }, text)),
    );
  }
}

/** @param {string} label @param {[string, string][]} options Values and their labels.
 * @param {string} chosen @param {(value: string) => void} choose */
export const menu = (label, options, chosen, choose, invalid = false) =>
  h(Menu, { label, options, chosen, choose, invalid });

/** @param {Iterable<string>} names @returns {[string, string][]} */
export const plainly = (names) => [...names].map((name) => [name, name]);

/** @param {Event} event */
export const typed = (event) => /** @type {HTMLInputElement} */ (event.currentTarget).value;

/** @param {string} name @param {...View} children */
export const div = (name, ...children) => h("div", { class: name }, ...children);

/** @param {...View} children */
export const hint = (...children) => h("p", { class: "hint" }, ...children);

/** @param {string} title @param {View} tools @param {...View} children */
export const section = (title, tools, ...children) =>
  h("section", null, h("header", null, h("h3", null, title), tools), ...children);

/** @param {string} label @param {...View} children */
export const row = (label, ...children) => div("row", h("span", { class: "label" }, label), ...children);

/** The colour of a state, the same in every view. @param {number} index */
export const hue = (index) => `hue${Math.max(index, 0) % 8}`;

/** Follows the pointer until it is let go. `finish` is told whether it moved.
 * @param {PointerEvent} start @param {(event: PointerEvent) => void} move
 * @param {(event: PointerEvent, moved: boolean) => void} finish */
export function track(start, move, finish) {
  if (start.button !== 0) return;
  start.stopPropagation();
  const over = new AbortController();
  let moved = false;
  /** @param {PointerEvent} event */
  const onMove = (event) => {
    moved ||= Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) > 3;
    if (moved) move(event);
  };
  /** @param {PointerEvent} event */
  const onEnd = (event) => {
    over.abort();
    finish(event, moved);
  };
  addEventListener("pointermove", onMove, over);
  addEventListener("pointerup", onEnd, over);
  addEventListener("pointercancel", onEnd, over);
}

/** A view that is drawn again only when one of its properties changes.
 * @template {Record<string, unknown>} P @param {(properties: P) => View} view @returns {import("preact").ComponentClass<P>} */
export function memo(view) {
  /** @extends {Component<P>} */
  class Memo extends Component {
    /** @param {P} next */
    shouldComponentUpdate(next) {
      return Object.keys(next).some((key) => next[key] !== this.props[key]);
    }
    render() {
      return view(this.props);
    }
  }
  return Memo;
}

/** Puts the cursor in a field as soon as it is drawn. @param {string} selector */
export function focusOn(selector) {
  queueMicrotask(() => {
    const field = /** @type {HTMLInputElement | undefined} */ ([...document.querySelectorAll(selector)].at(-1));
    field?.focus();
    field?.select?.();
  });
}
