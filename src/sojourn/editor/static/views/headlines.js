// The queries that have one number for an answer, in a corner of the canvas.

import { nodeId, queryId, resultOf, supposed } from "../core/answering.js";
import { measured } from "../core/numbers.js";
import { state, update } from "../core/state.js";
import { get, nodes } from "../core/study.js";
import { asFields } from "../core/tree.js";
import { h } from "../vendor/preact.js";
import { whatIfLabel } from "./parameters.js";
import { div } from "./parts.js";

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
  const failed = [...nodes().keys()]
    .map((node) => resultOf(nodeId(node, state.past)))
    .find(({ failure, fresh }) => failure && fresh);
  return [
    (lines.length > 0 || supposed().size > 0) && div("float bottom left", whatIfLabel(), lines.slice(0, MAX_SHOWN)),
    failed && div("float bottom right", h("p", { class: "fault", role: "alert" }, failed.failure)),
  ];
}
