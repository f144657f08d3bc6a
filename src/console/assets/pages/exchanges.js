// Exchanges: the list, one exchange, and what can be done to it.

import { go, link, parameter } from "../address.js";
import { create, get, path, send } from "../api.js";
import { messagesOf } from "../messages/card.js";
import { lookAt } from "../messages/filter.js";
import { charts } from "../ui/chart.js";
import { ask, confirm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { choice, input, pairsField, row, tick, vhostField } from "../ui/fields.js";
import { count, exchangeName, perSecond, plural, rate } from "../ui/format.js";
import { inVhost, listPage, rateColumn, vhostChoice, vhostColumn } from "../ui/list.js";
import { parsePairs } from "../ui/pairs.js";
import {
  badges,
  button,
  card,
  empty,
  exchangeLink,
  facts,
  heading,
  newButton,
  pairs,
  policyLink,
  tiles,
  within,
} from "../ui/parts.js";
import { bindingsFrom, bindingsTo } from "./bindings.js";
import { publish } from "./publish.js";
import { traits } from "./queues.js";

const TYPES = ["direct", "topic", "fanout", "headers", "x-consistent-hash"];
const DELAYED = "x-delayed-message";

/** @type {Page} */
export function exchangeList() {
  /** @type {import("../ui/list.js").Table<Exchange>} */
  const shape = {
    columns: [
      {
        title: "Name",
        sort: "name",
        cell: ({ vhost, name, messages_delayed: held = 0 }) => [
          exchangeLink(vhost, name),
          badges(held > 0 && `${count(held)} delayed`),
        ],
      },
      vhostColumn(),
      { title: "Type", sort: "type", cell: (exchange) => badges(exchange.type, ...traits(exchange)) },
      rateColumn("Published", "publish_in"),
      rateColumn("Routed", "publish_out"),
    ],
    identity: ({ vhost, name }) => [vhost, name],
    none: "There are no exchanges that you may see.",
  };
  const [actions, filters] = [newButton("New exchange", declare), vhostChoice(parameter("vhost"), true)];
  return listPage({ title: "Exchanges", route: inVhost("exchanges"), actions, filters, ...shape });
}

/** @type {Page} */
export async function exchangePage(vhost, segment) {
  const chart = charts();
  const route = path`exchanges/${vhost}/${segment}`;
  const messages = messagesOf({ kind: "exchange", vhost, name: segment, route });
  /** @type {Exchange} */
  const exchange = await get(route);
  const { name } = exchange;
  const bindings = name
    ? await Promise.all([bindingsFrom(vhost, name), bindingsTo(vhost, "exchange", name)])
    : card("Bindings", empty("The default exchange puts a message in the queue that its routing key names."));
  const actions = [
    h("a.button", { href: link(["map"], { vhost, exchange: segment }) }, "Routing map"),
    !exchange.internal && button("Publish", () => publish(vhost, name)),
    name && !name.startsWith("amq.") && button("Delete", () => remove(route, exchange), "danger"),
  ];
  return {
    title: exchangeName(name),
    body: [
      heading(exchangeName(name), actions, within("exchanges", "Exchanges", vhost)),
      exchange.type === DELAYED && [
        tiles([["Delayed", count(exchange.messages_delayed), lookAt("all")]]),
        messages(),
      ],
      h(
        "div.columns",
        chart(
          "Message rates",
          { Published: rate(exchange, "publish_in"), Routed: rate(exchange, "publish_out") },
          perSecond,
        ),
        card(
          "Settings",
          facts({
            Type: badges(exchange.type, exchange.durable && "durable", ...traits(exchange)),
            Arguments: pairs(exchange.arguments),
            Policy: policyLink(vhost, exchange.policy),
          }),
        ),
      ),
      bindings,
    ],
  };
}

function declare() {
  ask({
    title: "New exchange",
    fields: [
      input("Name", "name", { required: true }),
      row(vhostField(), choice("Type", "type", [...TYPES, DELAYED])),
      h("div.if-delayed", choice("When a message is due, route it as", "routes_as", TYPES)),
      row(
        tick("Durable", "durable", true),
        tick("Internal", "internal"),
        tick("Delete when unbound", "auto_delete"),
      ),
      pairsField("Arguments", "arguments", ["alternate-exchange="]),
    ],
    verb: "Create",
    async submit(value) {
      const [vhost, name] = [value("vhost"), value("name")];
      await create(path`exchanges/${vhost}/${name}`, {
        type: value("type"),
        durable: Boolean(value("durable")),
        internal: Boolean(value("internal")),
        auto_delete: Boolean(value("auto_delete")),
        arguments: {
          ...(value("type") === DELAYED && { "x-delayed-type": value("routes_as") }),
          ...parsePairs(value("arguments")),
        },
      });
      go(link(["exchanges", vhost, name]));
      return `Created exchange ${name}.`;
    },
  });
}

/** @param {string} route @param {Exchange} exchange */
function remove(route, { name, messages_delayed: held = 0 }) {
  confirm(
    "Delete",
    `exchange ${name}`,
    `Its bindings${held > 0 ? ` and ${plural(held, "delayed message")}` : ""} will be lost, and publishing to it will fail.`,
    async () => {
      await send("DELETE", route);
      go(link(["exchanges"]));
      return `Deleted exchange ${name}.`;
    },
  );
}
