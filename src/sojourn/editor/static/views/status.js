// What the user must know now: faults, work in progress, and anything that puts edits at risk.

import { failures, isHeld, lacking, order, PATIENCE_MS } from "../core/answering.js";
import { downloadCopy, fileName, reload, write } from "../core/files.js";
import { state, update } from "../core/state.js";
import { faults, isSound, nodes } from "../core/study.js";
import { h } from "../vendor/preact.js";
import { button, div, remover } from "./parts.js";

export function status() {
  const count = faults().length;
  if (count)
    return button(`${count} fault${count > 1 ? "s" : ""}`, () => update({ dialog: "faults" }), { class: "status bad" });
  if (!nodes().size || !state.doc) return null;
  if (isHeld() && lacking().length) return button("Compute", () => order(true), { class: "primary" });
  if (!isSound() || lacking().length) return div("status busy", state.offline ? "Not computed" : "Computing");
  if (failures().length) return div("status bad", "Not all answered");
  return div("status good", "Up to date");
}

export function progress() {
  const { running } = state;
  const elapsed = running ? performance.now() - running.began : 0;
  if (!running || elapsed < PATIENCE_MS) return null;
  const { title, finished, count, task, done, share, plan } = running;
  return h(
    "div",
    { class: "progress", role: "status", "aria-label": "Progress" },
    div(
      "row",
      h("b", { class: "grow" }, `Computing ${title ?? ""}`),
      h("span", { class: "hint" }, `${Math.min(finished + 1, count)} of ${count}, ${Math.round(elapsed / 1000)} s`),
      button("Cancel", () => order(false)),
    ),
    h("progress", { max: count, value: finished + (share ?? 0) }),
    task && h("p", { class: "hint" }, `${task}: ${share ? `${Math.round(100 * share)}%` : done?.toLocaleString()}`),
    plan && h("pre", null, plan),
  );
}

/** @param {string} look @param {string} words @param {...View} buttons */
const banner = (look, words, ...buttons) =>
  h("div", { class: `banner ${look}`, role: "alert" }, h("span", { class: "grow" }, words), ...buttons);

export function banners() {
  const kept = state.draftState === "unkept" ? "" : " Your edits are kept in this browser.";
  const copy = button("Download a copy", downloadCopy);
  const replace = button(state.onDisk ? "Replace it with mine" : "Save it again", () =>
    write(state.path, state.onDisk),
  );
  return div(
    "banners",
    state.offline && (state.session ? banner("bad", state.offline + kept, copy) : banner("bad", state.offline)),
    state.draftState === "unkept" &&
      banner("bad", "The browser has no room to keep these edits. Save them before you close the tab.", copy),
    state.draftState === "restored" &&
      banner(
        "",
        "These are unsaved edits from last time.",
        button("Discard them", reload),
        remover("Dismiss", () => update({ draftState: "none" })),
      ),
    state.onDisk !== state.version &&
      (state.onDisk
        ? banner(
            "bad",
            `${fileName()} has changed on disk, and you have edits of your own.`,
            button("Read it again", reload),
            replace,
            button("Save mine as…", () => update({ dialog: "save" })),
          )
        : banner("bad", `${fileName()} is no longer on disk.`, replace)),
  );
}

export const notice = () =>
  state.notice &&
  h(
    "div",
    { class: `notice ${state.notice.bad ? "bad" : ""}`, role: "status" },
    h("span", null, state.notice.text),
    state.notice.cancel
      ? button("Cancel", state.notice.cancel, { class: "flat" })
      : remover("Dismiss", () => update({ notice: null })),
  );
