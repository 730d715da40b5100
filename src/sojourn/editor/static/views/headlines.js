// The queries that have one number for an answer, in a corner of the canvas.

import { failures, isGlance, queryId, resultOf, supposed } from "../core/answering.js";
import { measured } from "../core/numbers.js";
import { carded } from "../core/positions.js";
import { update } from "../core/state.js";
import { get, nodes } from "../core/study.js";
import { asFields } from "../core/tree.js";
import { h } from "../vendor/preact.js";
import { whatIfLabel } from "./parameters.js";
import { div, hint } from "./parts.js";

const MAX_SHOWN = 3;

export function headlines() {
  const lines = [...asFields(get("queries")).keys()].flatMap((name) => {
    const { answer, fresh } = resultOf(queryId(name, supposed().size > 0));
    if (!answer || answer.axes.length) return [];
    const look = {
      type: /** @type {const} */ ("button"),
      class: `headline ${fresh ? "" : "stale"}`,
      title: answer.title,
    };
    return h(
      "button",
      { ...look, onClick: () => update({ tab: "Answers" }) },
      h("span", null, name),
      h("b", null, measured(answer.value[0], answer.error[0])),
    );
  });
  const failed = failures().find(({ id }) => isGlance(id));
  const sketched = carded().size <= 1 && nodes().size > 1 && hint("Zoom in, or select a node, to see probabilities.");
  const remark = failed ? h("p", { class: "fault", role: "alert" }, failed.failure) : sketched;
  return [
    (lines.length > 0 || supposed().size > 0) && div("float bottom left", whatIfLabel(), lines.slice(0, MAX_SHOWN)),
    remark && div("float bottom right", remark),
  ];
}
