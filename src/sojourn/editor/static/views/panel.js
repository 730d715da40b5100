// The panel at the side: what is selected, and the parts of the study that have no place on the canvas.

import { set } from "../core/edits.js";
import { state, update } from "../core/state.js";
import { actions, get, isLinked, isNet, nodes, observations } from "../core/study.js";
import { asFields, asList, asText, fields, unused } from "../core/tree.js";
import { h } from "../vendor/preact.js";
import { actionPanel, observationPanel } from "./evidence-panel.js";
import { choice, formula, Name, notes, others, stateDetails, states, text, when } from "./fields.js";
import { arcPanel, modelFields, nodePanel } from "./node-panel.js";
import { parameterPanel } from "./parameters.js";
import { adder, button, check, div, focusOn, hint, row, section, switcher } from "./parts.js";
import { boxes } from "./rules.js";

const STEPS = [
  [
    "Draw",
    "Add nodes, and drag from the dot under one to another to connect them. Click a node to give it states and rates.",
  ],
  [
    "Observe",
    "On the timeline, click for what was seen at a moment, or drag for an interval. Or double-click a state of a node.",
  ],
  ["Ask", "Move the time slider to see every node's probabilities. The Answers tab has curves and all other queries."],
];

function selection() {
  const { picked } = state;
  if (isNet() && !(picked && "index" in picked)) {
    return modelFields(
      hint(
        "This model is a Petri net. Its places take evidence and queries as nodes do, with numbers of tokens for states. The net itself is edited in the Text tab.",
      ),
    );
  }
  if (picked?.kind === "node" && nodes().has(picked.name)) return nodePanel(picked.name);
  if (picked?.kind === "arc" && nodes().has(picked.child)) return arcPanel(picked.parent, picked.child);
  if (picked?.kind === "evidence" && observations()[picked.index]) return observationPanel(picked.index);
  if (picked?.kind === "actions" && actions()[picked.index]) return actionPanel(picked.index);
  const steps = STEPS.slice(Number(isLinked())).map(([title, words]) =>
    h("li", null, h("h2", null, title), hint(words)),
  );
  return modelFields(h("ol", { class: "steps" }, steps));
}

/** @param {Path} path */
function rewardTerm(path) {
  const node = asText(get(...path, "node"));
  const known = others(path, ["when", "rate", "amount", "node", "from", "to"]);
  if (get(...path, "amount") === undefined)
    return [row("per time", formula("Reward rate", [...path, "rate"])), when(path), known];
  const [from, to] = ["From", "To"].map((label) =>
    states(label, [...path, label.toLowerCase()], node, { several: true, none: "any state" }),
  );
  return [
    row("per jump", formula("Amount", [...path, "amount"]), "of", choice("Node", [...path, "node"], nodes().keys())),
    row("jump", from, "→", to),
    ["from", "to"].map((key) => stateDetails([...path, key], node)),
    when(path),
    known,
  ];
}

function rewards() {
  const all = asFields(get("rewards"));
  /** @param {string} name */
  const reward = (name) => {
    const path = ["rewards", name];
    const add = (/** @type {Record<string, Tree>} */ term) => () => set(path, [...asList(get(...path)), fields(term)]);
    return h(
      "section",
      null,
      div(
        "title",
        h(Name, { label: `Name of reward ${name}`, kind: "reward", name }),
        button(`Delete reward ${name}`, () => set(all.size > 1 ? path : ["rewards"], undefined), {
          icon: "trash",
          bare: true,
        }),
      ),
      boxes(path, rewardTerm),
      div(
        "row",
        adder("Per unit of time", add({ rate: "1" })),
        adder("Per jump", add({ node: [...nodes().keys()][0] ?? "", amount: "1" })),
      ),
    );
  };
  const add = () => {
    set(["rewards", unused("cost", (name) => all.has(name))], [fields({ rate: "1" })]);
    focusOn('[aria-label^="Name of reward"]');
  };
  const form = [
    [...all.keys()].map(reward),
    hint("A reward is a cost or a gain that accrues over time or with jumps. Its terms add up."),
    adder("Add a reward", add),
  ];
  return all.size && !state.doc?.has("rewards") ? modelFields(form) : form; // A linked model with none may be given some.
}

function studySettings() {
  /** @param {string} label @param {string} key */
  const line = (label, key, placeholder = "") => [
    div("row pair", h("span", { class: "label" }, label), text(label, [key], { optional: true, placeholder })),
    notes([key]),
  ];
  return [
    section("Labels", null, line("Name", "name"), line("Time unit", "time_unit", "hours, say")),
    section(
      "Method",
      null,
      div(
        "row pair",
        h("span", { class: "label" }, "Engine"),
        choice("Engine", ["engine"], state.session?.engines.filter((name) => name !== "auto") ?? [], "auto"),
      ),
      notes(["engine"]),
      line("Relative tolerance", "tolerance", "1e-8, or 1e-2 if sampled"),
      line("Absolute tolerance", "absolute_tolerance", "0"),
      line("Seed", "seed"),
      line("Cluster size", "cluster_size", "nodes, for isolation"),
      line("Time limit", "time_limit", "seconds for each query"),
      line("Memory", "memory", "4GB, say"),
      check("Compute after every edit", state.live, () => update({ live: !state.live, order: null })),
    ),
  ];
}

/** @type {Record<string, () => View>} */
const PANELS = { Selection: selection, Parameters: parameterPanel, Rewards: rewards, Study: studySettings };

export const panel = () =>
  h(
    "aside",
    null,
    switcher(Object.keys(PANELS), state.panel, (panel) => update({ panel }), "tabs"),
    h("div", { class: "contents", key: state.panel }, PANELS[state.panel]()),
  );
