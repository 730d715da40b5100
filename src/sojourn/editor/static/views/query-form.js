// The form of one query, of any kind.

import { set } from "../core/edits.js";
import { get, isNet, nodes, parameters, quoted, statesOf } from "../core/study.js";
import { now, span } from "../core/times.js";
import { asFields, asList, asText, fields, without } from "../core/tree.js";
import { choice, condition, formula, notes, numbers, others, settings, stateDetails, states, times } from "./fields.js";
import { check, div, menu, plainly, remover, row, switcher } from "./parts.js";

/** @type {Map<string, {label: string, subject: string, keys: string[]}>} The first of the keys is the usual timing. */
const KINDS = new Map([
  ["probability", { label: "Probability", subject: "condition", keys: ["at", "given"] }],
  ["distribution", { label: "Distribution", subject: "nodes", keys: ["at", "given"] }],
  ["reach", { label: "Ever happens (unreliability)", subject: "condition", keys: ["during"] }],
  ["time_until", { label: "Time until (mean life)", subject: "condition", keys: ["after", "quantiles"] }],
  ["time_in", { label: "Time spent", subject: "condition", keys: ["during"] }],
  ["transitions", { label: "Number of jumps", subject: "node", keys: ["during", "from", "to"] }],
  ["throughput", { label: "Rate of jumps", subject: "mover", keys: ["at", "given"] }],
  ["mean", { label: "Expected value", subject: "formula", keys: ["at", "given"] }],
  ["reward", { label: "Reward", subject: "reward", keys: ["during", "at", "given"] }],
  ["isolate", { label: "Node in isolation", subject: "node", keys: ["", "during"] }],
  ["log_likelihood", { label: "Log likelihood of the evidence", subject: "", keys: [] }],
]);

/** What has jumps to count: a net's transitions, or else the nodes. */
const movers = () => (isNet() ? asFields(get("transitions")) : nodes()).keys();

/** @param {Fields} query */
const kindOf = (query) => [...KINDS].find(([kind]) => query.has(kind));

/** A query that can be answered at once, keeping what it can of `old`. @param {string} kind @param {string} node @param {Fields} old */
export function newQuery(kind, node, old = new Map()) {
  const [before, about] = [kindOf(old), KINDS.get(kind)];
  const test = `${quoted(node)} == ${quoted(statesOf(node).at(-1) ?? "")}`;
  /** @type {Record<string, string>} */
  const subjects = {
    condition: test,
    nodes: node,
    node,
    mover: isNet() ? ([...movers()][0] ?? "") : node,
    formula: `count(${test})`,
    reward: [...asFields(get("rewards")).keys()][0] ?? "",
  };
  const subject =
    before && before[1].subject === about?.subject ? old.get(before[0]) : (subjects[about?.subject ?? ""] ?? "true");
  const timing = about?.keys[0] ?? "";
  const usual = { at: String(now()), during: span().map(String) }[timing];
  const rest = without(
    old,
    [...KINDS].flatMap(([kind, { keys }]) => [kind, ...keys]),
  );
  return new Map([...fields({ [kind]: subject, [timing]: old.get(timing) ?? usual }), ...rest]);
}

/** @param {Path} path */
function nodeList(path) {
  const chosen = [get(...path) ?? []].flat().map(asText);
  const rest = [...nodes().keys()].filter((node) => !chosen.includes(node));
  const more =
    rest.length > 0 &&
    div(
      "row quiet",
      menu("Joint with", [["", "Joint with…"], ...plainly(rest)], "", (node) => set(path, [...chosen, node])),
    );
  if (typeof get(...path) === "string") return [row("of", choice("Node", path, nodes().keys())), more];
  const line = (/** @type {string} */ node, /** @type {number} */ i) =>
    row(
      i ? "and" : "of",
      choice("Node", [...path, i], nodes().keys()),
      remover(`Remove ${node}`, () => set([...path, i], undefined)),
    );
  return [chosen.map(line), more];
}

/** @param {string} subject @param {Path} path */
function subjectField(subject, path) {
  if (subject === "condition") return row("that", condition("Condition", path));
  if (subject === "nodes") return nodeList(path);
  if (subject === "mover") return row("of", choice("Node", path, movers()));
  if (subject === "formula") return row("of", formula("Formula", path));
  return (
    subject &&
    row(
      "of",
      subject === "node"
        ? choice("Node", path, nodes().keys())
        : choice("Reward", path, asFields(get("rewards")).keys()),
    )
  );
}

/** Rates that are typed as numbers have no parameter, and only `entries` ranks them. @param {Path} path */
function rankedBy(path) {
  const chosen = get(...path) === "entries" ? "Every rate" : "Parameters";
  return row(
    "to",
    switcher(["Parameters", "Every rate"], chosen, (by) => set(path, by === "Parameters" ? "all" : "entries")),
  );
}

/** @param {string} name */
export function queryForm(name) {
  const path = ["queries", name];
  const query = asFields(get(...path));
  const [kind, { subject, keys }] = kindOf(query) ?? ["", { subject: "", keys: /** @type {string[]} */ ([]) }];
  const node =
    typeof query.get(kind) === "string" && nodes().has(asText(query.get(kind)))
      ? asText(query.get(kind))
      : ([...nodes().keys()][0] ?? "");
  /** @param {string} label @param {string} key @param {Tree} value */
  const flag = (label, key, value) => {
    const on = key === "given" ? query.get(key) === value : query.has(key);
    return check(label, on, () => set([...path, key], on ? undefined : value));
  };
  const asRate = () =>
    set(path, query.has("at") ? newQuery(kind, node, query) : without(query, ["during"]).set("at", String(now())));
  /** @param {string} key */
  const end = (key) => [
    row(key, states(key, [...path, key], node, { several: true, none: "any state" })),
    stateDetails([...path, key], node),
  ];
  const changeKind = (/** @type {string} */ kind) => set(path, newQuery(kind, node, query));
  return [
    row(
      "ask for",
      menu(
        "Kind of query",
        [...KINDS].map(([kind, { label }]) => [kind, label]),
        kind,
        changeKind,
      ),
    ),
    subjectField(subject, [...path, kind]),
    kind === "transitions" && ["from", "to"].map(end),
    query.has("at") && times("at", [...path, "at"], "a time, several, or inf"),
    query.has("during") &&
      asList(query.get("during")).length === 2 && [
        row("start", formula("Start", [...path, "during", 0])),
        times("end", [...path, "during", 1]),
      ],
    keys.includes("after") && row("after", formula("After", [...path, "after"], { optional: true, placeholder: "0" })),
    query.has("quantiles") && row("quantiles", numbers("Quantiles", [...path, "quantiles"])),
    div(
      "row wrap inset",
      kind === "reward" && check("rate at a time", query.has("at"), asRate),
      kind === "isolate" && flag("over an interval", "during", span().map(String)),
      keys.includes("quantiles") && flag("quantiles", "quantiles", ["0.1", "0.5", "0.9"]),
      query.has("at") && flag("filtered", "given", "past"),
      flag("sensitivity", "sensitivity", parameters().size ? "all" : "entries"),
    ),
    parameters().size > 0 && query.has("sensitivity") && rankedBy([...path, "sensitivity"]),
    settings([...path, "set"], "With another value of"),
    others(path, [kind, ...keys, "set", "sensitivity"]),
    notes(path),
  ];
}
