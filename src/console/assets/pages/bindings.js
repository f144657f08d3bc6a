// The bindings on the page of a queue or an exchange.

import { path, send } from "../api.js";
import { ask, confirm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { choice, input, nameField, pairsField, row } from "../ui/fields.js";
import { list } from "../ui/list.js";
import { parsePairs } from "../ui/pairs.js";
import { badges, button, card, exchangeLink, pairs, queueLink } from "../ui/parts.js";

/** @param {string} vhost @param {string} source */
export async function bindingsFrom(vhost, source) {
  /** @type {import("../ui/list.js").Column<Binding>} */
  const to = {
    title: "To",
    sort: "destination",
    cell: ({ destination, destination_type: type }) =>
      type === "queue" ? queueLink(vhost, destination) : [exchangeLink(vhost, destination), badges(type)],
  };
  const route = path`exchanges/${vhost}/${source}/bindings/source`;
  const { body, search } = await list(route, shape(to, "Nothing is bound to this exchange."), "out.");
  const ends = row(
    choice("To", "type", ["queue", "exchange"]),
    nameField(
      "Name",
      "destination",
      (form) => path`${form.get("type") === "queue" ? "queues" : "exchanges"}/${vhost}`,
    ),
  );
  return card("Routes to", body, [
    search,
    button("Add binding", () => bind(vhost, `Bind from ${source}`, ends, { source })),
  ]);
}

/** @param {string} vhost @param {"queue" | "exchange"} type @param {string} destination */
export async function bindingsTo(vhost, type, destination) {
  /** @type {import("../ui/list.js").Column<Binding>} */
  const from = { title: "From", sort: "source", cell: ({ source }) => exchangeLink(vhost, source) };
  const route =
    type === "queue"
      ? path`queues/${vhost}/${destination}/bindings`
      : path`exchanges/${vhost}/${destination}/bindings/destination`;
  const { body, search } = await list(route, shape(from, "No other exchange routes to this one."), "in.");
  const end = nameField("From exchange", "source", () => path`exchanges/${vhost}`);
  return card("Receives from", body, [
    search,
    button("Add binding", () => bind(vhost, `Bind to ${destination}`, end, { type, destination })),
  ]);
}

/** @param {import("../ui/list.js").Column<Binding>} end @param {string} none @returns {import("../ui/list.js").Table<Binding>} */
function shape(end, none) {
  return {
    columns: [
      end,
      {
        title: "Routing key",
        sort: "routing_key",
        cell: (binding) => [
          binding.routing_key && h("code.name", binding.routing_key),
          pairs(binding.arguments),
        ],
      },
      {
        title: "",
        cell: (binding) => binding.source && button("Unbind", () => unbind(binding), "danger"),
        class: "controls",
      },
    ],
    identity: (binding) => [
      binding.source,
      binding.destination_type,
      binding.destination,
      binding.properties_key,
    ],
    searched: (binding) => [
      end.sort === "source" ? binding.source : binding.destination,
      binding.routing_key,
    ],
    none,
  };
}

/** @param {string} vhost @param {string} source @param {string} type @param {string} destination */
const between = (vhost, source, type, destination) =>
  path`bindings/${vhost}/e/${source}/${type.charAt(0)}/${destination}`;

/** @param {string} vhost @param {string} title @param {Content} otherEnd @param {Record<string, string>} known */
function bind(vhost, title, otherEnd, known) {
  ask({
    title,
    fields: [otherEnd, input("Routing key", "key"), pairsField("Arguments", "arguments", ["x-match=all"])],
    verb: "Bind",
    async submit(value) {
      const end = (/** @type {string} */ name) => known[name] ?? value(name);
      const body = { routing_key: value("key"), arguments: parsePairs(value("arguments")) };
      await send("POST", between(vhost, end("source"), end("type"), end("destination")), body);
      return `Bound ${end("destination")} to ${end("source")}.`;
    },
  });
}

/** @param {Binding} binding */
function unbind({
  vhost,
  source,
  destination,
  destination_type: type,
  routing_key: key,
  properties_key: id,
}) {
  const consequence = `The binding from ${source}${key && ` with the key ${key}`} will route no more messages to it.`;
  confirm("Unbind", `${type} ${destination}`, consequence, async () => {
    await send("DELETE", between(vhost, source, type, destination) + path`/${id}`);
    return `Unbound ${destination} from ${source}.`;
  });
}
