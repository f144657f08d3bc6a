// The nodes of a cluster, as its leader sees them.

import { h } from "../ui/dom.js";
import { count } from "../ui/format.js";
import { countColumn, table } from "../ui/list.js";
import { card } from "../ui/parts.js";

/** @param {Cluster} cluster */
export function nodes(cluster) {
  return card(
    "Nodes",
    table(cluster.nodes, {
      columns: [
        { title: "Node", cell: ({ id }) => String(id) },
        { title: "Address", cell: ({ address }) => h("span.name", address), class: "minor" },
        { title: "Role", cell: ({ role }) => h("span.badge", { class: role === "leader" && "good" }, role) },
        {
          title: "State",
          cell: ({ reachable }) =>
            h("span.badge", { class: !reachable && "bad" }, reachable ? "reachable" : "unreachable"),
        },
        countColumn("Lag", "lag"),
      ],
      // An emptied node is there twice for a moment, as its old self and as a learner.
      identity: ({ id, role }) => [id, role],
      none: "",
    }),
    h("span.faint", `term ${count(cluster.term)} · committed up to entry ${count(cluster.committed)}`),
  );
}

/** Whether the cluster stops if it loses one more voter. @param {Cluster} cluster */
export function hasNoneToSpare(cluster) {
  const voters = cluster.nodes.filter(({ role }) => role !== "learner");
  return voters.filter(({ reachable }) => reachable).length - 1 <= voters.length / 2;
}
