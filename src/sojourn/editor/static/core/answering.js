// Works out which answers the page shows, and has those that it lacks computed.

import { listedIn } from "./numbers.js";
import { carded } from "./positions.js";
import { job } from "./server.js";
import { derived, messageOf, onChange, state, update } from "./state.js";
import { faultsWithin, get, isImmediate, isNet, isSound, nodes, parameters, problem } from "./study.js";
import { moments } from "./times.js";
import { asFields, encode, fields, without } from "./tree.js";

/** Work that ends sooner shows no progress, and the page is drawn no more often than this while results pour in. */
export const PATIENCE_MS = 600;
const REFRESH_MS = 100;

/** @typedef {{id: string, title: string, query: Fields, signature: string}} Question */

/** @param {string} name */
export const queryId = (name, whatIf = false) => `${whatIf ? "what if" : "query"} ${name}`;

/** @param {string} node @param {boolean} past */
export const nodeId = (node, past) => `node ${past ? "filtered" : "smoothed"} ${node}`;

/** Whether the editor asks it of its own accord. @param {string} id */
export const isGlance = (id) => id.startsWith("node ");

export const followed = () => (nodes().has(state.followed) ? state.followed : (nodes().keys().next().value ?? ""));

/** The what-if values that differ from the study's. */
export const supposed = derived(
  () => [state.whatIf, parameters()],
  () =>
    new Map(
      [...state.whatIf].filter(([name, value]) => parameters().has(name) && value && value !== parameters().get(name)),
    ),
);

/** The runs of a query's sweep. Its own `set` wins, as in sojourn sweep. @param {string} name */
export function sweepOf(name) {
  const { parameter = "", values = "" } = state.sweeps.get(name) ?? {};
  const swept = parameters().has(parameter) && get("queries", name, "set", parameter) === undefined;
  return swept ? { parameter, runs: listedIn(values).map((value) => ({ value, id: `sweep ${value} ${name}` })) } : null;
}

/** The nodes that change of their own accord, and so can be to blame. */
export const ranked = () => (state.ranking ? [...nodes().keys()].filter((node) => !isImmediate(node)) : []);

/** In the order in which they are asked: the study's own first. */
const wanted = derived(
  () => [
    problem(),
    get("queries"),
    carded(),
    supposed(),
    moments(),
    state.past,
    state.tab === "Answers" && followed(),
    state.sweeps,
    state.ranking,
  ],
  () => {
    /** @type {Map<string, Question>} */
    const questions = new Map();
    /** @param {string} id @param {string} title @param {Fields} query */
    const want = (id, title, query) =>
      questions.set(id, { id, title, query, signature: problem().revision + encode(query) });
    /** @param {Fields} query */
    const supposing = (query, values = supposed()) =>
      values.size ? new Map(query).set("set", new Map([...values, ...asFields(query.get("set"))])) : query;
    /** @param {string} node @param {boolean} past */
    const wantNode = (node, past) =>
      want(
        nodeId(node, past),
        node,
        supposing(fields({ distribution: node, at: moments(), given: past ? "past" : "all" })),
      );

    for (const [name, query] of asFields(get("queries"))) {
      want(queryId(name), name, asFields(query));
      if (supposed().size) want(queryId(name, true), name, supposing(asFields(query)));
      const sweep = state.tab === "Answers" && sweepOf(name);
      if (!sweep) continue;
      for (const { id, value } of sweep.runs)
        want(
          id,
          name,
          supposing(without(asFields(query), ["sensitivity"]), new Map(supposed()).set(sweep.parameter, value)),
        );
    }
    if (state.tab === "Answers" && followed()) {
      for (const past of [true, false]) wantNode(followed(), past);
      for (const node of ranked()) wantNode(node, false);
    }
    // With no card in view one node is still asked about, since that shows whether the evidence is possible.
    else if (!isNet() && followed())
      for (const node of carded().size ? carded() : [followed()]) wantNode(node, state.past);
    return questions;
  },
);

/** The last result, and whether it is for the study as it now stands. @param {string} id */
export function resultOf(id) {
  const result = state.results.get(id);
  return { ...result, id, fresh: !!result && result.signature === wanted().get(id)?.signature };
}

