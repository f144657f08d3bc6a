// The permissions and topic permissions on the page of a user or a virtual host.

import { path, send } from "../api.js";
import { ask, confirm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { input, nameField, row } from "../ui/fields.js";
import { list } from "../ui/list.js";
import { button, card, named } from "../ui/parts.js";

const KINDS = /** @type {const} */ ([
  {
    title: "Permissions",
    route: "permissions",
    rights: ["configure", "write", "read"],
    hint: "Each is a regular expression for the names of queues and exchanges. An empty one allows none.",
    none: "None. A user needs one to enter a virtual host.",
  },
  {
    title: "Topic permissions",
    route: "topic-permissions",
    rights: ["write", "read"],
    hint: "Each is a regular expression for the routing keys to publish with, and to bind with.",
    none: "None, so every routing key is allowed.",
  },
]);
const LABELS = {
  user: "User",
  vhost: "Virtual host",
  exchange: "Exchange",
  configure: "Configure",
  write: "Write",
  read: "Read",
};

/** @typedef {(typeof KINDS)[number]} Kind */

/** @param {"user" | "vhost"} holder @param {string} name */
export function permissionsOf(holder, name) {
  const other = holder === "user" ? "vhost" : "user";
  return Promise.all(
    KINDS.map(async (kind) => {
      /** @type {import("../ui/list.js").Table<Permission>} */
      const shape = {
        columns: [
          {
            title: LABELS[other],
            sort: other,
            cell: (permission) => named(permission[other], [`${other}s`, permission[other]]),
          },
          isTopic(kind) && { title: LABELS.exchange, cell: ({ exchange }) => h("span.name", exchange) },
          ...kind.rights.map((right) => ({
            title: LABELS[right],
            cell: (/** @type {Permission} */ permission) => pattern(permission[right]),
          })),
          {
            title: "",
            class: "controls",
            cell: (permission) => [
              button("Edit", () => edit(kind, permission)),
              button("Revoke", () => revoke(kind, permission), "danger"),
            ],
          },
        ],
        identity: ({ user, vhost, exchange }) => [user, vhost, exchange],
        none: kind.none,
      };
      const { body } = await list(path`${holder}s/${name}/${kind.route}`, shape, `${kind.route}.`);
      return card(
        kind.title,
        body,
        button("Grant", () => edit(kind, { [holder]: name })),
      );
    }),
  );
}

/** @param {Kind} kind */
const isTopic = (kind) => kind.route === "topic-permissions";

/** @param {string} [text] */
const pattern = (text) => (text ? h("code.name", text) : h("span.faint", "nothing"));

/** @param {Kind} kind @param {Partial<Permission>} known */
function edit(kind, known) {
  ask({
    title: `${kind.title} ${known.user ? `of ${known.user}` : `in ${known.vhost}`}`,
    fields: [
      !known.user && nameField(LABELS.user, "user", () => "users"),
      !known.vhost && nameField(LABELS.vhost, "vhost", () => "vhosts"),
      isTopic(kind) &&
        known.exchange === undefined &&
        input(LABELS.exchange, "exchange", { required: true, value: "amq.topic" }),
      row(kind.rights.map((right) => input(LABELS[right], right, { value: known[right] ?? ".*" }))),
      h("small", kind.hint),
    ],
    verb: "Save",
    async submit(value) {
      const { user = value("user"), vhost = value("vhost"), exchange = value("exchange") } = known;
      const rights = Object.fromEntries(kind.rights.map((right) => [right, value(right)]));
      await send("PUT", path`${kind.route}/${vhost}/${user}`, {
        ...rights,
        ...(isTopic(kind) && { exchange }),
      });
      return `Saved the permissions of ${user} in ${vhost}.`;
    },
  });
}

/** @param {Kind} kind @param {Permission} permission */
function revoke(kind, { user, vhost, exchange = "" }) {
  const [consequence, rest] = isTopic(kind)
    ? [`They will be free to use every routing key with ${exchange}.`, path`/${exchange}`]
    : ["Their connections to it will be closed.", ""];
  confirm("Revoke", `the ${kind.title.toLowerCase()} of ${user} in ${vhost}`, consequence, async () => {
    await send("DELETE", path`${kind.route}/${vhost}/${user}` + rest);
    return `Revoked the ${kind.title.toLowerCase()} of ${user} in ${vhost}.`;
  });
}
