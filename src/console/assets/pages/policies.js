// Policies and operator policies, which differ only in their route and in who may change them.

import { amend, go, link, parameter } from "../address.js";
import { ApiError, create, get, path, send } from "../api.js";
import { is } from "../session.js";
import { ask, confirm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { choice, input, pairsField, row, vhostField } from "../ui/fields.js";
import { countColumn, inVhost, listPage, vhostChoice, vhostColumn } from "../ui/list.js";
import { parsePairs } from "../ui/pairs.js";
import { badges, button, card, facts, heading, newButton, pairs, policyLink, within } from "../ui/parts.js";
import { LIMITS, QUEUE_KEYS, STREAM_KEYS } from "./settings.js";

const QUEUES = ["queues", "classic_queues", "quorum_queues", "streams"];

/** Which of the two the address is about. */
function chosenKind() {
  return parameter("kind") === "operator"
    ? {
        id: "operator",
        noun: "operator policy",
        route: "operator-policies",
        targets: QUEUES,
        keys: LIMITS,
        mayChange: is("administrator"),
      }
    : {
        id: "",
        noun: "policy",
        route: "policies",
        targets: [...QUEUES, "exchanges", "all"],
        keys: [...new Set([...QUEUE_KEYS, ...STREAM_KEYS, "alternate-exchange="])],
        mayChange: is("policymaker"),
      };
}

/** @typedef {ReturnType<typeof chosenKind>} Kind */

/** @type {Page} */
export function policyList() {
  const kind = chosenKind();
  /** @type {import("../ui/list.js").Table<Policy>} */
  const shape = {
    columns: [
      { title: "Name", sort: "name", cell: ({ vhost, name }) => policyLink(vhost, name, Boolean(kind.id)) },
      vhostColumn(),
      { title: "Pattern", sort: "pattern", cell: ({ pattern }) => h("code.name", pattern) },
      { title: "Applies to", sort: "apply-to", cell: (policy) => badges(policy["apply-to"]), class: "minor" },
      { title: "Definition", cell: ({ definition }) => pairs(definition), class: "minor" },
      countColumn("Priority", "priority"),
    ],
    identity: ({ vhost, name }) => [vhost, name],
    none: `There is no ${kind.noun} yet. One sets limits and other arguments for all queues whose names match.`,
  };
  const onchange = (/** @type {{target: HTMLSelectElement}} */ { target }) =>
    amend({ kind: target.value, page: "" });
  const filters = [
    vhostChoice(parameter("vhost"), true),
    h(
      "select",
      { "aria-label": "Kind", value: kind.id, onchange },
      h("option", { value: "" }, "Policies"),
      h("option", { value: "operator" }, "Operator policies"),
    ),
  ];
  const actions = kind.mayChange && newButton(`New ${kind.noun}`, () => edit(kind));
  return listPage({ title: "Policies", route: inVhost(kind.route), actions, filters, ...shape });
}

/** @type {Page} */
export async function policyPage(vhost, name) {
  const kind = chosenKind();
  // Those who may not change a policy can only list it.
  /** @type {Policy[]} */
  const all = await get(path`${kind.route}/${vhost}`);
  const policy = all.find((policy) => policy.name === name);
  if (!policy) throw new ApiError(404, "There is no such policy.");
  const actions = kind.mayChange && [
    button("Edit", () => edit(kind, policy)),
    button("Delete", () => remove(kind, policy), "danger"),
  ];
  return {
    title: name,
    body: [
      heading(name, actions, within("policies", "Policies", vhost)),
      card(
        "Settings",
        facts({
          Kind: kind.noun,
          Pattern: h("code.name", policy.pattern),
          "Applies to": badges(policy["apply-to"]),
          Priority: String(policy.priority),
          Definition: pairs(policy.definition),
        }),
      ),
    ],
  };
}

/** @param {Kind} kind @param {Policy} [old] */
function edit(kind, old) {
  const targets = new Set([...kind.targets, old?.["apply-to"] ?? "queues"]);
  ask({
    title: old ? `Edit ${kind.noun} ${old.name}` : `New ${kind.noun}`,
    fields: [
      !old && row(input("Name", "name", { required: true }), vhostField()),
      input(
        "Pattern",
        "pattern",
        { value: old?.pattern, required: !old },
        "A regular expression for names, such as ^orders\\.",
      ),
      row(
        choice("Applies to", "apply-to", [...targets], old?.["apply-to"]),
        input("Priority", "priority", { type: "number", value: old?.priority ?? 0 }),
      ),
      pairsField("Definition", "definition", kind.keys, old?.definition),
    ],
    verb: old ? "Save" : "Create",
    async submit(value) {
      const { vhost, name } = old ?? { vhost: value("vhost"), name: value("name") };
      const route = path`${kind.route}/${vhost}/${name}`;
      const body = {
        pattern: value("pattern"),
        "apply-to": value("apply-to"),
        priority: Number(value("priority")),
        definition: parsePairs(value("definition")),
      };
      await (old ? send("PUT", route, body) : create(route, body));
      go(link(["policies", vhost, name], { kind: kind.id }));
      return `Saved ${kind.noun} ${name}.`;
    },
  });
}

/** @param {Kind} kind @param {Policy} policy */
function remove(kind, { vhost, name }) {
  confirm("Delete", `${kind.noun} ${name}`, "What it matches loses its settings at once.", async () => {
    await send("DELETE", path`${kind.route}/${vhost}/${name}`);
    go(link(["policies"], { kind: kind.id }));
    return `Deleted ${kind.noun} ${name}.`;
  });
}
