// One message, in a row of a table and in full.

import { connectionOf } from "../pages/consumers.js";
import { inform } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { ago, ahead, bytes, moment, plural } from "../ui/format.js";
import { badges, exchangeLink, facts, pairs, queueLink } from "../ui/parts.js";

/** How many characters of a body a row has. */
const PREVIEW = 160;

/** @param {string} vhost @returns {import("../ui/list.js").Column<Message>[]} */
export function messageColumns(vhost) {
  /** @param {Message} message */
  const summary = (message) => [
    h(
      "button.link.name",
      { type: "button", onclick: () => show(vhost, message) },
      message.properties.message_id || "(no id)",
    ),
    h("code.preview", textOf(message)?.slice(0, PREVIEW) ?? "(binary)"),
  ];
  return [
    { title: "Message", cell: summary, class: "summary" },
    { title: "State", cell: (message) => [state(message), h("small.name", waiting(message))] },
    { title: "Routing key", cell: ({ routing_key: key }) => h("code.name", key), class: "minor" },
    { title: "Arrived", cell: ({ arrived }) => ago(arrived), class: "number minor" },
    { title: "Size", cell: ({ payload_bytes: size }) => bytes(size), class: "number minor" },
  ];
}

/** @param {Message} message */
function state({ state, dead_letter: isDead, attempts }) {
  return badges(state, isDead && "dead letter", attempts > 0 && plural(attempts, "attempt"));
}

/** What it waits for. @param {Message} message */
function waiting({ due, consumer }) {
  if (consumer) return `${consumer.consumer_tag ?? "a get"} took it ${ago(consumer.since)}`;
  return due && `due ${ahead(due)}`;
}

/** Its body, if that is text. @param {Message} message */
function textOf({ payload, payload_encoding: encoding, payload_bytes: size }) {
  if (encoding === "string") return payload;
  // Text that is cut short in the middle of a character comes as base64 too.
  const body = Uint8Array.from(atob(payload), (byte) => byte.charCodeAt(0));
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(body, { stream: body.length < size });
  } catch {
    return undefined;
  }
}

/** @param {string} vhost @param {Message} message */
function show(vhost, message) {
  const { consumer, payload, payload_bytes: size } = message;
  const { headers, ...properties } = message.properties;
  const diedIn = headers?.["x-last-death-queue"];
  const text = textOf(message);
  const fetched = message.payload_encoding === "string" ? new Blob([payload]).size : atob(payload).length;
  /** @param {number | undefined} time */
  const when = (time, relative = ago) => time && `${moment(time)} (${relative(time)})`;
  inform("Message", [
    facts({
      State: state(message),
      Arrived: when(message.arrived),
      Due: when(message.due, ahead),
      "Held by": consumer && h("span.name", consumer.consumer_tag ?? "a get"),
      "Held since": when(consumer?.since),
      Connection: consumer?.connection_name && [
        connectionOf(consumer.connection_name, consumer.user),
        `, channel ${consumer.channel}`,
      ],
      User: consumer && h("span.name", consumer.user),
      "Died in": typeof diedIn === "string" && queueLink(vhost, diedIn),
      Exchange: exchangeLink(vhost, message.exchange),
      "Routing key": message.routing_key && h("code.name", message.routing_key),
      Properties: pairs(properties),
      Headers: pairs(headers),
      Body: `${bytes(size)}${text === undefined ? ", shown as base64" : ""}`,
    }),
    size > 0 && h("pre.body.name", { tabindex: 0, role: "region", "aria-label": "Body" }, text ?? payload),
    fetched < size && h("small", `These are the first ${bytes(fetched)}. An export has all of it.`),
  ]);
}
