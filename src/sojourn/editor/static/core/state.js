// All that the page knows, in one place. Views read it, and everything that reacts to it subscribes here.

/** What starts afresh with each study. */
export const blank = () => ({
  draftKey: crypto.randomUUID(),
  draftState: /** @type {const} */ ("none"),
  linkedChanges: 0,
  undo: [],
  redo: [],
  syntax: [],
  checked: {
    revision: "",
    linked: "",
    faults: [],
    notes: [],
    model: null,
    table: null,
    parents: new Map(),
    states: new Map(),
  },
  found: { revision: "", faults: [] },
  arranged: new Map(),
  view: null,
  search: "",
  results: new Map(),
  order: null,
  picked: null,
  followed: "",
  time: null,
  whatIf: new Map(),
  sweeps: new Map(),
  ranking: false,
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
let updates = 0;

/** @param {() => void} listener */
export const onChange = (listener) => listeners.push(listener);

/** @param {Partial<State>} changes */
export function update(changes) {
  Object.assign(state, changes);
  updates += 1;
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    for (const listener of listeners) listener();
  });
}

/** The same result, without computing it again, while the inputs are the very same. They follow from the state alone.
 * @template T @param {() => unknown[]} inputs @param {() => T} compute @returns {() => T} */
export function derived(inputs, compute) {
  /** @type {{inputs: unknown[], result: T, updates: number} | undefined} */
  let last;
  return () => {
    if (last?.updates === updates) return last.result;
    const [now, old] = [inputs(), last];
    const same = old && now.length === old.inputs.length && now.every((input, i) => input === old.inputs[i]);
    last = { inputs: now, updates, result: same ? old.result : compute() };
    return last.result;
  };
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

export const pickedNode = () => (state.picked?.kind === "node" ? state.picked.name : "");