export const failures = () => [...wanted().keys()].map(resultOf).filter(({ failure, fresh }) => failure && fresh);

export const lacking = () =>
  [...wanted().values()].filter(({ id, signature }) => state.results.get(id)?.signature !== signature);

export const isHeld = () => !(state.order?.revision === problem().revision ? state.order.run : state.live);

/** @param {boolean} run */
export const order = (run) => update({ order: { revision: problem().revision, run } });

/** @param {any} answer @returns {Answer} */
function revived(answer) {
  for (const axis of answer.axes) if (["time", "quantile"].includes(axis.kind)) axis.labels = axis.labels.map(Number);
  return { ...answer, value: answer.value.map(Number), error: answer.error.map(Number) };
}

/** @type {{stop: AbortController, questions: Question[], finished: number} | null} */
let current = null;

/** @param {Question[]} questions */
async function ask(questions) {
  const run = { stop: new AbortController(), questions, finished: 0 };
  const [{ results }, subject] = [state, problem()];
  /** @type {Running} */
  const running = { title: questions[0].title, began: performance.now(), finished: 0, count: questions.length };
  const glances = questions.filter(({ id }) => isGlance(id)).length;
  let [since, planned] = [running.began, -1];
  /** @param {{answer?: object, failure?: string, faults?: Fault[]}} result */
  const record = ({ answer, failure, faults = [] }) => {
    const { id, signature, query } = questions[run.finished++];
    // Such as impossible evidence, which only computing shows. Under other parameter values it is not the study's fault.
    const own = query.has("set") ? [] : faults.filter(({ path }) => /^(evidence|actions|nodes)\b/.test(path));
    if (own.length && state.found.revision !== subject.revision)
      update({ found: { revision: subject.revision, faults: own } });
    results.set(id, { signature, failure, answer: answer && revived(answer) });
    since = performance.now();
    Object.assign(running, {
      finished: run.finished,
      title: questions[run.finished]?.title,
      task: "",
      plan: "",
      share: null,
    });
  };
  const refresh = async () => {
    update({});
    if (performance.now() - since < PATIENCE_MS || planned === run.finished || !questions[run.finished]) return;
    const index = run.finished;
    planned = index;
    for await (const lines of job("plan", { ...subject, question: questions[index].query }, run.stop.signal)) {
      for (const { plan } of lines) if (plan && index === run.finished) running.plan = plan;
    }
  };
  const timer = setInterval(() => refresh().catch(() => {}), REFRESH_MS); // The work goes on without a plan.
  current = run;
  update({ running });
  try {
    for await (const lines of job(
      "ask",
      { ...subject, questions: questions.map(({ query }) => query), glances },
      run.stop.signal,
    )) {
      for (const line of lines) {
        if ("task" in line) Object.assign(running, line);
        else if ("index" in line) record(line);
        else throw new Error(line.failure);
      }
    }
    if (run.finished < questions.length) throw new Error("the answers broke off");
  } catch (error) {
    // A broken connection is no answer: the work is taken up again when the server is back.
    if (error instanceof TypeError)
      update({ offline: state.offline || "The connection to the editor's server broke." });
    while (!run.stop.signal.aborted && !state.offline && run.finished < questions.length)
      record({ failure: messageOf(error) });
  }
  clearInterval(timer);
  run.stop.abort();
  if (current !== run) return;
  current = null;
  update({ running: null });
}

export function keepAnswering() {
  onChange(() => {
    const next = current?.questions[current.finished];
    if (current && next && (isHeld() || wanted().get(next.id)?.signature !== next.signature)) {
      current.stop.abort();
      current = null;
      update({ running: null });
    }
    if (current || state.offline || isHeld() || !isSound()) return;
    const questions = lacking();
    if (questions.length) ask(questions);
  });
}

/** The results of a job on the study as it stands. @param {string} name @param {object} more @param {AbortSignal} [signal] */
export async function outcome(name, more, signal) {
  const results = [];
  for await (const lines of job(name, { ...problem(), ...more }, signal)) results.push(...lines);
  const failed = results.find((result) => result.failure);
  if (failed) throw new Error(failed.failure);
  return results.filter((result) => !("task" in result));
}

/** @param {string} name */
export const isFaulty = (name) => faultsWithin(["queries", name]).length > 0;
