// The broker goes through messages for about a second a request. A walk repeats the request with its cursor.

import { postForText } from "../api.js";

/**
 * A queue, a delayed exchange, or a stream, of which only the scheduled messages can be walked.
 * @typedef {{kind: "queue" | "stream" | "exchange", vhost: string, name: string, route: string}} Holder
 */

/**
 * Gives each answer, with its text, until the end or until `signal` says to stop. A request that is under way
 * is never given up, so that what it did is known.
 * @param {Holder} holder @param {"peek" | "delete" | "move" | "redrive"} verb
 * @param {Wanted & {count?: number, cursor?: string | null, truncate?: number, to?: string}} request
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Walked & {text: string}>}
 */
export async function* walk(holder, verb, request, signal) {
  let { count = Infinity, cursor } = request;
  const only = holder.kind === "stream" && { states: ["scheduled"] };
  while (cursor !== null && count > 0 && !signal.aborted) {
    const body = { ...request, ...only, cursor, count: count < Infinity ? count : undefined };
    const text = await postForText(`${holder.route}/messages/${verb}`, body);
    /** @type {Walked} */
    const answer = JSON.parse(text, keepDigits);
    count -= answer.count;
    cursor = answer.cursor;
    yield { ...answer, text };
  }
}

/**
 * A header's number can have more digits than JavaScript keeps. It stays text where the browser tells them.
 * @param {string} _name @param {unknown} value @param {{source?: string}} [context]
 */
function keepDigits(_name, value, context) {
  return Number.isInteger(value) && !Number.isSafeInteger(value) ? (context?.source ?? value) : value;
}
