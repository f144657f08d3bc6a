// The form that publishes one message.

import { exchangeInPath, path, send } from "../api.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { field, input, pairsField, tick } from "../ui/fields.js";
import { exchangeName } from "../ui/format.js";
import { parsePairs } from "../ui/pairs.js";

/** The properties that hold a number. The others hold text, even where that looks like one. */
const NUMBERS = ["priority", "timestamp"];
const TEXTS = [
  "content_type",
  "content_encoding",
  "correlation_id",
  "reply_to",
  "expiration",
  "message_id",
  "type",
  "user_id",
  "app_id",
];
const HEADERS = [
  "x-deliver-after=60000",
  "x-delay=60000",
  "x-message-key=",
  "x-deduplication-header=",
  "x-stream-partition=0",
  "x-stream-filter-value=",
];
const OFFERS = [
  "content_type=application/json",
  "priority=5",
  "expiration=60000",
  "correlation_id=",
  "reply_to=",
  "message_id=",
];

/** @param {string} vhost @param {string} exchange @param {string} [queue] the routing key, if that is settled */
export function publish(vhost, exchange, queue) {
  ask({
    title: `Publish to ${queue ?? exchangeName(exchange)}`,
    fields: [
      queue === undefined && input("Routing key", "key"),
      field("Body", h("textarea", { name: "body", rows: 5 })),
      pairsField("Headers", "headers", HEADERS),
      pairsField("Properties", "properties", OFFERS),
      tick("Persistent", "persistent", true),
    ],
    verb: "Publish",
    async submit(value) {
      /** @type {{routed: boolean}} */
      const { routed } = await send("POST", path`exchanges/${vhost}/${exchangeInPath(exchange)}/publish`, {
        routing_key: queue ?? value("key"),
        payload: value("body"),
        payload_encoding: "string",
        properties: {
          ...properties(value("properties")),
          headers: parsePairs(value("headers")),
          delivery_mode: value("persistent") ? 2 : 1,
        },
      });
      if (!routed) throw new Error("No queue took the message, so it was dropped.");
      return "Published the message.";
    },
  });
}

/** @param {string} text */
function properties(text) {
  const given = Object.entries(parsePairs(text)).map(([name, value]) => {
    if (NUMBERS.includes(name)) return [name, value];
    if (TEXTS.includes(name)) return [name, typeof value === "string" ? value : JSON.stringify(value)];
    throw new Error(`“${name}” is not one of these properties: ${[...TEXTS, ...NUMBERS].join(", ")}.`);
  });
  return Object.fromEntries(given);
}
