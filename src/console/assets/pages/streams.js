// Streams: the list, one stream, and what can be done to it.

import { go, link, parameter } from "../address.js";
import { ApiError, create, get, path, send } from "../api.js";
import { messagesOf } from "../messages/card.js";
import { lookAt } from "../messages/filter.js";
import { charts, ratesChart } from "../ui/chart.js";
import { ask, confirm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { input, pairsField, row, tick, vhostField } from "../ui/fields.js";
import { ago, bytes, count, moment, plural } from "../ui/format.js";
import { countColumn, inVhost, listPage, pagedTable, vhostChoice, vhostColumn } from "../ui/list.js";
import { parsePairs } from "../ui/pairs.js";
import { button, card, heading, newButton, streamLink, tiles, within } from "../ui/parts.js";
import { bindingsTo } from "./bindings.js";
import { consumersOf } from "./consumers.js";
import { groupsOf } from "./groups.js";
import { publish } from "./publish.js";
import { pauseOrResume, settingsOf } from "./settings.js";

const MAX_PARTITIONS = 1024;
/** Those that have no field of their own. */
const ARGUMENTS = [
  "x-stream-max-segment-size-bytes=100000000",
  "x-tombstone-ttl=86400000",
  "x-deduplication-window=600000",
];

/** @type {import("../ui/list.js").Column<{bytes: number}>} */
const SIZE = { title: "Size", sort: "bytes", cell: (item) => bytes(item.bytes), class: "number" };

/** @type {Page} */
export function streamList() {
  /** @type {import("../ui/list.js").Table<Stream>} */
  const shape = {
    columns: [
      { title: "Name", sort: "name", cell: ({ vhost, name }) => streamLink(vhost, name) },
      vhostColumn(),
      { title: "Partitions", cell: ({ partitions }) => count(partitions.length), class: "number minor" },
      countColumn("Messages", "messages"),
      SIZE,
      countColumn("Consumers", "consumers", "minor"),
      { title: "Groups", cell: ({ groups }) => count(groups.length), class: "number minor" },
      {
        title: "Highest lag",
        cell: ({ groups }) =>
          groups.length > 0 ? count(groups.reduce((most, { lag }) => Math.max(most, lag), 0)) : "–",
        class: "number minor",
      },
    ],
    fields: "vhost,name,messages,bytes,consumers,partitions.partition,groups.lag",
    identity: ({ vhost, name }) => [vhost, name],
    none: "There are no streams yet. A stream keeps its messages for any number of readers to replay.",
  };
  const [actions, filters] = [newButton("New stream", declare), vhostChoice(parameter("vhost"), true)];
  return listPage({ title: "Streams", route: inVhost("streams"), actions, filters, ...shape });
}

/** @type {Page} */
export async function streamPage(vhost, name) {
  const view = streamView(vhost, name);
  const [queue, bindings] = await Promise.all([
    /** @type {Promise<Queue>} */ (get(path`queues/${vhost}/${name}`)),
    bindingsTo(vhost, "queue", name),
  ]);
  if (queue.type !== "stream") throw new ApiError(404, "There is no such stream.");
  return view(queue, bindings);
}

/**
 * Gives a function that loads the rest of a stream's page, which its address as a queue shows too. The address
 * is taken now, as it may have changed by then.
 * @param {string} vhost @param {string} name
 * @returns {(queue: Queue, bindings: Content) => Promise<View>}
 */
export function streamView(vhost, name) {
  const chart = charts();
  const route = path`queues/${vhost}/${name}`;
  const scheduled = messagesOf({ kind: "stream", vhost, name, route });
  return async (queue, bindings) => {
    const columns = "vhost,name,messages,bytes,consumers,partitions,groups.name";
    const [stream, groups] = await Promise.all([
      /** @type {Promise<Stream>} */ (get(path`streams/${vhost}/${name}`, { columns })),
      groupsOf(vhost, name),
    ]);
    const actions = [
      button("Publish", () => publish(vhost, "", name)),
      button(queue.paused ? "Resume" : "Pause", () => pauseOrResume(route, queue)),
      button("Delete", () => remove(route, stream), "danger"),
    ];
    const canGrow = stream.partitions.length < MAX_PARTITIONS;
    return {
      title: name,
      body: [
        heading(name, actions, within("streams", "Streams", vhost)),
        queue.paused && h("p.notice.warn", "This stream is paused: it takes messages, and delivers none."),
        tiles([
          ["Messages", count(stream.messages)],
          ["Size", bytes(stream.bytes)],
          ["Partitions", count(stream.partitions.length)],
          ["Groups", count(stream.groups.length)],
          ["Consumers", count(stream.consumers)],
          ["Scheduled", count(queue.messages_scheduled), lookAt("scheduled")],
        ]),
        Boolean(queue.messages_scheduled || parameter("state")) && scheduled(),
        card(
          "Partitions",
          partitionTable(stream.partitions),
          canGrow && button("Add partitions", () => grow(route, stream)),
        ),
        groups,
        h(
          "div.columns",
          ratesChart(chart, queue),
          chart("Retained messages", { Messages: stream.messages }, count),
        ),
        settingsOf(route, queue),
        bindings,
        consumersOf(queue),
      ],
    };
  };
}

/** @param {Partition[]} partitions */
function partitionTable(partitions) {
  /** @param {string} title @param {"oldest" | "newest"} end @returns {import("../ui/list.js").Column<Partition>} */
  const arrival = (title, end) => ({
    title,
    sort: end,
    cell: ({ [end]: time }) => (time === null ? "–" : h("span", { title: moment(time) }, ago(time))),
    class: "number minor",
  });
  return pagedTable("partitions.", partitions, {
    columns: [
      { title: "Partition", sort: "partition", cell: ({ partition }) => String(partition) },
      countColumn("First offset", "first_offset", "minor"),
      countColumn("Next offset", "next_offset"),
      countColumn("Messages", "messages", "minor"),
      SIZE,
      arrival("Oldest", "oldest"),
      arrival("Newest", "newest"),
    ],
    identity: ({ partition }) => [partition],
    none: "",
  });
}

/** @param {number} least */
const partitionsField = (least) =>
  input("Partitions", "partitions", {
    type: "number",
    min: least,
    max: MAX_PARTITIONS,
    value: least,
    required: true,
  });

function declare() {
  ask({
    title: "New stream",
    fields: [
      input("Name", "name", { required: true }),
      row(vhostField(), partitionsField(1)),
      row(
        input(
          "Maximum age",
          "age",
          { placeholder: "for ever" },
          "A number and Y, M, D, h, m or s, such as 7D.",
        ),
        input(
          "Maximum size",
          "size",
          { type: "number", min: 0, placeholder: "no limit" },
          "In bytes, for each partition.",
        ),
      ),
      tick("Compact: drop a message once a later one has its key", "compact"),
      pairsField("Arguments", "arguments", ARGUMENTS),
    ],
    verb: "Create",
    async submit(value) {
      const [vhost, name] = [value("vhost"), value("name")];
      const chosen = {
        "x-queue-type": "stream",
        // An application's declare must have the same arguments, and few name a single partition.
        ...(Number(value("partitions")) > 1 && { "x-partitions": Number(value("partitions")) }),
        ...(value("age") && { "x-max-age": value("age").trim() }),
        ...(value("size") && { "x-max-length-bytes": Number(value("size")) }),
        ...(value("compact") && { "x-compact": true }),
      };
      const others = parsePairs(value("arguments"));
      const twice = Object.keys(chosen).find((argument) => argument in others);
      if (twice) throw new Error(`“${twice}” is set twice.`);
      await create(path`queues/${vhost}/${name}`, { durable: true, arguments: { ...chosen, ...others } });
      go(link(["streams", vhost, name]));
      return `Created stream ${name}.`;
    },
  });
}

/** @param {string} route @param {Stream} stream */
function grow(route, { name, partitions }) {
  ask({
    title: `Add partitions to ${name}?`,
    fields: [
      h(
        "p",
        `It has ${count(partitions.length)} now, and the number can never shrink. Messages stay where they are, but most keys go to another partition from then on, so a key’s new messages may be read before its old ones.`,
      ),
      partitionsField(partitions.length + 1),
    ],
    verb: "Add",
    destroys: true,
    async submit(value) {
      const wanted = Number(value("partitions"));
      await send("PATCH", route, { arguments: { "x-partitions": wanted } });
      return `Stream ${name} has ${count(wanted)} partitions.`;
    },
  });
}

/** @param {string} route @param {Stream} stream */
function remove(route, { name, messages, groups }) {
  const held = `${plural(messages, "message")} and ${plural(groups.length, "group")}`;
  confirm(
    "Delete",
    `stream ${name}`,
    `Its messages, groups and bindings will be lost. It has ${held} now.`,
    async () => {
      await send("DELETE", route);
      go(link(["streams"]));
      return `Deleted stream ${name}.`;
    },
  );
}
