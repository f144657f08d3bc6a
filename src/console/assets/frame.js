// What stands around every page: the sections, the user, and a word if the broker cannot be reached.

import { here, link, parameter } from "./address.js";
import { send } from "./api.js";
import { showKeys } from "./keys.js";
import { sections } from "./sections.js";
import { session } from "./session.js";
import { explain, toast } from "./ui/dialog.js";
import { h } from "./ui/dom.js";
import { brand } from "./ui/parts.js";

const root = document.documentElement;
/** The virtual host that was last chosen goes along to the other sections. */
let vhost = "";

root.dataset.theme = localStorage.getItem("theme") ?? "";

/** @param {string} page @param {View} view @param {string} trouble */
export function frame(page, view, trouble) {
  if (sections().some(({ id, perVhost }) => perVhost && id === here().page)) vhost = parameter("vhost");
  if (!session.vhosts.includes(vhost)) vhost = "";
  const entries = sections().map(({ id, title, key, icon: shape, perVhost }) => {
    const href = link([id], perVhost ? { vhost } : {});
    const current = page.split("/")[0] === id && "page";
    return h("a", { key: id, href, "aria-current": current, "data-key": key }, icon(shape), title);
  });
  return h(
    "div.frame",
    h(
      "header.side",
      h("a.home", { href: "#/" }, brand()),
      h("nav", { "aria-label": "Sections" }, entries),
      h(
        "div.account",
        h("span.name", { title: session.user?.tags.join(", ") }, session.user?.name),
        tool("Keyboard shortcuts", "M2 5h16v10H2zM6 12h8M6 8h0M10 8h0M14 8h0", showKeys),
        tool("Light or dark", "M16 12A7 7 0 0 1 8 3a7 7 0 1 0 8 9z", switchTheme),
        tool("Log out", "M8 3H3v14h5M8 10h9M14 7l3 3-3 3", logOut),
      ),
    ),
    h(
      "main",
      { key: page, tabindex: -1, class: trouble && "stale" },
      trouble && h("p.notice.bad", { role: "alert" }, trouble),
      view.body,
    ),
  );
}

/** @param {string} shape */
const icon = (shape) =>
  h("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, h("path", { d: shape }));

/** @param {string} title @param {string} shape @param {() => unknown} onclick */
const tool = (title, shape, onclick) =>
  h("button.tool", { title, "aria-label": title, onclick }, icon(shape));

/** Switching back returns to following the system. */
function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = next === system ? "" : next;
  localStorage.setItem("theme", root.dataset.theme);
}

/** Reloading leaves nothing of what this user saw for the next one. */
function logOut() {
  send("POST", "logout").then(
    () => location.reload(),
    (error) => toast(explain(error)),
  );
}
