// Keeps the text, the data and the faults in step with one another.

import { call } from "./server.js";
import { messageOf, onChange, state, update } from "./state.js";
import { isChecked, linkedFiles, meaning, problem } from "./study.js";
import { encode } from "./tree.js";

let waiting = 0;

export const isWaiting = () => waiting > 0;

/** Runs `work` whenever `subject` is something new, one at a time, so that fast typing queues nothing.
 * @template T @param {() => T | null} subject @param {(subject: T) => Promise<void>} work */
export function follow(subject, work) {
  /** @type {T | null} */
  let last = null;
  let busy = false;
  onChange(async () => {
    const now = state.offline ? null : subject();
    if (busy || now === last) return;
    last = now;
    if (now === null) return;
    busy = true;
    waiting += 1;
    await work(now).catch((error) => state.offline || update({ notice: { text: messageOf(error), bad: true } }));
    busy = false;
    waiting -= 1;
    update({});
  });
}

export function keepChecking() {
  follow(
    () => (state.session && !state.doc ? state.text : null),
    async (text) => {
      const reply = await call("parse", { text });
      if (state.text === text && !state.doc) update({ doc: reply.document, syntax: reply.faults });
    },
  );
  follow(
    () => (state.tab === "Text" && !state.synced ? state.doc : null),
    async (doc) => {
      const { text } = await call("text", { text: state.text, document: doc });
      if (state.doc === doc) update({ text, synced: true });
    },
  );
  follow(
    () => state.doc && meaning(),
    async ({ path, document }) => {
      const [{ revision }, { draftKey }] = [problem(), state];
      const names = linkedFiles();
      const { linked } = isChecked()
        ? state.checked
        : names.length
          ? await call("versions", { path, linked: names })
          : { linked: "" };
      const checked = await call("check", { path, document });
      if (state.draftKey !== draftKey) return;
      // What is unchanged stays the very same, so that nothing derived from it is worked out again.
      for (const [key, old] of Object.entries(state.checked))
        if (encode(old) === encode(checked[key])) checked[key] = old;
      update({ checked: { ...checked, revision, linked } });
    },
  );
}
