// Form fields, each bound to a path in the study and showing the library's faults for that path.

import { endGroup, rename, set } from "../core/edits.js";
import { evenly } from "../core/evidence.js";
import { listedIn } from "../core/numbers.js";
import { faults, faultsWithin, get, isLinked, nodes, parameters, parentsOf, quoted, statesOf } from "../core/study.js";
import { span } from "../core/times.js";
import { asFields, asList, asText, encode, fields, isWithin, spelt } from "../core/tree.js";
import { Component, Fragment, h } from "../vendor/preact.js";
import { adder, check, div, focusOn, hue, menu, plainly, remover, row, typed } from "./parts.js";

const MAX_SUGGESTIONS = 60;

/** @param {Path} path */
const isInvalid = (path) => faultsWithin(path).length > 0;

/** @param {Fault} fault */
function faultNote({ message }) {
  const name = /: unknown parameter '([\p{L}\p{N}_]+)'/u.exec(message)?.[1];
  const define = () => {
    set(["parameters", name ?? ""], "");
    focusOn(`[aria-label="Value of ${name}"]`);
  };
  const offer = name && !isLinked() && !parameters().has(name) && adder(`Add parameter ${name}`, define);
  return h(
    "p",
    { class: "fault", role: "alert" },
    message.startsWith("in '':") ? "Fill in the empty field." : message,
    offer,
  );
}

/** The faults at or below a path, but for those below the `shown` keys, which have notes of their own.
 * @param {Path} path @param {Path[]} shown */
export function notes(path, ...shown) {
  const elsewhere = shown.map((inner) => spelt([...path, ...inner]));
  return faultsWithin(path)
    .filter((fault) => !elsewhere.some((other) => isWithin(fault.path, other)))
    .map(faultNote);
}

/** The faults of a list or a mapping itself, whose entries show their own. @param {Path} path */
export const ownNotes = (path) =>
  faults()
    .filter((fault) => fault.path === spelt(path))
    .map(faultNote);

/** @typedef {{placeholder?: string, optional?: boolean, class?: string, list?: string, onFocus?: () => void}} Extras */

/** An `optional` field that is left empty is left out of the study.
 * @param {string} label @param {Path} path @param {Extras} extras */
export function text(label, path, { optional, ...extras } = {}) {
  /** @param {Event} event */
  const onInput = (event) => set(path, typed(event) || (optional ? undefined : ""), spelt(path));
  const look = { "aria-label": label, "aria-invalid": isInvalid(path), spellcheck: false, autocomplete: "off" };
  return h("input", { ...look, ...extras, value: asText(get(...path)), onInput, onBlur: endGroup });
}

/** @param {string} label @param {Path} path @param {Extras} extras */
export const formula = (label, path, extras = {}) => text(label, path, { class: "formula", ...extras });

