// Draws a graph that has been laid out.

/** @import {Edge, Vertex} from "./graph.js" */
/** @import {Box} from "./layout.js" */

import { amended, link } from "../address.js";
import { exchangeInPath } from "../api.js";
import { h } from "../ui/dom.js";
import { count, exchangeName } from "../ui/format.js";
import { formatPairs } from "../ui/pairs.js";
import { layout } from "./layout.js";

/** In pixels. An edge bends within `BEND` of its start, and runs level from there. */
const [ROW, BOX, GAP, BEND, PADDING] = [46, 184, 216, 64, 5];
/** The characters that fit. */
const [NAME, LABEL] = [22, 21];

/**
 * @param {string} vhost
 * @param {Parameters<typeof layout>[0]} shown
 * @param {Vertex | undefined} entry where a message starts, if one is being tried
 * @param {Map<Edge, Target[]>} lit
 */
export function drawing(vhost, shown, entry, lit) {
  const { boxes, notes, rows, last } = layout(shown);
  const reached = new Set([entry, ...[...lit.keys()].map(({ to }) => to)]);
  const boxOf = (/** @type {Vertex} */ vertex) => /** @type {Box} */ (boxes.get(vertex));

  const edges = [...boxes.values()].flatMap(({ incoming, column, row }) =>
    incoming.map((edge, at) => {
      const text = label(edge, lit.get(edge));
      const kind = [lit.has(edge) && "lit", edge.isAlternate && "dashed"].filter(Boolean).join(" ");
      const key = JSON.stringify([edge.from.name, edge.to.kind, edge.to.name]);
      return h(
        "g.edge",
        { key, class: kind },
        h("title", text),
        curve(boxOf(edge.from), column, row + at),
        h("text", { x: left(column) - 12, y: middle(row + at) - 7 }, cut(text, LABEL)),
      );
    }),
  );
  // What is lit is drawn over the rest.
  edges.sort((a, b) => Number(isLit(a)) - Number(isLit(b)));
  const more = [...notes].map(([vertex, row]) =>
    h(
      "g.edge.dashed",
      { key: `more ${vertex.name}` },
      curve(boxOf(vertex), last, row),
      h(
        "a.more",
        { href: link(["exchanges", vhost, exchangeInPath(vertex.name)]) },
        h("text", { x: left(last) + 4, y: middle(row) + 4 }, `and ${count(shown.get(vertex)?.hidden)} more`),
      ),
    ),
  );
  const vertices = [...boxes].map(([vertex, box]) => drawBox(vhost, vertex, box, reached.has(vertex)));
  const [width, height] = [left(last) + BOX + 2, rows * ROW + 2 * PADDING];
  return h(
    "svg.map",
    {
      width,
      height,
      viewBox: `-1 ${-PADDING} ${width} ${height}`,
      class: entry && "tried",
      role: "group",
      "aria-label": "Map",
    },
    edges,
    more,
    vertices,
  );
}

/** @param {Sketch} sketch */
const isLit = ({ props }) => String(props.class).includes("lit");
/** @param {number} column */
const left = (column) => column * (BOX + GAP);
/** @param {number} row */
const middle = (row) => (row + 0.5) * ROW;
/** @param {Box} box */
const rowsOf = ({ incoming }) => Math.max(incoming.length, 1);

/** @param {Box} from @param {number} column @param {number} row */
function curve(from, column, row) {
  const [x, y] = [left(from.column) + BOX, middle(from.row + (rowsOf(from) - 1) / 2)];
  const [endX, endY] = [left(column) - 2, middle(row)];
  // One that closes a cycle goes back along the upper edge of its row.
  const way =
    column > from.column
      ? `C${x + BEND / 2} ${y} ${x + BEND / 2} ${endY} ${x + BEND} ${endY}`
      : `h12V${endY - ROW / 2}H${endX - 10}V${endY}`;
  return h("path", { d: `M${x} ${y}${way}H${endX}m-5 -4l5 4l-5 4` });
}

/** @param {string} vhost @param {Vertex} vertex @param {Box} box @param {boolean} isReached */
function drawBox(vhost, { kind, name, type }, box, isReached) {
  const isQueue = kind === "queue";
  const href = isQueue ? link(["queues", vhost, name]) : amended({ exchange: exchangeInPath(name) });
  const [x, y] = [left(box.column), middle(box.row + (rowsOf(box) - 1) / 2)];
  return h(
    `a.vertex.${kind}`,
    { key: `${kind} ${name}`, href, class: isReached && "lit" },
    h("title", `${kind} ${exchangeName(name)}`),
    h("rect", {
      x,
      y: box.row * ROW + PADDING - 1,
      width: BOX,
      height: rowsOf(box) * ROW - 2 * PADDING + 2,
      rx: isQueue ? 5 : 19,
    }),
    h("text", { x: x + 14, y: isQueue ? y + 4 : y - 1 }, cut(exchangeName(name), NAME)),
    !isQueue && h("text.type", { x: x + 14, y: y + 12 }, type || "missing"),
  );
}

/** @param {Edge} edge @param {Target[]} [matching] */
function label({ from, bindings, isAlternate }, matching) {
  const texts = (matching ?? bindings).map((binding) => condition(from.routesAs, binding)).filter(Boolean);
  return texts.join(", ") || (isAlternate ? "if nothing matches" : "");
}

/** What a binding asks of a message. @param {string | undefined} type of its exchange @param {Target} binding */
function condition(type, { routing_key: key, arguments: { "x-match": match, ...headers } = {} }) {
  if (type === "headers")
    return formatPairs(headers).join(String(match).startsWith("any") ? " or " : " and ");
  if (type === "x-consistent-hash") return `weight ${key}`;
  return type === "fanout" ? "" : key || '""';
}

/** Keeps both ends, as names tend to differ in either. @param {string} text @param {number} most */
function cut(text, most) {
  const letters = [...text];
  return letters.length <= most
    ? text
    : `${letters.slice(0, most - 9).join("")}…${letters.slice(-8).join("")}`;
}
