// Connections: the list, and one connection with its channels.

import { go, link, parameter } from "../address.js";
import { get, path, send } from "../api.js";
import { is, session } from "../session.js";
import { confirm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { bytes, count, duration } from "../ui/format.js";
import { countColumn, list, listPage, rateColumn, vhostChoice, vhostColumn } from "../ui/list.js";
import { badges, button, card, facts, heading, named, pairs, tiles, within } from "../ui/parts.js";

/** @param {Connection} connection */
export const isBlocked = ({ state }) => state === "blocked";

/** @param {Connection} connection */
export const connectionLink = ({ name, user_provided_name: own }) =>
  named(own || name, ["connections", name]);

/** @param {Connection} connection */
const age = ({ connected_at: since }) => duration((Date.now() - since) / 1000);

/** @type {Page} */
export function connectionList() {
  /** @type {import("../ui/list.js").Table<Connection>} */
  const shape = {
    columns: [
      {
        title: "Name",
        sort: "name",
        cell: (connection) => [
          connectionLink(connection),
          connection.user_provided_name && h("small.name", connection.name),
        ],
      },
      vhostColumn(),
      { title: "User", sort: "user", cell: ({ user }) => h("span.name", user), class: "minor" },
      {
        title: "State",
        sort: "state",
        cell: (connection) => h("span.badge", { class: isBlocked(connection) && "bad" }, connection.state),
      },
      {
        title: "Protocol",
        sort: "ssl",
        cell: ({ protocol, ssl }) => badges(protocol, ssl && "TLS"),
        class: "minor",
      },
      countColumn("Channels", "channels", "minor"),
      { title: "Open for", sort: "connected_at", cell: age, class: "number minor" },
    ],
    identity: ({ name }) => [name],
    searched: ({ name, user_provided_name: own, user }) => [name, own, user],
    none: is("monitoring") ? "No client is connected." : "No client is connected with your user.",
  };
  const vhost = parameter("vhost");
  const route = vhost ? path`vhosts/${vhost}/connections` : "connections";
  return listPage({ title: "Connections", route, filters: vhostChoice(vhost, true), ...shape });
}

/** @type {import("../ui/list.js").Table<Channel>} */
const CHANNELS = {
  columns: [
    {
      title: "Number",
      sort: "number",
      cell: ({ number, confirm, transactional }) => [
        number,
        badges(confirm && "confirms", transactional && "transactions"),
      ],
    },
    countColumn("Prefetch", "prefetch_count", "minor"),
    countColumn("Unacked", "messages_unacknowledged"),
    countColumn("Consumers", "consumer_count"),
    rateColumn("Published", "publish"),
    rateColumn("Delivered", "deliver_get"),
  ],
  identity: ({ number }) => [number],
  none: "It has no channels.",
};

/** @type {Page} */
export async function connectionPage(name) {
  const route = path`connections/${name}`;
  const [connection, channels] = await Promise.all([
    /** @type {Promise<Connection>} */ (get(route)),
    list(`${route}/channels`, CHANNELS, "channels."),
  ]);
  const {
    user,
    vhost,
    timeout,
    client_properties: { capabilities: _, ...client },
  } = connection;
  const title = connection.user_provided_name || name;
  const mayClose = is("administrator") || user === session.user?.name;
  return {
    title,
    body: [
      heading(
        title,
        mayClose && button("Close connection", () => close(route, title), "danger"),
        within("connections", "Connections", vhost),
      ),
      isBlocked(connection) &&
        h("p.notice.bad", "Its next message is held until the broker has disk and memory for it."),
      tiles([
        ["Open for", age(connection)],
        ["Channels", count(connection.channels)],
        ["Received", bytes(connection.recv_oct)],
        ["Sent", bytes(connection.send_oct)],
      ]),
      card(
        "Details",
        facts({
          Addresses: h("span.name", name),
          User: is("administrator") ? named(user, ["users", user]) : h("span.name", user),
          Protocol: badges(connection.protocol, connection.auth_mechanism, connection.ssl_protocol),
          Certificate: connection.peer_cert_subject,
          Heartbeat: timeout ? duration(timeout) : "none",
          Client: pairs(client),
        }),
      ),
      card("Channels", channels.body),
    ],
  };
}

/** @param {string} route @param {string} title */
function close(route, title) {
  confirm(
    "Close",
    `connection ${title}`,
    "Its unacked messages go back to their queues. The client may connect again.",
    async () => {
      await send("DELETE", route);
      go(link(["connections"]));
      return `Closed connection ${title}.`;
    },
  );
}
