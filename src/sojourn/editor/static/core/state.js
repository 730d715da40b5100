// All that the page knows, in one place. Views read it, and everything that reacts to it subscribes here.

/** What starts afresh with each study. */
export const blank = () => ({
  draftKey: crypto.randomUUID(),
  draftState: /** @type {const} */ ("none"),
  linkedVersions: "",
  undo: [],
  redo: [],
  syntax: [],
  checked: { revision: "", faults: [], notes: [], model: null, table: null, parents: new Map(), states: new Map() },
  found: { revision: "", faults: [] },
  arranged: new Map(),
  results: new Map(),
  order: null,
  picked: null,
  followed: "",
  time: null,
  whatIf: new Map(),
  dialog: /** @type {const} */ (""),
});

/** @type {State} */
export const state = {
  ...blank(),
  session: null,
  offline: "",
  path: "",
  version: "",
  onDisk: "",
  text: "",
  doc: null,
  synced: true,
  saved: null,
  fits: 0,
  running: null,
  live: true,
  tab: "Model",
  panel: "Selection",
  past: false,
  marking: "is",
  asGrid: false,
  notice: null,
};

/** @type {(() => void)[]} */
const listeners = [];
let due = false;

/** @param {() => void} listener */
export const onChange = (listener) => listeners.push(listener);

/** @param {Partial<State>} changes */
export function update(changes) {
  Object.assign(state, changes);
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    for (const listener of listeners) listener();
  });
}

const NOTICE_MS = 6000;

/** @param {string} text */
export function notify(text, bad = false) {
  const notice = { text, bad };
  update({ notice });
  if (!bad) setTimeout(() => state.notice === notice && update({ notice: null }), NOTICE_MS);
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
export const complain = (error) => notify(messageOf(error), true);

/** @param {Picked | null} picked */
export function pick(picked) {
  update({ picked, ...(picked && { panel: "Selection" }), ...(picked?.kind === "node" && { followed: picked.name }) });
}
