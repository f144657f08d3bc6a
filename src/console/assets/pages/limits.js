// The limits on the page of a user or a virtual host.

import { get, path, send } from "../api.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { input, row } from "../ui/fields.js";
import { count } from "../ui/format.js";
import { button, card, facts } from "../ui/parts.js";

const KINDS = {
  user: { Connections: "max-connections", Channels: "max-channels" },
  vhost: { Connections: "max-connections", Queues: "max-queues" },
};

/** @param {"user" | "vhost"} holder @param {string} name */
export async function limitsOf(holder, name) {
  const route = path`${holder}-limits/${name}`;
  /** @type {{value: Record<string, number>}[]} */
  const [found] = await get(route);
  const limits = Object.entries(KINDS[holder]).map(([label, key]) => {
    const most = found?.value[key] ?? -1;
    return { label, key, text: most < 0 ? "" : String(most) };
  });
  const edit = () =>
    ask({
      title: `Limits of ${name}`,
      fields: [
        row(limits.map(({ label, key, text }) => input(label, key, { type: "number", min: 0, value: text }))),
        h("small", "An empty one is no limit."),
      ],
      verb: "Save",
      async submit(value) {
        for (const { key } of limits.filter(({ key, text }) => value(key) !== text)) {
          await (value(key)
            ? send("PUT", `${route}/${key}`, { value: Number(value(key)) })
            : send("DELETE", `${route}/${key}`));
        }
        return `Saved the limits of ${name}.`;
      },
    });
  const shown = limits.map(({ label, text }) => [
    label,
    text ? `at most ${count(Number(text))}` : "no limit",
  ]);
  return card("Limits", facts(Object.fromEntries(shown)), button("Set limits", edit));
}
