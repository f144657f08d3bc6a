// Whatever an operator should look at, worst first.

import { link } from "../address.js";
import { get } from "../api.js";
import { h } from "../ui/dom.js";
import { bytes, count, perSecond, rate } from "../ui/format.js";
import { queueLink } from "../ui/parts.js";
import { hasNoneToSpare } from "./cluster.js";
import { connectionLink, isBlocked } from "./connections.js";

/** How many of a kind are named. */
const NAMED = 3;
/** The disk counts as low below this many times the limit that holds publishers. */
const DISK_MARGIN = 2;

/** @param {Overview} broker @param {BrokerNode | undefined} node @param {Queue[]} queues may repeat */
export async function attention(broker, node, queues) {
  const alarms = broker.alarms ?? [];
  const growing = [
    ...new Map(queues.filter(isGrowingUnread).map((queue) => [link([queue.vhost, queue.name]), queue])),
  ];
  // Only an alarm holds a publisher.
  const blocked = alarms.length > 0 ? await blockedPublishers() : [];
  const lost = rate(broker, "drop_unroutable");
  const isDiskLow = node && !alarms.includes("disk") && node.disk_free < DISK_MARGIN * node.disk_free_limit;

  const notices = [
    broker.cluster ? unreachable(broker.cluster) : [],
    alarms.includes("disk") &&
      notice("bad", "disk", "The disk is nearly full. Publishers are held until there is room."),
    alarms.includes("memory") &&
      notice("bad", "memory", "Memory is nearly used up. Publishers are held until some is free."),
    blocked
      .slice(0, NAMED)
      .map((connection) =>
        notice("bad", connection.name, "Publisher ", connectionLink(connection), " is blocked."),
      ),
    blocked.length > NAMED &&
      notice(
        "bad",
        "blocked",
        h("a", { href: link(["connections"], { sort: "state" }) }, "More publishers"),
        " are blocked.",
      ),
    isDiskLow &&
      notice(
        "warn",
        "low",
        `The disk is low: ${bytes(node.disk_free)} is free, and publishers are held at ${bytes(node.disk_free_limit)}.`,
      ),
    growing
      .slice(0, NAMED)
      .map(([key, queue]) =>
        notice(
          "warn",
          key,
          "Queue ",
          queueLink(queue.vhost, queue.name),
          " is growing and has no consumer. ",
          h(
            "span.faint",
            `${count(queue.messages_ready)} waiting, ${perSecond(rate(queue, "publish"))} coming in`,
          ),
        ),
      ),
    growing.length > NAMED &&
      notice(
        "warn",
        "growing",
        h("a", { href: link(["queues"], { sort: "-messages_ready" }) }, "More queues"),
        " are growing with no consumer.",
      ),
    lost > 0 &&
      notice(
        "warn",
        "lost",
        `Messages are being dropped because no queue takes them, at ${perSecond(lost)}. `,
        h("a", { href: link(["map"]) }, "See the routing map."),
      ),
  ]
    .flat()
    .filter(Boolean);
  return h(
    "section.notices",
    { "aria-label": "Needs attention" },
    notices.length > 0 ? notices : notice("good", "none", "Nothing needs attention."),
  );
}

/** What a stream retains waits for nobody. @param {Queue} queue */
export const hasBacklog = (queue) => queue.type !== "stream" && Boolean(queue.messages_ready);

/** A client that polls with `basic.get` is no consumer, but may keep up. @param {Queue} queue */
export function isGrowingUnread(queue) {
  return !queue.consumers && hasBacklog(queue) && rate(queue, "publish") > rate(queue, "deliver_get");
}

/** The loss of a learner costs no vote. @param {Cluster} cluster */
function unreachable(cluster) {
  return cluster.nodes
    .filter(({ reachable }) => !reachable)
    .map(({ id, address, role }) =>
      notice(
        role === "learner" ? "warn" : "bad",
        `${role} ${id}`,
        `Node ${id} at `,
        h("span.name", address),
        " does not answer.",
        role !== "learner" && hasNoneToSpare(cluster) && " The cluster stops if it loses another.",
      ),
    );
}

async function blockedPublishers() {
  /** @type {Paged<Connection>} */
  const { items } = await get("connections", { page: "1", page_size: String(NAMED + 1), sort: "state" });
  return items.filter(isBlocked);
}

/** @param {"good" | "warn" | "bad"} tone @param {string} key @param {Content[]} content */
const notice = (tone, key, ...content) => h("p.notice", { class: tone, key }, content);
