// Queues: the list, one queue, and what can be done to it.

import { go, link, parameter } from "../address.js";
import { create, get, path, send } from "../api.js";
import { messagesOf } from "../messages/card.js";
import { lookAt } from "../messages/filter.js";
import { charts, flowCharts } from "../ui/chart.js";
import { ask, confirm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { choice, input, pairsField, row, tick, vhostField } from "../ui/fields.js";
import { bytes, count, duration, plural } from "../ui/format.js";
import { countColumn, inVhost, listPage, rateColumn, vhostChoice, vhostColumn } from "../ui/list.js";
import { parsePairs } from "../ui/pairs.js";
import { badges, button, heading, newButton, queueLink, tiles, within } from "../ui/parts.js";
import { isGrowingUnread } from "./attention.js";
import { bindingsTo } from "./bindings.js";
import { consumersOf } from "./consumers.js";
import { publish } from "./publish.js";
import { asArguments, pauseOrResume, QUEUE_KEYS, settingsOf } from "./settings.js";
import { streamView } from "./streams.js";

const ARGUMENTS = [
  ...asArguments(QUEUE_KEYS),
  "x-max-priority=9",
  "x-single-active-consumer=true",
  "x-paused=true",
];

/** @type {Page} */
export function queueList() {
  /** @type {import("../ui/list.js").Table<Queue>} */
  const shape = {
    columns: [
      {
        title: "Name",
        sort: "name",
        cell: (queue) => [
          queueLink(queue.vhost, queue.name),
          queue.paused && h("span.badge.warn", "paused"),
          isGrowingUnread(queue) && h("span.badge.warn", "growing"),
        ],
      },
      vhostColumn(),
      { title: "Type", sort: "type", cell: (queue) => badges(queue.type, ...traits(queue)), class: "minor" },
      countColumn("Ready", "messages_ready"),
      countColumn("Unacked", "messages_unacknowledged", "minor"),
      countColumn("Scheduled", "messages_scheduled", "minor"),
      countColumn("Retrying", "messages_retrying", "minor"),
      countColumn("Consumers", "consumers"),
      rateColumn("Published", "publish"),
      rateColumn("Delivered", "deliver_get"),
    ],
    identity: ({ vhost, name }) => [vhost, name],
    none: "There are no queues yet.",
  };
  const [actions, filters] = [newButton("New queue", declare), vhostChoice(parameter("vhost"), true)];
  return listPage({ title: "Queues", route: inVhost("queues"), actions, filters, ...shape });
}

/** How it differs from the usual. @param {Resource & {exclusive?: boolean, internal?: boolean}} resource */
export function traits({ durable, auto_delete: autoDelete, exclusive, internal }) {
  return [
    !durable && "transient",
    autoDelete && "auto-delete",
    exclusive && "exclusive",
    internal && "internal",
  ];
}

/** @type {Page} */
export async function queuePage(vhost, name) {
  const chart = charts();
  const route = path`queues/${vhost}/${name}`;
  const messages = messagesOf({ kind: "queue", vhost, name, route });
  const asStream = streamView(vhost, name);
  const [queue, bindings] = await Promise.all([
    /** @type {Promise<Queue>} */ (get(route)),
    bindingsTo(vhost, "queue", name),
  ]);
  if (queue.type === "stream") return asStream(queue, bindings);
  const age = queue.oldest_message_age_seconds;
  // Only its own connection may touch an exclusive queue.
  const inside = (/** @type {string} */ state) => (queue.exclusive ? undefined : lookAt(state));
  const actions = [
    button("Publish", () => publish(vhost, "", name)),
    !queue.exclusive && [
      button(queue.paused ? "Resume" : "Pause", () => pauseOrResume(route, queue)),
      button("Purge", () => purge(route, queue), "danger"),
      button("Delete", () => remove(route, queue), "danger"),
    ],
  ];
  return {
    title: name,
    body: [
      heading(name, actions, within("queues", "Queues", vhost)),
      queue.paused && h("p.notice.warn", "This queue is paused: it takes messages, and delivers none."),
      isGrowingUnread(queue) && h("p.notice.warn", "This queue is growing and has no consumer."),
      tiles([
        ["Ready", count(queue.messages_ready), inside("ready")],
        ["Unacked", count(queue.messages_unacknowledged), inside("unacked")],
        ["Scheduled", count(queue.messages_scheduled), inside("scheduled")],
        ["Retrying", count(queue.messages_retrying), inside("retrying")],
        ["Consumers", count(queue.consumers)],
        ["Size", bytes(queue.message_bytes)],
        ["Oldest message", typeof age === "number" ? duration(age) : "–"],
      ]),
      !queue.exclusive && messages(),
      flowCharts(chart, queue, queue),
      settingsOf(route, queue, badges(queue.type, queue.durable && "durable", ...traits(queue))),
      bindings,
      consumersOf(queue),
    ],
  };
}

function declare() {
  ask({
    title: "New queue",
    fields: [
      input("Name", "name", { required: true }),
      row(vhostField(), choice("Type", "type", [["", "default"], "classic", "quorum"])),
      row(tick("Durable", "durable", true), tick("Delete when its last consumer leaves", "auto_delete")),
      pairsField("Arguments", "arguments", ARGUMENTS),
    ],
    verb: "Create",
    async submit(value) {
      const [vhost, name, type] = [value("vhost"), value("name"), value("type")];
      await create(path`queues/${vhost}/${name}`, {
        durable: Boolean(value("durable")),
        auto_delete: Boolean(value("auto_delete")),
        arguments: { ...parsePairs(value("arguments")), ...(type && { "x-queue-type": type }) },
      });
      go(link(["queues", vhost, name]));
      return `Created queue ${name}.`;
    },
  });
}

/** @param {string} route @param {Queue} queue */
function purge(
  route,
  { name, messages_ready: ready = 0, messages_scheduled: scheduled = 0, messages_retrying: retrying = 0 },
) {
  confirm(
    "Purge",
    `queue ${name}`,
    `Every ready, scheduled and retrying message will be lost. It has ${count(ready + scheduled + retrying)} now.`,
    async () => {
      await send("DELETE", `${route}/contents`);
      return `Purged queue ${name}.`;
    },
  );
}

/** @param {string} route @param {Queue} queue */
function remove(route, { name, messages = 0, consumers = 0 }) {
  const held = `${plural(messages, "message")} and ${plural(consumers, "consumer")}`;
  confirm(
    "Delete",
    `queue ${name}`,
    `Its messages and bindings will be lost. It has ${held} now.`,
    async () => {
      await send("DELETE", route);
      go(link(["queues"]));
      return `Deleted queue ${name}.`;
    },
  );
}
