// Places a graph on a grid: exchanges in columns by their depth, and queues in the last.
//
// Each edge arrives on a row of its own, along which its label stands. An exchange lies level with what it
// leads to, unless an edge from elsewhere comes in on those rows and would pass behind it.

/** @import {Edge, Vertex} from "./graph.js" */

/**
 * @typedef {object} Box
 * @property {number} column
 * @property {number} row
 * @property {Edge[]} incoming one for each of its rows
 */

/** Rows between one group of exchanges and the next. */
const GROUP_GAP = 0.5;

/** @param {Map<Vertex, {edges: Edge[], hidden: number}>} shown */
export function layout(shown) {
  const edgesOf = (/** @type {Vertex} */ vertex) => shown.get(vertex)?.edges ?? [];
  const { boxes, last } = boxesInColumns(shown);
  const boxOf = (/** @type {Vertex} */ vertex) => /** @type {Box} */ (boxes.get(vertex));
  /** Where an exchange says how many of its edges are not drawn. @type {Map<Vertex, number>} */
  const notes = new Map();
  const placed = new Set();
  let rows = 0;

  /** Says whether several edges arrive at any of the boxes that it places. @param {Vertex} vertex @returns {boolean} */
  function place(vertex) {
    if (placed.has(vertex)) return false;
    placed.add(vertex);
    const [box, first] = [boxOf(vertex), rows];
    const isCrossed = edgesOf(vertex)
      .map(({ to }) => place(to))
      .includes(true);
    if (shown.get(vertex)?.hidden) notes.set(vertex, rows++);
    const height = Math.max(box.incoming.length, 1);
    box.row = isCrossed && box.column > 0 ? rows : first + Math.max(rows - first - height, 0) / 2;
    rows = Math.max(rows, box.row + height);
    return isCrossed || height > 1;
  }

  const roots = [...shown.keys()].filter((vertex) => boxOf(vertex).column === 0);
  for (const root of roots) {
    if (rows > 0) rows += GROUP_GAP;
    place(root);
  }
  for (const { incoming } of boxes.values()) incoming.sort((a, b) => boxOf(a.from).row - boxOf(b.from).row);
  return { boxes, notes, rows, last };
}

/** Every edge leads to the right, but for those that close a cycle. @param {Parameters<typeof layout>[0]} shown */
function boxesInColumns(shown) {
  /** @type {Map<Vertex, Box>} */
  const boxes = new Map();
  /** Each comes before all that it leads to. @type {[Vertex, Box][]} */
  const order = [];
  /** @param {Vertex} vertex */
  function visit(vertex) {
    const known = boxes.get(vertex);
    if (known) return known;
    /** @type {Box} */
    const box = { column: 0, row: 0, incoming: [] };
    boxes.set(vertex, box);
    for (const edge of shown.get(vertex)?.edges ?? []) visit(edge.to).incoming.push(edge);
    order.unshift([vertex, box]);
    return box;
  }
  for (const vertex of shown.keys()) visit(vertex);

  /** @type {Map<Vertex, number>} */
  const columns = new Map();
  for (const [vertex, box] of order) {
    box.column = Math.max(0, ...box.incoming.map(({ from }) => (columns.get(from) ?? -1) + 1));
    columns.set(vertex, box.column);
  }
  const last = Math.max(...order.map(([{ kind }, { column }]) => (kind === "queue" ? column : column + 1)));
  for (const [{ kind }, box] of order) if (kind === "queue") box.column = last;
  return { boxes, last };
}
