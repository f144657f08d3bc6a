// Consumers: the list, those of one queue, and one consumer.

import { link, parameter } from "../address.js";
import { ApiError, get, path } from "../api.js";
import { is, session } from "../session.js";
import { h } from "../ui/dom.js";
import { count, duration } from "../ui/format.js";
import { inVhost, listPage, table, vhostChoice } from "../ui/list.js";
import { badges, card, facts, heading, named, pairs, queueLink, within } from "../ui/parts.js";

/** How many a queue's page shows. */
const SHOWN = 20;

/** @param {Consumer} consumer */
const identity = ({ queue, channel_details: channel, consumer_tag: tag }) => [
  queue.vhost,
  queue.name,
  channel.name ?? "",
  tag,
];

/** A link for those who may follow it. @param {string} name @param {string | undefined} user whose it is */
export function connectionOf(name, user) {
  return is("monitoring") || user === session.user?.name ? named(name, ["connections", name]) : name;
}

/** @param {Consumer} consumer */
const connection = ({ channel_details: { connection_name: name = "", user } }) => connectionOf(name, user);

/** @param {Consumer} consumer */
function mode({ activity_status: activity, ack_required: acks, exclusive }) {
  return badges(
    activity === "up" ? "active" : activity.replace("_", " "),
    !acks && "no acks",
    exclusive && "exclusive",
  );
}

/** @param {Consumer} consumer */
const prefetch = ({ prefetch_count: most }) => (most ? count(most) : "no limit");

/** @param {boolean} withQueue @returns {import("../ui/list.js").Table<Consumer>} */
function shape(withQueue) {
  return {
    columns: [
      {
        title: "Tag",
        sort: "consumer_tag",
        cell: (consumer) => named(consumer.consumer_tag, ["consumers", ...identity(consumer)]),
      },
      withQueue && {
        title: "Queue",
        sort: "queue.name",
        cell: ({ queue }) => queueLink(queue.vhost, queue.name),
      },
      { title: "Connection", sort: "channel_details.name", cell: connection, class: "minor" },
      { title: "State", sort: "activity_status", cell: mode, class: "minor" },
      { title: "Prefetch", sort: "prefetch_count", cell: prefetch, class: "number minor" },
    ],
    identity,
    searched: ({ consumer_tag: tag, queue, channel_details: channel }) => [tag, queue.name, channel.name],
    none: "Nothing is consuming.",
  };
}

/** @type {Page} */
export function consumerList() {
  return listPage({
    title: "Consumers",
    route: inVhost("consumers"),
    filters: vhostChoice(parameter("vhost"), true),
    ...shape(true),
  });
}

/** @param {Queue} queue */
export function consumersOf({ vhost, name, consumer_details: all = [] }) {
  const more =
    all.length > SHOWN && h("a", { href: link(["consumers"], { vhost, name }) }, `All ${count(all.length)}`);
  return card("Consumers", table(all.slice(0, SHOWN), shape(false)), more);
}

/** @type {Page} */
export async function consumerPage(vhost, queue, channel, tag) {
  /** @type {Queue} */
  const { consumer_details: all = [] } = await get(path`queues/${vhost}/${queue}`);
  const consumer = all.find((one) => one.consumer_tag === tag && one.channel_details.name === channel);
  if (!consumer) throw new ApiError(404, "There is no such consumer.");
  const { channel_details: details, consumer_timeout: timeout } = consumer;
  return {
    title: tag,
    body: [
      heading(tag, false, within("consumers", "Consumers", vhost)),
      card(
        "Details",
        facts({
          Queue: queueLink(vhost, queue),
          Connection: connection(consumer),
          Channel: details.number,
          User: h("span.name", details.user),
          State: mode(consumer),
          Prefetch: prefetch(consumer),
          "Time to ack": timeout && duration(timeout / 1000),
          Arguments: pairs(consumer.arguments),
        }),
      ),
    ],
  };
}
