// Requests to the server that this page came from.

import { state, update } from "./state.js";
import { decode, encode } from "./tree.js";

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} route @param {object} message @param {AbortSignal} [signal] */
async function post(route, message, signal) {
  const token = location.hash.slice(1) || localStorage.getItem("token");
  const request = { method: "POST", body: encode(message), headers: { Authorization: `Bearer ${token}` }, signal };
  const response = await fetch(route, request).catch((error) => {
    if (signal?.aborted) throw error;
    update({ offline: "The editor's server does not answer. Start it again with sojourn edit." });
    throw new Refusal(0, state.offline);
  });
  const offline =
    response.status === 401 ? "This page needs its token. Open the address that sojourn edit printed." : "";
  if (offline !== state.offline) update({ offline });
  if (response.ok) return response;
  const told = await response.json().catch(() => ({ message: "The server failed; its terminal says why." }));
  throw new Refusal(response.status, told.message);
}

/** @param {string} name @param {object} message */
export const call = async (name, message = {}) => decode(await (await post(`call/${name}`, message)).text());

/** The results of a long job, in batches as they come. Aborting the signal stops the job.
 * @param {string} name @param {object} message @param {AbortSignal} [signal] @returns {AsyncGenerator<any[]>} */
export async function* job(name, message, signal) {
  const { body } = await post(`job/${name}`, message, signal);
  const reader = /** @type {ReadableStream<BufferSource>} */ (body).pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = chunk.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    yield lines.map((line) => JSON.parse(line));
  }
}

/** Takes the token out of the address bar, and keeps it for reloads and for tabs that outlived an earlier server. */
export async function connect() {
  try {
    const { token, ...session } = await call("start");
    localStorage.setItem("token", token);
    update({ session });
    return /** @type {Session} */ (session);
  } finally {
    history.replaceState(null, "", location.pathname);
  }
}
