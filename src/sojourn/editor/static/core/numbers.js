// Numbers for people.

/** @param {number} value */
export function shown(value, digits = 6) {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "undefined" : value > 0 ? "∞" : "−∞";
  const rounded = Number(value.toPrecision(digits));
  const size = Math.abs(rounded);
  return size && (size < 1e-4 || size >= 1e9) ? rounded.toExponential().replace("e+", "e") : String(rounded);
}

/** With no more digits than the error leaves any sense in. @param {number} value @param {number} error */
export function measured(value, error) {
  const digits = Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(error)) + 2;
  return shown(value, Number.isNaN(digits) ? 6 : Math.max(1, Math.min(6, digits)));
}

/** Never rounds to 0 or to 100 what is not. @param {number} probability */
export function percent(probability) {
  if (probability === 0 || Math.abs(probability - 1) < 1e-14) return `${Math.round(100 * probability)}%`;
  if (probability < 1e-5) return probability.toExponential(1);
  if (probability < 0.01) return `${(100 * probability).toPrecision(2)}%`;
  return probability > 0.9995 ? ">99.9%" : `${(100 * probability).toFixed(1)}%`;
}

/** Without the dust of binary arithmetic. @param {number} value */
export const clean = (value) => Number(value.toPrecision(12));

/** The least of 1, 2 and 5 times a power of ten that is at least `size`. @param {number} size */
export function roundStep(size) {
  const power = 10 ** Math.floor(Math.log10(size));
  return clean(power * ([1, 2, 5].find((factor) => factor * power >= size * (1 - 1e-9)) ?? 10));
}

/** At most about `count` round numbers from `low` to `high`. @param {number} low @param {number} high @param {number} count */
export function ticks(low, high, count) {
  const step = roundStep((high - low) / count);
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, i) => clean((first + i) * step));
}

/** @param {number} value @param {number} low @param {number} high */
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** A comma without a space stays in its number, so that 100,000 is refused and never read as two. @param {string} words */
export const listedIn = (words) =>
  words
    .split(/,\s+|;|\s/)
    .map((word) => word.replace(/,$/, ""))
    .filter(Boolean);
