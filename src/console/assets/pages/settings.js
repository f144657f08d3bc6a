// The settings of a queue that a policy can give it, and that can be changed in place.

import { refresh } from "../address.js";
import { send } from "../api.js";
import { ask, explain, toast } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { pairsField } from "../ui/fields.js";
import { parsePairs } from "../ui/pairs.js";

/** As keys of a policy, each with a likely value. An operator policy can set these. */
export const LIMITS = [
  "message-ttl=60000",
  "max-length=10000",
  "max-length-bytes=1000000000",
  "overflow=reject-publish",
  "delivery-limit=5",
  "expires=1800000",
  "max-delivery-rate=100",
];
export const QUEUE_KEYS = [
  ...LIMITS,
  "dead-letter-exchange=",
  "dead-letter-routing-key=",
  "delayed-retry-min=1000",
  "delayed-retry-max=60000",
  "delayed-retry-multiplier=2",
  "delayed-retry-jitter=20",
  "delayed-retry-type=failed",
  "ordered-by-key=true",
  "deduplication-window=600000",
  "x-message-deduplication=true",
];
/** The same as arguments. */
export const CHANGEABLE = QUEUE_KEYS.map((line) => line.replace(/^(x-)?/, "x-"));

/** Arguments that the form leaves out, as nothing changes them or a button does. */
const NOT_SHOWN = ["x-queue-type", "x-max-priority", "x-single-active-consumer", "x-paused", "x-changed"];

/** @param {string} route @param {Queue} queue */
export function changeSettings(route, { name, arguments: all }) {
  const old = Object.fromEntries(Object.entries(all).filter(([name]) => !NOT_SHOWN.includes(name)));
  ask({
    title: `Change the settings of ${name}`,
    fields: [
      h(
        "p",
        "The queue keeps its messages, but a lower limit may drop some at once. Applications can go on declaring the old arguments. Remove a line to unset it. Times are in milliseconds.",
      ),
      pairsField("Arguments", "arguments", CHANGEABLE, old),
    ],
    verb: "Save",
    async submit(value) {
      const given = parsePairs(value("arguments"));
      const changed = Object.keys({ ...old, ...given })
        .filter((name) => JSON.stringify(old[name]) !== JSON.stringify(given[name]))
        .map((name) => [name, given[name] ?? null]);
      if (changed.length === 0) return "Nothing was changed.";
      await send("PATCH", route, { arguments: Object.fromEntries(changed) });
      return `Changed the settings of ${name}.`;
    },
  });
}

/** @param {string} route @param {Queue} queue */
export async function pauseOrResume(route, { name, paused }) {
  const [verb, done] = paused ? ["resume", "Resumed"] : ["pause", "Paused"];
  toast(await send("POST", `${route}/${verb}`).then(() => `${done} queue ${name}.`, explain));
  refresh();
}
