// The stretch of time on show, and the moments in it for which answers are computed.

import { clamp, clean, roundStep } from "./numbers.js";
import { derived, state } from "./state.js";
import { actions, get, nodes, observations, parameters, statesOf } from "./study.js";
import { asFields, asList, asNumber, asText, at } from "./tree.js";

const STEPS = 100;
const MAX_LEAPS = 60;
const MAX_GRID_POINTS = 1000;
/** Where no query names a time, the span runs on past the evidence, so that it shows a prediction. */
const FORESIGHT = 1.5;

/** The finite times in a time, a list or a grid. @param {Tree | undefined} times @returns {number[]} */
function timesIn(times) {
  if (Array.isArray(times)) return times.flatMap(timesIn);
  if (!(times instanceof Map)) return [asNumber(times)].filter(Number.isFinite);
  const [from, to, points] = ["from", "to", "points"].map((key) => asNumber(times.get(key)));
  const length = Math.min(points, MAX_GRID_POINTS) || 0;
  return Array.from({ length }, (_, i) => clean(from + ((to - from) * i) / (length - 1 || 1))).filter(Number.isFinite);
}

/** @param {Tree} entry */
export const timesOf = (entry) => timesIn(at(entry, ["at"]) ?? at(entry, ["during"]));

const events = derived(
  () => [observations(), actions()],
  () => [...new Set([...observations(), ...actions()].flatMap(timesOf))],
);

/** @param {number[]} times */
const latest = (times) => times.reduce((a, b) => Math.max(a, b), 0);

/** About as long as the median node stays in its first state, to judge by the rates that are plain numbers. */
const typicalLife = derived(
  () => [nodes(), parameters()],
  () => {
    const values = parameters();
    const rates = [...nodes()]
      .flatMap(([name, node]) => asList(at(node, ["rates"])).filter((rule) => at(rule, ["from"]) === statesOf(name)[0]))
      .map((rule) => asText(at(rule, ["rate"])))
      .map((rate) => asNumber(values.get(rate) ?? rate))
      .filter((rate) => rate > 1e-100 && rate < 1e100)
      .sort((a, b) => a - b);
    return rates.length ? roundStep(1 / rates[rates.length >> 1]) : 100;
  },
);

/** The user's choice, or else enough for the evidence, the actions and the queries. @type {() => Point} */
export const span = derived(
  () => [get("layout", "window"), events(), get("queries"), typicalLife()],
  () => {
    const [start, end] = asList(get("layout", "window")).map(asNumber);
    if (start >= 0 && end > start * (1 + 1e-6) && Number.isFinite(end)) return [start, end];
    const asked = latest([...asFields(get("queries")).values()].flatMap(timesOf));
    const last = asked ? Math.max(asked, latest(events())) : FORESIGHT * latest(events());
    const step = roundStep((last || 1) / 20);
    return [0, last ? clean(Math.ceil(last / step - 1e-9) * step) : typicalLife()];
  },
);

/** The nearest round time to a share of the span. @param {number} share */
export function timeAt(share) {
  const [start, end] = span();
  const step = roundStep((end - start) / 200);
  return clamp(clean(Math.round((start + share * (end - start)) / step) * step), start, end);
}

/** @param {number} time */
export const shareOf = (time) => (time - span()[0]) / (span()[1] - span()[0]);

const leaps = () => {
  const inside = events().filter((time) => time > span()[0] && time <= span()[1]);
  return inside.length <= MAX_LEAPS ? inside : [];
};

/** Where the slider can stop. */
export const stops = derived(
  () => [...span(), events()],
  () => {
    const [start, end] = span();
    return [...Array.from({ length: STEPS + 1 }, (_, i) => clean(start + ((end - start) * i) / STEPS)), ...leaps()];
  },
);

export const now = () => state.time ?? span()[1];

/** A probability leaps at an observation, and often moves fast around it, so moments beside each are computed too. */
export const moments = derived(
  () => [stops(), stops().includes(now()) || now()],
  () => {
    const [start, end] = span();
    const near = (end - start) / STEPS / 8;
    const beside = leaps().flatMap((time) =>
      [time * (1 - 1e-7), time - near, time + near].map((x) => clamp(x, start, end)),
    );
    return [...new Set([...stops(), ...beside, now()])].sort((a, b) => a - b).map(String);
  },
);
