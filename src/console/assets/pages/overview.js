// The broker at a glance.

import { link } from "../address.js";
import { get } from "../api.js";
import { is } from "../session.js";
import { charts, flowCharts } from "../ui/chart.js";
import { h } from "../ui/dom.js";
import { bytes, count, duration } from "../ui/format.js";
import { countColumn, rateColumn, table } from "../ui/list.js";
import { card, heading, queueLink, tiles } from "../ui/parts.js";
import { attention, hasBacklog } from "./attention.js";
import { nodes } from "./cluster.js";

/** How many of the longest and of the busiest queues are looked at for trouble, and how many are shown. */
const WATCHED = 100;
const SHOWN = 5;

/** @type {Page} */
export async function overview() {
  const chart = charts();
  const [broker, [node], longest, busiest] = await Promise.all([
    /** @type {Promise<Overview>} */ (get("overview")),
    /** @type {Promise<BrokerNode[]>} */ (is("monitoring") ? get("nodes") : Promise.resolve([])),
    leading("messages_ready"),
    leading("message_stats.publish_details.rate"),
  ]);
  const totals = broker.object_totals;
  const about = [
    broker.cluster_name,
    `version ${broker.product_version}`,
    node && `up for ${duration(node.uptime / 1000)}`,
  ];
  /** @type {Parameters<typeof tiles>[0]} */
  const machine = node
    ? [
        ["Memory in use", bytes(node.mem_used)],
        ["Free disk", bytes(node.disk_free)],
      ]
    : [];
  const waiting = longest.filter(hasBacklog);
  const moving = busiest.filter((queue) => queue.message_stats?.publish_details?.rate);
  return {
    title: "Overview",
    body: [
      heading("Overview", h("span.faint.name", about.filter(Boolean).join(" · "))),
      await attention(broker, node, [...busiest, ...longest]),
      tiles([
        ["Queues", count(totals.queues), link(["queues"])],
        ["Exchanges", count(totals.exchanges), link(["exchanges"])],
        ["Connections", count(totals.connections), link(["connections"])],
        ["Consumers", count(totals.consumers), link(["consumers"])],
        ...machine,
      ]),
      broker.cluster && nodes(broker.cluster),
      flowCharts(chart, broker.queue_totals, broker),
      h(
        "div.columns",
        ranking(
          "Busiest queues",
          moving,
          { ...rateColumn("Published", "publish"), class: "number" },
          "No messages are coming in.",
        ),
        ranking(
          "Longest queues",
          waiting,
          countColumn("Ready", "messages_ready"),
          "No messages are waiting.",
        ),
      ),
    ],
  };
}

/** @param {string} sort */
async function leading(sort) {
  /** @type {Paged<Queue>} */
  const { items } = await get("queues", {
    page: "1",
    page_size: String(WATCHED),
    sort,
    sort_reverse: "true",
    columns: "vhost,name,type,consumers,messages_ready,message_stats",
  });
  return items;
}

/** @param {string} title @param {Queue[]} queues @param {import("../ui/list.js").Column<Queue>} column @param {string} none */
function ranking(title, queues, column, none) {
  return card(
    title,
    table(queues.slice(0, SHOWN), {
      columns: [
        { title: "Queue", cell: ({ vhost, name }) => queueLink(vhost, name) },
        countColumn("Consumers", "consumers", "minor"),
        column,
      ],
      identity: ({ vhost, name }) => [vhost, name],
      none,
    }),
  );
}
