// Users: the list, and one user with their permissions and limits.

import { go, link } from "../address.js";
import { create, get, path, send } from "../api.js";
import { session } from "../session.js";
import { ask, confirm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { input, tick, words } from "../ui/fields.js";
import { listPage } from "../ui/list.js";
import { badges, button, card, facts, heading, named, newButton, within } from "../ui/parts.js";
import { limitsOf } from "./limits.js";
import { permissionsOf } from "./permissions.js";

const ROLES = {
  management: "uses the console in their own virtual hosts",
  policymaker: "also sets policies there",
  monitoring: "also sees every connection, and the broker’s resources",
  administrator: "may do everything",
};

/** @param {User} user */
const password = (user) =>
  user.password_hash ? (user.hashing_algorithm?.split("_").at(-1) ?? "set") : "none";

/** @type {Page} */
export function userList() {
  /** @type {import("../ui/list.js").Table<User>} */
  const shape = {
    columns: [
      { title: "Name", sort: "name", cell: ({ name }) => named(name, ["users", name]) },
      { title: "Tags", cell: ({ tags }) => badges(...tags) },
      { title: "Password hash", sort: "hashing_algorithm", cell: password, class: "minor" },
    ],
    identity: ({ name }) => [name],
    none: "There are no users.",
  };
  return listPage({ title: "Users", route: "users", actions: newButton("New user", () => edit()), ...shape });
}

/** @type {Page} */
export async function userPage(name) {
  const [user, permissions, limits] = await Promise.all([
    /** @type {Promise<User>} */ (get(path`users/${name}`)),
    permissionsOf("user", name),
    limitsOf("user", name),
  ]);
  return {
    title: name,
    body: [
      heading(
        name,
        [button("Edit", () => edit(user)), button("Delete", () => remove(name), "danger")],
        within("users", "Users"),
      ),
      h(
        "div.columns",
        card("Settings", facts({ Tags: badges(...user.tags) || "none", "Password hash": password(user) })),
        limits,
      ),
      permissions,
    ],
  };
}

/** @param {User} [old] */
function edit(old) {
  const tags = old?.tags ?? [];
  ask({
    title: old ? `Edit user ${old.name}` : "New user",
    fields: [
      !old && input("Name", "name", { required: true }),
      input(
        "Password",
        "password",
        { type: "password", autocomplete: "new-password" },
        old ? "Leave it empty to keep the present one." : "With none, only a certificate logs this user in.",
      ),
      h(
        "fieldset",
        h("legend", "Tags"),
        Object.entries(ROLES).map(([tag, meaning]) =>
          tick(`${tag}: ${meaning}`, "tags", tags.includes(tag), tag),
        ),
      ),
      input("Other tags", "tags", { value: tags.filter((tag) => !Object.hasOwn(ROLES, tag)).join(", ") }),
    ],
    verb: old ? "Save" : "Create",
    async submit(value) {
      const name = old?.name ?? value("name");
      const route = path`users/${name}`;
      // The password may have changed while the form was open.
      /** @type {Partial<User>} */
      const now = old ? await get(route) : {};
      const kept = { password_hash: now.password_hash ?? "", hashing_algorithm: now.hashing_algorithm };
      const body = {
        tags: words(value("tags")),
        ...(value("password") ? { password: value("password") } : kept),
      };
      await (old ? send("PUT", route, body) : create(route, body));
      go(link(["users", name]));
      return `Saved user ${name}.`;
    },
  });
}

/** @param {string} name */
function remove(name) {
  const consequence = `${name === session.user?.name ? "This is you. " : ""}Their connections will be closed, and their permissions lost.`;
  confirm("Delete", `user ${name}`, consequence, async () => {
    await send("DELETE", path`users/${name}`);
    go(link(["users"]));
    return `Deleted user ${name}.`;
  });
}
