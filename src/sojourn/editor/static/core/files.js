// Opening, saving, and noticing what other programs do to the file.

import { drafts, forget, stash } from "./drafts.js";
import { commit, isDirty, settled, snapshot } from "./edits.js";
import { call, connect, Refusal } from "./server.js";
import { blank, complain, notify, state, update } from "./state.js";
import { isChecked, linkedFiles } from "./study.js";
import { toJson } from "./tree.js";

const WATCH_MS = 2000;

export const fileName = () => state.path.split("/").at(-1) || "untitled.yaml";

/** @param {{text: string, document: Fields | null}} reply @returns {Snapshot} */
const contents = ({ text, document }) => ({ text, doc: document, synced: true });

/** @param {Snapshot} next @param {string} path @param {string} version @param {Snapshot | null} saved */
function show({ text, doc, synced }, path, version, saved) {
  stash();
  if (state.draftState === "unkept" && isDirty() && !confirm(`Leave ${fileName()} without saving it?`)) return false;
  const tab = doc ? "Model" : "Text";
  update({ ...blank(), text, doc, synced, path, version, onDisk: version, saved, tab, fits: state.fits + 1 });
  sessionStorage.setItem("path", version && path);
  return true;
}

/** @param {Draft} draft */
export function restore(draft) {
  if (!show(draft, draft.path, draft.version, null)) return;
  forget(draft);
  update({ draftState: "restored" });
  stash();
}

/** With no path, an empty page. @param {string} path */
export async function open(path) {
  const reply = await call("open", { path });
  const draft = path && drafts().find((draft) => draft.path === reply.path && !draft.version === !reply.version);
  if (draft) restore(draft);
  else show(contents(reply), reply.path, reply.version, contents(reply));
}

/** @param {string} name */
export async function openExample(name) {
  const reply = await call("example", { name });
  show(contents(reply), reply.path, "", contents(reply));
}

/** Takes the file's contents in place of the page's, as a step that can be undone. */
export async function reload() {
  const { doc, text, draftKey } = state;
  const reply = await call("open", { path: state.version && state.path });
  if (state.doc !== doc || state.text !== text || state.draftKey !== draftKey) return;
  commit(contents(reply));
  update({ version: reply.version, onDisk: reply.version, saved: contents(reply), draftState: "none" });
}

let saving = Promise.resolve();

/** Fails with status 409 unless the file on disk is at `version`. @param {string} path @param {string} [version] */
export function write(path, version) {
  const done = saving.then(settled).then(async () => {
    const [{ text, doc }, { draftKey }] = [snapshot(), state];
    const reply = await call("save", { path, version: version ?? state.version, text, document: doc });
    if (state.draftKey !== draftKey) return;
    if (state.doc === doc && state.text === text) update({ text: reply.text, synced: true });
    const saved = { text: reply.text, doc, synced: true };
    update({ path, version: reply.version, onDisk: reply.version, saved, dialog: "", draftState: "none" });
    sessionStorage.setItem("path", path);
    notify(`Saved ${path}`);
  });
  saving = done.catch(() => {});
  return done;
}

export async function save() {
  if (!state.version) return update({ dialog: "save" });
  await write(state.path).catch((error) =>
    error instanceof Refusal && error.status === 409 ? look() : complain(error),
  );
}

/** @param {string} name @param {BlobPart} content */
export function download(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Needs no server. */
export const downloadCopy = () =>
  state.synced || !state.doc
    ? download(fileName(), state.text)
    : download(fileName().replace(/\.\w+$/, ".json"), toJson(state.doc));

async function look() {
  await saving;
  const { path, version, draftKey } = state;
  const lastSave = saving;
  const reply = await call("versions", { path, linked: linkedFiles() });
  if (state.draftKey !== draftKey || saving !== lastSave) return;
  const onDisk = version && reply.version;
  if (isChecked() && reply.linked !== state.checked.linked) update({ linkedChanges: state.linkedChanges + 1 });
  if (onDisk && onDisk !== version && !isDirty()) {
    await reload();
    notify(`${fileName()} changed on disk, and was read again.`);
  } else if (onDisk !== state.onDisk) update({ onDisk });
}

async function watch() {
  await look().catch(() => {}); // A lost server has a banner of its own.
  setTimeout(watch, WATCH_MS);
}

export async function begin() {
  const launched = !!location.hash;
  // A new address pasted into this tab differs only in its fragment, and so loads nothing.
  addEventListener("hashchange", () => (state.session ? connect().catch(complain) : location.reload()));
  const session = await connect().catch(() => null);
  if (!session) return;
  const path = launched ? session.file : (sessionStorage.getItem("path") ?? session.file);
  const [latest] = drafts();
  update({ saved: snapshot() });
  if (!path && latest) restore(latest);
  else await open(path).catch((error) => open("").then(() => complain(error)));
  watch();
}
