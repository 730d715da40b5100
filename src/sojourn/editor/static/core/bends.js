// How far each arc bows, so that it passes beside the nodes between its ends and not behind them.

import { carded, positions, sizeOf, WIDTH } from "./positions.js";
import { derived, state } from "./state.js";

const CHOICES = [0, 50, -50, 110, -110, 180, -180, 260, -260];
const SAMPLES = 16;
const MARGIN = 14;
const APART = 13;

/** The control point of the curve between two points. @param {Point} from @param {Point} to @param {number} bend @returns {Point} */
export function control([x1, y1], [x2, y2], bend) {
  const length = Math.hypot(x2 - x1, y2 - y1) || 1;
  return [(x1 + x2) / 2 + (bend * (y2 - y1)) / length, (y1 + y2) / 2 - (bend * (x2 - x1)) / length];
}

/** The arcs that end at a card. */
export const bentArcs = derived(
  () => [positions(), carded(), state.checked.parents],
  () => {
    const [placed, cards, { parents }] = [positions(), carded(), state.checked];
    const boxes = [...placed]
      .filter(([name]) => cards.has(name))
      .map(([name, [x, y]]) => ({ name, x, y, height: sizeOf(name)[1] }));
    const columns = Map.groupBy(boxes, ({ x }) => Math.round(x / (2 * WIDTH)));

    /** @param {number} x @param {number} y @param {string[]} ends */
    const isCovered = (x, y, ends) =>
      [Math.floor, Math.ceil].some((round) =>
        columns
          .get(round(x / (2 * WIDTH)))
          ?.some(
            (box) =>
              Math.abs(box.y - y) < box.height / 2 + MARGIN &&
              Math.abs(box.x - x) < WIDTH / 2 + MARGIN &&
              !ends.includes(box.name),
          ),
      );

    /** @param {string} tail @param {string} head */
    function clearing(tail, head) {
      const [from, to] = [placed.get(tail), placed.get(head)];
      if (!from || !to) return 0;
      /** @param {number} bend */
      const isClear = (bend) => {
        const via = control(from, to, bend);
        for (let t = 1 / SAMPLES; t < 1; t += 1 / SAMPLES) {
          const [x, y] = [0, 1].map(
            (axis) => (1 - t) ** 2 * from[axis] + 2 * t * (1 - t) * via[axis] + t ** 2 * to[axis],
          );
          if (isCovered(x, y, [tail, head])) return false;
        }
        return true;
      };
      return CHOICES.find(isClear) ?? 0;
    }

    /** Two arcs in opposite directions take the same way, side by side. @param {string} parent @param {string} child */
    const bend = (parent, child) =>
      parents.get(parent)?.has(child)
        ? APART + (parent < child ? clearing(parent, child) : -clearing(child, parent))
        : clearing(parent, child);
    return [...parents].flatMap(([child, own]) =>
      [...own]
        .filter(([parent]) => cards.has(parent) || cards.has(child))
        .map(([parent, places]) => ({ parent, child, places, bend: bend(parent, child) })),
    );
  },
);