/** A formula that offers to finish its last test. @param {string} label @param {Path} path @param {Extras} extras */
export function condition(label, path, extras = {}) {
  const stem = /^.*(?:\b(?:and|or|not)\s+|\()/s.exec(asText(get(...path)))?.[0] ?? "";
  const begun = asText(get(...path))
    .slice(stem.length)
    .toLowerCase();
  const parents = path[0] === "nodes" ? parentsOf(String(path[1])) : [];
  const name = begun.split(/ *[=!]/)[0].trim();
  const tests = (parents.length && !begun ? parents : [...nodes().keys()])
    .filter((node) => node.toLowerCase().startsWith(name.replace(/^"|"$/g, "")))
    .slice(0, MAX_SUGGESTIONS)
    .flatMap((node) => statesOf(node).map((state) => `${stem}${quoted(node)} == ${quoted(state)}`));
  const list = `tests ${spelt(path)}`;
  const options = tests.slice(0, MAX_SUGGESTIONS).map((value) => h("option", { value }));
  return h(Fragment, null, formula(label, path, { ...extras, list }), h("datalist", { id: list }, options));
}

/** @param {Path} path */
export const when = (path, placeholder = "always") =>
  row("when", condition("When", [...path, "when"], { optional: true, placeholder }));

/** With `none`, the label of leaving the key out. @param {string} label @param {Path} path @param {Iterable<string>} names */
export function choice(label, path, names, none = "") {
  const options = [...(none ? [/** @type {[string, string]} */ (["", none])] : []), ...plainly(names)];
  return menu(label, options, asText(get(...path)), (value) => set(path, value || undefined), isInvalid(path));
}

/** A state of a node or, where allowed, several of them or a number for each.
 * @param {string} label @param {Path} path @param {string} node
 * @param {{several?: boolean, numbers?: boolean, none?: string}} allowed */
export function states(label, path, node, { several, numbers, none } = {}) {
  const [value, names] = [get(...path), statesOf(node)];
  /** @type {[unknown, string, Tree | undefined][]} */
  const forms = [
    [none, none ?? "", undefined],
    ...[...new Set([...names, ...(typeof value === "string" ? [value] : [])])].map(
      (name) => /** @type {[true, string, string]} */ ([true, name, name]),
    ),
    [several || Array.isArray(value), "one of several…", Array.isArray(value) ? value : names.slice(0, 2)],
    [numbers || value instanceof Map, "with probabilities…", value instanceof Map ? value : evenly(names)],
  ];
  const offered = forms.filter(([allowed]) => allowed);
  const chosen = offered.findIndex((form) => form[2] === value);
  const options = offered.map(([, words], i) => /** @type {[string, string]} */ ([String(i), words]));
  return menu(
    label,
    options,
    chosen < 0 ? "" : String(chosen),
    (i) => set(path, offered[Number(i)][2]),
    isInvalid(path),
  );
}

/** The boxes or the numbers that go below `states`. @param {Path} path @param {string} node */
export function stateDetails(path, node, what = "Probability") {
  const value = get(...path);
  if (Array.isArray(value)) return ticked(path, statesOf(node));
  if (!(value instanceof Map)) return null;
  const line = (/** @type {string} */ state, /** @type {number} */ i) =>
    div(
      `row inset ${hue(i)}`,
      h("span", { class: "label swatch" }, state),
      formula(`${what} of ${state}`, [...path, state], { optional: true, placeholder: "0" }),
    );
  return [...new Set([...statesOf(node), ...value.keys()])].map(line);
}

/** @param {Path} path @param {string[]} names */
function ticked(path, names) {
  const chosen = asList(get(...path)).map(asText);
  /** @param {string} name */
  const toggle = (name) =>
    set(path, chosen.includes(name) ? chosen.filter((other) => other !== name) : [...chosen, name]);
  const box = (/** @type {string} */ name) => check(name, chosen.includes(name), () => toggle(name));
  return div("row wrap inset", [...new Set([...names, ...chosen])].map(box));
}

/** @param {string} words */
function timeList(words) {
  const times = listedIn(words);
  return times.length > 1 ? times : (times[0] ?? "");
}

let lastTyped = "";

/** One number or a few. @param {string} label @param {Path} path */
export function numbers(label, path, placeholder = "") {
  const value = get(...path) ?? "";
  const words = encode(timeList(lastTyped)) === encode(value) ? lastTyped : [value].flat().map(asText).join(", ");
  /** @param {Event} event */
  const onInput = (event) => {
    lastTyped = typed(event);
    set(path, timeList(lastTyped), spelt(path));
  };
  return h("input", {
    class: "formula",
    "aria-label": label,
    "aria-invalid": isInvalid(path),
    value: words,
    placeholder,
    onInput,
    onBlur: endGroup,
  });
}

/** A time, a few, or evenly spaced ones. @param {string} label @param {Path} path */
export function times(label, path, placeholder = "a time, or several") {
  const even = get(...path) instanceof Map;
  const [from, to] = span().map(String);
  const toggle = () => set(path, even ? (get(...path, "to") ?? to) : fields({ from, to, points: "101" }));
  const box = check("range", even, toggle);
  if (!even) return row(label, numbers(label, path, placeholder), box);
  return [
    row(label, formula("First time", [...path, "from"]), "to", formula("Last time", [...path, "to"]), box),
    row("points", formula("Points", [...path, "points"])),
  ];
}

/** Names to values, such as the parameters that an action sets.
 * @param {string} label @param {Path} path @param {string[]} names @param {(name: string) => Tree} initial
 * @param {(name: string, path: Path) => View} field */
export function assignments(label, path, names, initial, field) {
  const given = asFields(get(...path));
  /** @param {string} name */
  const line = (name) => {
    const remove = () => set(given.size > 1 ? [...path, name] : path, undefined);
    return row(name, field(name, [...path, name]), remover(`Remove ${name}`, remove));
  };
  const rest = names.filter((name) => !given.has(name));
  const add = menu(label, [["", `${label}…`], ...plainly(rest)], "", (name) => set([...path, name], initial(name)));
  return [[...given.keys()].map(line), rest.length > 0 && div("row quiet", add)];
}

/** @param {Path} path */
export const settings = (path, label = "Set a parameter") =>
  assignments(
    label,
    path,
    [...parameters().keys()],
    (name) => parameters().get(name) ?? "",
    (name, inner) => formula(`New ${name}`, inner),
  );

/** Plain fields for the keys that have no form of their own. @param {Path} path @param {string[]} known @returns {View} */
export function others(path, known) {
  /** @param {Path} inner @returns {View} */
  const plain = (inner) => {
    const [value, name] = [get(...inner), String(inner.at(-1))];
    const remove = remover(`Remove ${name}`, () => set(inner, undefined));
    if (typeof value === "string") return row(name, formula(name, inner), remove);
    const keys = [...(value?.keys() ?? [])];
    return [
      row(name, div("grow"), remove),
      div(
        "inset",
        keys.map((key) => plain([...inner, key])),
      ),
    ];
  };
  return [...asFields(get(...path)).keys()].filter((key) => !known.includes(key)).map((key) => plain([...path, key]));
}

/** It records whose name it is, since the field may have passed to another by the time that it is left.
 * @typedef {{words: string, name: string, owner?: () => string, sent?: boolean}} NameDraft */

/** A name, which changes everywhere at once when the user has finished typing it.
 * @extends {Component<{label: string, kind: string, name: string, owner?: () => string}>} */
export class Name extends Component {
  draft = /** @type {NameDraft | null} */ (null);

  /** @param {NameDraft | null} draft */
  hold(draft) {
    this.draft = draft;
    this.forceUpdate();
  }

  finish = async () => {
    const { draft } = this;
    if (!draft || draft.sent) return;
    draft.sent = true;
    if (draft.words.trim() !== draft.name) await rename(this.props.kind, draft.name, draft.words.trim(), draft.owner);
    if (this.draft === draft) this.hold(null);
  };

  /** @param {KeyboardEvent} event */
  onKeyDown = (event) => {
    if (event.key === "Escape") this.hold(null);
    if (event.key !== "Enter" && event.key !== "Escape") return;
    this.finish();
    /** @type {HTMLInputElement} */ (event.currentTarget).blur();
  };

  render() {
    const { label, name, owner } = this.props;
    /** @param {Event} event */
    const onInput = (event) => this.hold({ words: typed(event), name, owner });
    const look = {
      class: "name",
      "aria-label": label,
      spellcheck: false,
      "data-unsaved": this.draft !== null || undefined,
    };
    return h("input", {
      ...look,
      value: this.draft?.words ?? name,
      onInput,
      onBlur: this.finish,
      onKeyDown: this.onKeyDown,
    });
  }
}
