// Numbers as people read them.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const fine = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} [value] */
export const count = (value = 0) => whole.format(value);

/** @param {number} value */
export const compact = (value) => short.format(value);

/** @param {number} value */
export const perSecond = (value) => `${(value < 10 ? fine : whole).format(value)}/s`;

/** @param {number} value @param {string} one @param {string} [many] */
export const plural = (value, one, many = `${one}s`) => `${count(value)} ${value === 1 ? one : many}`;

/** Such as `0–3, 7`. @param {number[]} numbers in order */
export function ranges(numbers) {
  const firsts = numbers.filter((number, at) => numbers[at - 1] !== number - 1);
  const lasts = numbers.filter((number, at) => numbers[at + 1] !== number + 1);
  return firsts.map((first, at) => (first === lasts[at] ? first : `${first}–${lasts[at]}`)).join(", ");
}

/** @param {number} [value] */
export function bytes(value = 0) {
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), 4);
  return `${fine.format(value / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 120) return `${count(Math.max(seconds, 0))} s`;
  if (seconds < 7200) return `${count(seconds / 60)} min`;
  return seconds < 172_800 ? `${count(seconds / 3600)} h` : `${count(seconds / 86_400)} days`;
}

/** @param {number} time in Unix milliseconds */
export const ago = (time) => `${duration((Date.now() - time) / 1000)} ago`;

/** @param {number} time in Unix milliseconds */
export const ahead = (time) => (time > Date.now() ? `in ${duration((time - Date.now()) / 1000)}` : ago(time));

/** @param {number} time in Unix milliseconds */
export const moment = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });

/** @param {{message_stats?: Stats}} holder @param {string} name a count in `message_stats` */
export const rate = (holder, name) => holder.message_stats?.[`${name}_details`]?.rate ?? 0;

/** @param {string} name */
export const exchangeName = (name) => name || "(default)";
