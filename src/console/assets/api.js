// Requests to the HTTP API. Addresses are relative, so that a proxy may put the console under any prefix.

/** Milliseconds after which a refresh is given up and tried again. */
const PATIENCE = 60_000;

export class ApiError extends Error {
  /** @param {number} status 0 if no answer came @param {string} reason @param {string[]} [problems] */
  constructor(status, reason, problems = []) {
    super(reason);
    this.status = status;
    this.problems = problems;
  }
}

/** @param {unknown} error @param {number} status */
export const hasStatus = (error, status) => error instanceof ApiError && error.status === status;

/**
 * A template tag that makes each name one segment of a path.
 * @param {TemplateStringsArray} parts @param {string[]} names
 */
export function path(parts, ...names) {
  // A browser resolves these even when they are escaped, and the request would then hit something else.
  const dots = names.find((name) => name === "." || name === "..");
  if (dots) throw new Error(`A browser cannot send the name “${dots}”. Use the command line for this one.`);
  return String.raw(parts, ...names.map(encodeURIComponent));
}

/** How a path names an exchange. @param {string} name */
export const exchangeInPath = (name) => name || "amq.default";

/**
 * @template T
 * @param {string} route @param {Record<string, string>} [query]
 * @returns {Promise<T>}
 */
export function get(route, query) {
  const search = query ? `?${new URLSearchParams(query)}` : "";
  return request(route + search, { signal: AbortSignal.timeout(PATIENCE) }).then(parse);
}

/**
 * @template T
 * @param {"PUT" | "POST" | "PATCH" | "DELETE"} method @param {string} route @param {object} [body] a file goes as it is
 * @returns {Promise<T>}
 */
export function send(method, route, body) {
  return request(route, {
    method,
    body: body instanceof Blob ? body : body ? JSON.stringify(body) : null,
  }).then(parse);
}

/** For an answer whose numbers must stay as they are written. @param {string} route @param {object} body */
export const postForText = (route, body) => request(route, { method: "POST", body: JSON.stringify(body) });

/** A PUT that replaces nothing. @param {string} route @param {object} body */
export async function create(route, body) {
  try {
    await get(route);
  } catch (error) {
    if (hasStatus(error, 404)) return send("PUT", route, body);
    throw error;
  }
  throw new Error("That name is taken.");
}

/** @param {string} text */
const parse = (text) => JSON.parse(text || "null");

/** @param {string} route @param {RequestInit} options */
async function request(route, options) {
  const headers = { "content-type": "application/json", "x-hutchmq-console": "1" };
  const response = await fetch(`api/${route}`, { ...options, headers, cache: "no-store" }).catch(() => {
    throw new ApiError(0, "The broker does not answer.");
  });
  if (response.ok) return response.text();
  // A proxy's error need not be JSON.
  const { reason, problems } = await response.json().catch(() => ({}));
  throw new ApiError(response.status, reason ?? `The answer was HTTP ${response.status}.`, problems);
}
