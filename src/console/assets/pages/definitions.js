// Export and import of definitions. A file is always checked by a dry run before it can be imported.

import { parameter, refresh } from "../address.js";
import { ApiError, send } from "../api.js";
import { identify } from "../session.js";
import { confirm, explain } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { field } from "../ui/fields.js";
import { count, plural } from "../ui/format.js";
import { inVhost, vhostChoice } from "../ui/list.js";
import { button, card, heading } from "../ui/parts.js";

/** How many lines of a kind a report shows. */
const SHOWN = 50;

/** @typedef {{created?: number, skipped?: string[], warnings?: string[], problems?: string[]}} Report */

/** The file that was last chosen, and what importing it by `route` would do. @type {{file: File, route: string, report: Report} | undefined} */
let checked;

/** @type {Page} */
export async function definitions() {
  const route = inVhost("definitions");
  const what = parameter("vhost")
    ? "The exchanges, queues, bindings and policies of this virtual host"
    : "Users with their password hashes, virtual hosts, permissions, policies, exchanges, queues and bindings";
  const onchange = (/** @type {{target: HTMLInputElement}} */ { target }) => check(route, target);
  return {
    title: "Definitions",
    body: [
      heading("Definitions", vhostChoice(parameter("vhost"), true)),
      card(
        "Export",
        h(
          "div.prose",
          h("p", `${what}, as one file in RabbitMQ’s format. It holds no messages.`),
          h("a.button", { href: `api/${route}`, download: "definitions.json" }, "Download"),
        ),
      ),
      card(
        "Import",
        h(
          "div.prose",
          h(
            "p",
            "Choose a file from HutchMQ or RabbitMQ to see what it would do. Nothing changes until you confirm.",
          ),
          field("File", h("input", { type: "file", accept: ".json,application/json", onchange })),
          checked?.route === route && outcome(checked),
        ),
      ),
    ],
  };
}

/** @param {string} route @param {HTMLInputElement} chooser */
async function check(route, chooser) {
  const chosen = chooser.files?.[0];
  if (!chosen) return;
  // What is imported must be what was checked, and choosing the same file again must check it again.
  const file = new File([await chosen.arrayBuffer()], chosen.name);
  chooser.value = "";
  /** @type {Report} */
  const report = await send("POST", `${route}?dry-run=true&skip-unsupported=true`, file).catch((error) => ({
    problems: error instanceof ApiError && error.problems.length > 0 ? error.problems : [explain(error)],
  }));
  checked = { file, route, report };
  refresh();
}

/** @param {NonNullable<typeof checked>} checked */
function outcome({ file, route, report: { created = 0, skipped = [], warnings = [], problems = [] } }) {
  if (problems.length > 0) return lines("bad", `${file.name} cannot be imported:`, problems);
  const left = skipped.length > 0 ? ` ${plural(skipped.length, "definition")} will be left out.` : "";
  const start = () =>
    confirm(
      "Import",
      file.name,
      `Users, permissions and policies of the same names will be replaced.${left}`,
      async () => {
        await send("POST", `${route}?skip-unsupported=${skipped.length > 0}`, file);
        checked = undefined;
        await identify();
        return `Imported ${file.name}.`;
      },
    );
  return [
    h("p.notice.good.name", `${file.name} would create ${plural(created, "definition")}.`),
    lines("warn", "These cannot be honoured, and would be left out:", skipped),
    lines("warn", "Take note of these:", warnings),
    button(skipped.length > 0 ? "Import the rest" : "Import", start, "primary"),
  ];
}

/** @param {"warn" | "bad"} tone @param {string} title @param {string[]} all */
function lines(tone, title, all) {
  const shown = [
    ...all.slice(0, SHOWN),
    ...(all.length > SHOWN ? [`and ${count(all.length - SHOWN)} more`] : []),
  ];
  return (
    all.length > 0 &&
    h(
      "div.notice.name",
      { class: tone },
      title,
      h(
        "ul",
        shown.map((line) => h("li", line)),
      ),
    )
  );
}
