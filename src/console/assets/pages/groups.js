// Consumer groups: those of one stream, one group, and what can be done to it.

import { go, link } from "../address.js";
import { get, path, send } from "../api.js";
import { charts } from "../ui/chart.js";
import { ask, confirm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { input } from "../ui/fields.js";
import { count, ranges } from "../ui/format.js";
import { countColumn, list, pagedTable } from "../ui/list.js";
import { badges, button, card, heading, named, streamLink, tiles } from "../ui/parts.js";
import { connectionOf } from "./consumers.js";

/** How many of a group's members its stream's page names. */
const NAMED = 4;

const IN_USE = "Its consumers must be stopped first.";

/** @param {Group} group */
const routeOf = ({ vhost, stream, name }) => path`groups/${vhost}/${stream}/${name}`;

/** @param {Member} member */
const assignment = ({ partitions }) => (partitions.length > 0 ? ranges(partitions) : "stands by");

/** @param {Group} group */
const actions = (group) => [
  button("Reset", () => reset(group)),
  button("Delete", () => remove(group), "danger"),
];

/** @param {string} vhost @param {string} stream */
export async function groupsOf(vhost, stream) {
  /** @type {import("../ui/list.js").Table<Group>} */
  const shape = {
    columns: [
      { title: "Group", sort: "name", cell: ({ name }) => named(name, ["streams", vhost, stream, name]) },
      { title: "Members and their partitions", cell: firstMembers, class: "minor" },
      countColumn("Lag", "lag"),
      countColumn("Unacked", "unacked", "minor"),
      { title: "", cell: actions, class: "controls" },
    ],
    fields: "vhost,stream,name,lag,unacked,members.consumer_tag,members.partitions",
    identity: ({ name }) => [name],
    none: "There are no groups. Consumers make one by giving the same x-consumer-group.",
  };
  const { body, search } = await list(path`groups/${vhost}/${stream}`, shape, "groups.");
  return card("Groups", body, search);
}

/** @param {Group} group */
function firstMembers({ members }) {
  if (members.length === 0) return h("span.faint", "none");
  const line = (/** @type {Member} */ member) =>
    h("span", h("span.name", member.consumer_tag), " ", badges(assignment(member)));
  return h(
    "span.pairs",
    members.slice(0, NAMED).map(line),
    members.length > NAMED && h("span.faint", `and ${count(members.length - NAMED)} more`),
  );
}

/** @type {Page} */
export async function groupPage(vhost, stream, name) {
  const chart = charts();
  /** @type {Group} */
  const group = await get(path`groups/${vhost}/${stream}/${name}`);
  const above = ["Group of ", streamLink(vhost, stream), " in ", h("span.name", vhost)];
  return {
    title: name,
    body: [
      heading(name, actions(group), above),
      tiles([
        ["Lag", count(group.lag)],
        ["Unacked", count(group.unacked)],
        ["Members", count(group.members.length)],
      ]),
      card("Partitions", cursorTable(group.partitions)),
      card("Members", memberTable(group.members)),
      chart("Lag", { Lag: group.lag, Unacked: group.unacked }, count),
    ],
  };
}

/** @param {Cursor[]} cursors */
function cursorTable(cursors) {
  return pagedTable("partitions.", cursors, {
    columns: [
      { title: "Partition", sort: "partition", cell: ({ partition }) => String(partition) },
      {
        title: "Member",
        cell: ({ consumer_tag: tag, moving_to: next }) =>
          h(
            "span",
            tag === null ? h("span.faint", "none") : h("span.name", tag),
            next === null ? "" : h("span.faint", ` moving to ${next}`),
          ),
        class: "minor",
      },
      countColumn("Offset", "offset"),
      countColumn("Next offset", "next_offset", "minor"),
      countColumn("Lag", "lag"),
      countColumn("Unacked", "unacked", "minor"),
    ],
    identity: ({ partition }) => [partition],
    none: "",
  });
}

/** @param {Member[]} members */
function memberTable(members) {
  return pagedTable("members.", members, {
    columns: [
      { title: "Tag", cell: (member) => h("span.name", member.consumer_tag) },
      {
        title: "Connection",
        cell: ({ connection_name: name, user }) => name && connectionOf(name, user),
        class: "minor",
      },
      { title: "User", cell: ({ user }) => h("span.name", user), class: "minor" },
      { title: "Partitions", cell: (member) => badges(assignment(member)) },
    ],
    identity: (member) => [member.connection_name, member.channel, member.consumer_tag],
    none: "Nothing is consuming. The group keeps its offsets.",
  });
}

/** @param {Group} group */
function reset(group) {
  ask({
    title: `Reset group ${group.name}?`,
    fields: [
      h("p", "It will skip messages or get them again, and its present offsets will be lost."),
      group.members.length > 0 && h("p.notice.warn", IN_USE),
      input(
        "To",
        "to",
        { required: true },
        "first, last, next, an offset, an age such as 1h, or a time such as 2031-05-17T09:30:00Z",
      ),
      input("Partition", "partition", { type: "number", min: 0, placeholder: "all" }),
    ],
    verb: "Reset",
    destroys: true,
    async submit(value) {
      const [to, partition] = [value("to").trim(), value("partition")];
      await send("POST", `${routeOf(group)}/reset`, {
        to,
        ...(partition && { partition: Number(partition) }),
      });
      return `Reset group ${group.name}.`;
    },
  });
}

/** @param {Group} group */
function remove(group) {
  const { vhost, stream, name, members } = group;
  const consequence = `Its offsets will be lost, and the stream keeps its messages. ${members.length > 0 ? IN_USE : ""}`;
  confirm("Delete", `group ${name}`, consequence, async () => {
    await send("DELETE", routeOf(group));
    go(link(["streams", vhost, stream]));
    return `Deleted group ${name}.`;
  });
}
