// The settings of a queue or a stream that a policy can give it, and that can be changed in place.

import { refresh } from "../address.js";
import { send } from "../api.js";
import { ask, explain, toast } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { pairsField } from "../ui/fields.js";
import { count } from "../ui/format.js";
import { parsePairs } from "../ui/pairs.js";
import { button, card, facts, pairs, policyLink } from "../ui/parts.js";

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
export const STREAM_KEYS = [
  "max-age=7D",
  "max-length-bytes=1000000000",
  "stream-max-segment-size-bytes=100000000",
  "compact=true",
  "tombstone-ttl=86400000",
  "deduplication-window=600000",
];

/** @param {string[]} keys */
export const asArguments = (keys) => keys.map((line) => line.replace(/^(x-)?/, "x-"));

/** Arguments that the form leaves out, as nothing changes them or a button does. */
const NOT_SHOWN = [
  "x-queue-type",
  "x-max-priority",
  "x-single-active-consumer",
  "x-paused",
  "x-partitions",
  "x-changed",
];

/** @param {Queue} queue */
const noun = ({ type }) => (type === "stream" ? "stream" : "queue");

/** @param {string} route @param {Queue} queue @param {Content} [type] */
export function settingsOf(route, queue, type) {
  return card(
    "Settings",
    facts({
      Type: type,
      Arguments: pairs(queue.arguments),
      Policy: policyLink(queue.vhost, queue.policy),
      "Operator policy": policyLink(queue.vhost, queue.operator_policy, true),
      "Set by policy": pairs(queue.effective_policy_definition),
      "Ids remembered": Boolean(queue.deduplication_ids) && count(queue.deduplication_ids),
    }),
    !queue.exclusive && button("Change", () => change(route, queue)),
  );
}

/** @param {string} route @param {Queue} queue */
function change(route, queue) {
  const { name, type, arguments: all } = queue;
  const old = Object.fromEntries(Object.entries(all).filter(([name]) => !NOT_SHOWN.includes(name)));
  ask({
    title: `Change the settings of ${name}`,
    fields: [
      h(
        "p",
        `The ${noun(queue)} keeps its messages, but a lower limit may drop some at once. Applications can go on declaring the old arguments. Remove a line to unset it. Times are in milliseconds${type === "stream" ? ", but for x-max-age" : ""}.`,
      ),
      pairsField("Arguments", "arguments", asArguments(type === "stream" ? STREAM_KEYS : QUEUE_KEYS), old),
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
export async function pauseOrResume(route, queue) {
  const [verb, done] = queue.paused ? ["resume", "Resumed"] : ["pause", "Paused"];
  toast(await send("POST", `${route}/${verb}`).then(() => `${done} ${noun(queue)} ${queue.name}.`, explain));
  refresh();
}
