// Headers, arguments and policy keys as lines of `name=value`, typed as on the command line.

/** @param {string} text @returns {Fields} */
export function parsePairs(text) {
  const pairs = new Map();
  for (const line of text.split("\n").filter((line) => line.trim())) {
    const [, name, value = ""] = /^\s*([^=]*?)\s*=(.*)$/s.exec(line) ?? [];
    if (!name) throw new Error(`Write “${line.trim()}” as name=value.`);
    if (pairs.has(name)) throw new Error(`“${name}” is set twice.`);
    pairs.set(name, typed(value.trim()));
  }
  return Object.fromEntries(pairs);
}

/**
 * JSON where `text` is JSON, else text. A number must read back as it was typed, so that `1.10` and a long
 * serial number stay what they are.
 * @param {string} text @returns {unknown}
 */
function typed(text) {
  try {
    const value = JSON.parse(text);
    return value === null || (typeof value === "number" && String(value) !== text) ? text : value;
  } catch {
    return text;
  }
}

/** Lines that `parsePairs` reads back as the same. @param {Fields} [fields] */
export function formatPairs(fields = {}) {
  return Object.entries(fields).map(([name, value]) => {
    const isPlain = typeof value === "string" && /^\S(.*\S)?$/.test(value) && typed(value) === value;
    return `${name}=${isPlain ? value : JSON.stringify(value)}`;
  });
}
