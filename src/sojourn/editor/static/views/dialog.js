// The frame of a dialog.

import { state, update } from "../core/state.js";
import { h } from "../vendor/preact.js";
import { div, remover } from "./parts.js";

export const close = () => update({ dialog: "" });

/** @param {HTMLDialogElement | null} dialog */
const showModal = (dialog) => queueMicrotask(() => dialog?.isConnected && !dialog.open && dialog.showModal());

/** @param {string} title @param {...View} children */
export const dialog = (title, ...children) =>
  h(
    "dialog",
    { ref: showModal, class: state.dialog, "aria-label": title, onClose: close },
    div("title", h("h2", null, title), remover("Close", close)),
    ...children,
  );
