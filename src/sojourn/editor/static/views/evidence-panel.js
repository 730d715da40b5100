// One observation, or one action.

import { set } from "../core/edits.js";
import { CLAIM_KEYS, claim, KINDS, kindOf } from "../core/evidence.js";
import { removePicked } from "../core/nodes.js";
import { get, isImmediate, isTabled, nodes, statesOf, tableName } from "../core/study.js";
import { adoptTable } from "../core/tables.js";
import { shareOf, timeAt, timesOf } from "../core/times.js";
import { asFields, asText, fields, without } from "../core/tree.js";
import { h } from "../vendor/preact.js";
import { assignments, choice, formula, notes, others, settings, stateDetails, states, times, when } from "./fields.js";
import { button, div, hint, menu, row, section, switcher } from "./parts.js";

/** @type {Record<string, [string, string]>} At a time, and during an interval. */
const MEANINGS = {
  is: [
    "The node was in this state at that moment.",
    "The node was in this state from the start until just before the end.",
  ],
  is_not: [
    "The node was in some other state at that moment.",
    "The node never entered this state, and was free to move among the others.",
  ],
  jump: ["The node jumped at that very moment.", "The node jumped exactly once, at an unknown time in the interval."],
  some: ["", "The node made such a jump at least once in the interval."],
  none: ["", "The node made no such jump in the interval."],
  likelihood: [
    "How likely the reading is in each state, as for a test of known accuracy.",
    "The node stayed in one state. These are how likely the reading is in each.",
  ],
  uncertain: [
    "The probabilities that hold once everything is considered (Jeffrey's rule).",
    "The node stayed in one state, with these final probabilities (Jeffrey's rule).",
  ],
  uncertain_not: [
    "One of these states is ruled out, each with its probability.",
    "One of these states is ruled out throughout, each with its probability.",
  ],
};

const tableNote = () =>
  div(
    "note",
    `This is in ${tableName()}, which the editor does not change.`,
    button("Copy it into this study", adoptTable, { class: "link" }),
  );

/** @param {Path} path @param {string} node @param {string} kind @param {boolean} lasting */
function claimFields(path, node, kind, lasting) {
  if (["jump", "some", "none"].includes(kind)) {
    const allowed = { several: true, numbers: !lasting, none: "any state" };
    return ["From", "To"].map((label) => {
      const inner = [...path, label.toLowerCase()];
      return [row(label.toLowerCase(), states(label, inner, node, allowed)), stateDetails(inner, node)];
    });
  }
  const reading = asText(get(...path, "reading"));
  // The likelihood then follows from that node's table, and numbers typed for it would count for nothing.
  if (get(...path, "shown")) return [hint(`${reading} showed:`), stateDetails([...path, "shown"], reading, "Weight")];
  const inner = [...path, kind === "likelihood" ? kind : kind.endsWith("not") ? "is_not" : "is"];
  const plain = kind === "is" || kind === "is_not";
  return [
    plain && row(kind === "is" ? "it is" : "it is not", states("State", inner, node, { several: true })),
    stateDetails(inner, node, kind === "likelihood" ? "Likelihood" : "Probability"),
  ];
}

/** @param {number} index */
export function observationPanel(index) {
  const path = ["evidence", index];
  const seen = asFields(get(...path));
  const [node, kind, lasting] = [asText(seen.get("node")), kindOf(seen), seen.has("during")];
  /** @param {boolean} during @param {Fields} entry */
  const timed = (during, entry) => {
    if (during === lasting) return entry;
    const [start = 0] = timesOf(seen);
    const time = during ? { during: [start, timeAt(shareOf(start) + 0.1)].map(String) } : { at: String(start) };
    return new Map([...fields({ node, ...time }), ...without(entry, ["at", "during", ...(during ? [] : ["jumps"])])]);
  };
  /** @param {string} kind */
  const changeKind = (kind) =>
    set(path, timed(lasting || !MEANINGS[kind][0], new Map([...without(seen, CLAIM_KEYS), ...claim(kind, node)])));
  return [
    isTabled() && tableNote(),
    h(
      "fieldset",
      { disabled: isTabled() },
      div(
        "title",
        h("h2", null, "Observation"),
        button("Delete the observation", removePicked, { icon: "trash", bare: true }),
      ),
      section(
        "What was seen",
        null,
        row("node", choice("Node", [...path, "node"], nodes().keys())),
        row("kind", menu("Kind", [...KINDS], kind, changeKind)),
        claimFields(path, node, kind, lasting),
        hint(MEANINGS[kind][Number(lasting)]),
      ),
      section(
        "When",
        switcher(["Moment", "Interval"], lasting ? "Interval" : "Moment", (form) =>
          set(path, timed(form === "Interval", seen)),
        ),
        lasting
          ? row("from", formula("Start", [...path, "during", 0]), "to", formula("End", [...path, "during", 1]))
          : row("at", formula("Time", [...path, "at"])),
      ),
      others(path, ["node", "at", "during", ...CLAIM_KEYS]),
      notes(path),
    ),
  ];
}

/** @param {number} index */
export function actionPanel(index) {
  const path = ["actions", index];
  if (!get(...path)) return tableNote();
  const delayed = [...nodes().keys()].filter((node) => !isImmediate(node));
  return [
    div("title", h("h2", null, "Action"), button("Delete the action", removePicked, { icon: "trash", bare: true })),
    hint("An action, such as a replacement or a proof test, changes the system and says nothing about it."),
    section("When", null, times("at", [...path, "at"]), when(path)),
    section(
      "New states",
      null,
      assignments(
        "Put a node in a state",
        [...path, "do"],
        delayed,
        (node) => statesOf(node)[0],
        (node, inner) => states(`New state of ${node}`, inner, node),
      ),
    ),
    section("New parameter values", null, settings([...path, "set"])),
    others(path, ["at", "when", "do", "set"]),
    notes(path),
  ];
}
