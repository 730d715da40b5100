// The Petri net of the model, and the model's downloads in other formats.

import { outcome } from "../core/answering.js";
import { download, fileName } from "../core/files.js";
import { messageOf, notify, state, update } from "../core/state.js";
import { isSound, problem } from "../core/study.js";
import { Component, h } from "../vendor/preact.js";
import { button, div, hint } from "./parts.js";

const FORMATS = {
  "GreatSPN project": ".PNPRO",
  "GreatSPN net": ".net",
  PNML: ".pnml",
  PRISM: ".sm",
  DOT: ".dot",
  SVG: ".svg",
};

/** Runs a job that makes files, and hands them to the browser. @param {string} name @param {object} more */
export async function fetchFiles(name, more) {
  const stop = new AbortController();
  const notice = { text: "Preparing the download…", bad: false, cancel: () => stop.abort() };
  update({ notice });
  const files = await outcome(name, more, stop.signal)
    .catch((error) => (stop.signal.aborted ? [] : Promise.reject(error)))
    .finally(() => state.notice === notice && update({ notice: null }));
  for (const { suffix, content, notes } of files) {
    if (notes?.length) notify(notes.join("\n"), true);
    download(
      fileName().replace(/\.\w+$/, "") + suffix,
      Uint8Array.from(atob(content), (byte) => byte.charCodeAt(0)),
    );
  }
}

/** @typedef {{svg?: string, summary?: string, failure?: string}} Net */

/** @extends {Component<{}, {net: Net | null, zoom: number}>} */
export class PetriNet extends Component {
  state = { net: /** @type {Net | null} */ (null), zoom: 1 };
  revision = "";
  stop = new AbortController();

  componentDidMount() {
    this.componentDidUpdate();
  }

  componentWillUnmount() {
    this.stop.abort();
  }

  async componentDidUpdate() {
    if (!isSound() || this.revision === problem().revision) return;
    this.stop.abort();
    [this.revision, this.stop] = [problem().revision, new AbortController()];
    const { signal } = this.stop;
    this.setState({ net: null });
    const [net] = await outcome("petri", {}, signal).catch((error) => [{ failure: messageOf(error) }]);
    if (!signal.aborted) this.setState({ net });
  }

  render() {
    const { net, zoom } = this.state;
    if (!isSound())
      return div("empty", h("h2", null, "No Petri net yet"), hint("It is made from a model that has no faults."));
    const downloads = Object.entries(FORMATS).map(([label, suffix]) =>
      button(label, () => fetchFiles("export", { suffix }), { icon: "download", title: `Download as ${suffix}` }),
    );
    // As an image, so that nothing in the drawing can ever run.
    const drawing =
      net?.svg &&
      h("img", {
        alt: "The Petri net of the model",
        src: `data:image/svg+xml,${encodeURIComponent(net.svg)}`,
        style: { width: `${100 * zoom}%`, height: `${100 * zoom}%` },
      });
    return div(
      "petri",
      div(
        "bar",
        h("span", { class: "hint grow" }, net ? net.summary : "Drawing…"),
        downloads,
        button("Zoom out", () => this.setState({ zoom: Math.max(1, zoom / 1.5) }), { icon: "minus", bare: true }),
        button("Zoom in", () => this.setState({ zoom: zoom * 1.5 }), { icon: "plus", bare: true }),
      ),
      net?.failure ? div("empty", h("p", { class: "fault", role: "alert" }, net.failure)) : div("paper", drawing),
    );
  }
}
