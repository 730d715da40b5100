// The Answers tab: one node's curves, and a card for each query.

import { followed, isFaulty, nodeId, queryId, resultOf, supposed } from "../core/answering.js";
import { set } from "../core/edits.js";
import { state, update } from "../core/state.js";
import { actions, get, nodes, observations } from "../core/study.js";
import { now } from "../core/times.js";
import { asFields, unused } from "../core/tree.js";
import { h } from "../vendor/preact.js";
import { Name, ownNotes } from "./fields.js";
import { long } from "./long.js";
import { whatIfLabel } from "./parameters.js";
import { button, div, focusOn, hint, menu, plainly } from "./parts.js";
import { newQuery, queryForm } from "./query-form.js";
import { curves, Result } from "./results.js";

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
    div("title", h("h3", null, "Queries"), button("Add a query", add, { icon: "plus", class: "primary" })),
    ownNotes(["queries"]),
    long([...queries.keys()], queryCard, 200),
  );
}
