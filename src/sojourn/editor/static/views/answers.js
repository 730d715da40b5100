// The Answers tab: one node's curves, a ranking of all, and a card for each query.

import { followed, isFaulty, nodeId, queryId, ranked, resultOf, supposed } from "../core/answering.js";
import { set } from "../core/edits.js";
import { shown } from "../core/numbers.js";
import { state, update } from "../core/state.js";
import { actions, get, isNet, nodes, observations } from "../core/study.js";
import { now } from "../core/times.js";
import { asFields, unused } from "../core/tree.js";
import { h } from "../vendor/preact.js";
import { Name, ownNotes } from "./fields.js";
import { long } from "./long.js";
import { whatIfLabel } from "./parameters.js";
import { button, check, div, focusOn, hint, menu, plainly } from "./parts.js";
import { newQuery, queryForm } from "./query-form.js";
import { barChart, curves, Result } from "./results.js";
import { sweepForm, sweepResults } from "./sweep.js";

/** An answer that is out of date is greyed, until the new one comes. @param {string} id @param {(answer: Answer) => View} view */
function outcome(id, view) {
  const { answer, failure, fresh } = resultOf(id);
  const body = answer
    ? view(answer)
    : failure
      ? h("p", { class: "fault", role: "alert" }, failure)
      : hint(state.running ? "Computing…" : "Not computed.");
  return div(`outcome ${fresh ? "" : "stale"}`, body);
}

function overTime() {
  const node = followed();
  /** @param {boolean} past @param {string} title @param {string} words */
  const side = (past, title, words) =>
    div(
      "side",
      h("h4", null, title, h("span", { class: "hint" }, words)),
      outcome(nodeId(node, past), (answer) => [
        curves(answer, undefined, now()),
        answer.engine !== "exact" && hint([`By ${answer.engine}`, ...answer.notes].join("; ")),
      ]),
    );
  return h(
    "article",
    { class: "card over-time" },
    div(
      "title",
      menu("Node to follow", plainly(nodes().keys()), node, (followed) => update({ followed })),
      h("h2", null, "over time"),
      whatIfLabel(),
    ),
    div(
      "sides",
      side(true, "Filtered", "with what was known at the time"),
      side(false, "Smoothed", "with all the evidence"),
    ),
  );
}

/** A diagnosis: every state of a delayed node but its first, the likeliest at the slider's time first. */
function ranking() {
  const results = ranked().map((node) => ({ node, ...resultOf(nodeId(node, false)) }));
  const bars = results.flatMap(({ node, answer, fresh }) => {
    if (!answer || !fresh) return [];
    const [times, states] = answer.axes.map(({ labels }) => labels);
    const first = times.indexOf(now()) * states.length;
    return states
      .map((state, i) => ({
        label: `${node}: ${state}`,
        colour: i,
        value: answer.value[first + i],
        error: answer.error[first + i],
      }))
      .slice(1);
  });
  const missing = results.filter(({ answer, fresh }) => !answer || !fresh).length;
  return h(
    "article",
    { class: "card ranking" },
    check(`Rank what has failed or changed at ${shown(now())}`, state.ranking, () =>
      update({ ranking: !state.ranking }),
    ),
    missing > 0 && hint(`${missing} of the ${results.length} nodes have no answer yet, and are left out.`),
    barChart(bars.sort((a, b) => b.value - a.value)),
  );
}

/** @param {string} name */
function queryCard(name) {
  const remove = () => set(asFields(get("queries")).size > 1 ? ["queries", name] : ["queries"], undefined);
  const other = supposed().size ? resultOf(queryId(name, true)) : undefined;
  const answered = [
    outcome(queryId(name), (answer) =>
      h(Result, { answer, supposed: other?.answer, seen: observations(), done: actions() }),
    ),
    other?.failure &&
      !resultOf(queryId(name)).failure &&
      h("p", { class: "fault", role: "alert" }, `What if: ${other.failure}`),
    sweepResults(name),
  ];
  return h(
    "article",
    { class: "card query", "aria-label": `Query ${name}` },
    div(
      "form",
      div(
        "title",
        h(Name, { label: "Name of the query", kind: "query", name }),
        button("Delete the query", remove, { icon: "trash", bare: true }),
      ),
      queryForm(name),
      sweepForm(name),
    ),
    div(
      `answer ${other && !other.fresh ? "lagging" : ""}`,
      isFaulty(name) ? hint("Correct the query to see its answer.") : answered,
    ),
  );
}

export function answers() {
  if (!nodes().size) return div("empty", h("h2", null, "Nothing to answer yet"), hint("Draw a model first."));
  const queries = asFields(get("queries"));
  const add = () => {
    set(["queries", unused("query", (name) => queries.has(name))], newQuery("probability", followed()));
    focusOn('[aria-label="Condition"]');
  };
  return div(
    "answers",
    state.checked.notes.map((note) => div("note", `Note on ${note}`)),
    overTime(),
    !isNet() && ranking(),
    div("title", h("h3", null, "Queries"), button("Add a query", add, { icon: "plus", class: "primary" })),
    ownNotes(["queries"]),
    long([...queries.keys()], queryCard, 200),
  );
}
