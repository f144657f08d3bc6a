// Virtual hosts: the list, and one with its permissions and limits.

import { go, link } from "../address.js";
import { create, get, path, send } from "../api.js";
import { identify } from "../session.js";
import { charts, flowCharts } from "../ui/chart.js";
import { ask, confirm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { choice, input, row, words } from "../ui/fields.js";
import { countColumn, listPage, rateColumn } from "../ui/list.js";
import { badges, button, card, facts, heading, named, newButton, within } from "../ui/parts.js";
import { limitsOf } from "./limits.js";
import { permissionsOf } from "./permissions.js";

/** @type {Page} */
export function vhostList() {
  /** @type {import("../ui/list.js").Table<Vhost>} */
  const shape = {
    columns: [
      {
        title: "Name",
        sort: "name",
        cell: ({ name, description }) => [
          named(name, ["vhosts", name]),
          description && h("small.name", description),
        ],
      },
      countColumn("Ready", "messages_ready"),
      countColumn("Unacked", "messages_unacknowledged", "minor"),
      rateColumn("Published", "publish"),
      rateColumn("Delivered", "deliver_get"),
    ],
    identity: ({ name }) => [name],
    none: "There are no virtual hosts.",
  };
  return listPage({
    title: "Virtual hosts",
    route: "vhosts",
    actions: newButton("New virtual host", () => edit()),
    ...shape,
  });
}

/** @type {Page} */
export async function vhostPage(name) {
  const chart = charts();
  const [vhost, permissions, limits] = await Promise.all([
    /** @type {Promise<Vhost>} */ (get(path`vhosts/${name}`)),
    permissionsOf("vhost", name),
    limitsOf("vhost", name),
  ]);
  const actions = [
    h("a.button", { href: link(["queues"], { vhost: name }) }, "Queues"),
    button("Edit", () => edit(vhost)),
    !vhost.protected_from_deletion && button("Delete", () => remove(name), "danger"),
  ];
  const settings = facts({
    Description: vhost.description,
    Tags: badges(...(vhost.tags ?? [])),
    "Default queue type": badges(vhost.default_queue_type),
    "Protected from deletion": vhost.protected_from_deletion && "yes",
  });
  return {
    title: name,
    body: [
      heading(name, actions, within("vhosts", "Virtual hosts")),
      flowCharts(chart, vhost, vhost),
      h("div.columns", card("Settings", settings), limits),
      permissions,
    ],
  };
}

/** @param {Vhost} [old] */
function edit(old) {
  ask({
    title: old ? `Edit virtual host ${old.name}` : "New virtual host",
    fields: [
      !old && input("Name", "name", { required: true }),
      input("Description", "description", { value: old?.description }),
      row(
        input("Tags", "tags", { value: old?.tags?.join(", ") }),
        choice("Default queue type", "type", ["classic", "quorum", "stream"], old?.default_queue_type),
      ),
    ],
    verb: old ? "Save" : "Create",
    async submit(value) {
      const name = old?.name ?? value("name");
      const route = path`vhosts/${name}`;
      const body = {
        description: value("description"),
        tags: words(value("tags")),
        default_queue_type: value("type"),
      };
      await (old ? send("PUT", route, body) : create(route, body));
      await identify();
      go(link(["vhosts", name]));
      return `Saved virtual host ${name}.`;
    },
  });
}

/** @param {string} name */
function remove(name) {
  confirm(
    "Delete",
    `virtual host ${name}`,
    "All its queues, messages, exchanges and policies will be lost, and its connections closed.",
    async () => {
      await send("DELETE", path`vhosts/${name}`);
      await identify();
      go(link(["vhosts"]));
      return `Deleted virtual host ${name}.`;
    },
  );
}
