// The topology of a virtual host as a graph, and the part of it that is small enough to draw.

/** A graph with no more edges than this is drawn whole. Of a larger one, each exchange shows `FAN` of its own. */
const WHOLE = 120;
const FAN = 10;

/**
 * @typedef {object} Vertex
 * @property {"exchange" | "queue"} kind
 * @property {string} name
 * @property {string} type
 * @property {string} [routesAs] differs from the type for a delayed exchange
 * @property {Map<Vertex, Edge>} edges by where they lead
 * @property {Vertex[]} sources
 *
 * @typedef {object} Edge all the ways from an exchange to one queue or exchange
 * @property {Vertex} from
 * @property {Vertex} to
 * @property {Target[]} bindings
 * @property {boolean} isAlternate
 */

export class Graph {
  /** @type {Record<Vertex["kind"], Map<string, Vertex>>} */
  vertices = { exchange: new Map(), queue: new Map() };

  /** @param {Exchange[]} exchanges @param {Binding[]} bindings @param {Policy[]} policies */
  constructor(exchanges, bindings, policies) {
    for (const { name, type, arguments: own } of exchanges) {
      const routesAs = type === "x-delayed-message" ? String(own["x-delayed-type"]) : type;
      Object.assign(this.vertex("exchange", name), { type, routesAs });
    }
    // Every queue is bound to the default exchange, which would only clutter the map.
    for (const binding of bindings.filter(({ source }) => source)) {
      this.edge(binding.source, binding.destination_type, binding.destination).bindings.push(binding);
    }
    const definitions = new Map(policies.map(({ name, definition }) => [name, definition]));
    for (const { name, arguments: own, policy } of exchanges) {
      const alternate = { ...definitions.get(policy ?? ""), ...own }["alternate-exchange"];
      if (alternate) this.edge(name, "exchange", String(alternate)).isAlternate = true;
    }
  }

  /** @param {Vertex["kind"]} kind @param {string} name @returns {Vertex} */
  vertex(kind, name) {
    const vertex = this.vertices[kind].get(name) ?? { kind, name, type: "", edges: new Map(), sources: [] };
    this.vertices[kind].set(name, vertex);
    return vertex;
  }

  /** @param {string} source @param {Vertex["kind"]} kind @param {string} name */
  edge(source, kind, name) {
    const [from, to] = [this.vertex("exchange", source), this.vertex(kind, name)];
    const edge = from.edges.get(to) ?? { from, to, bindings: [], isAlternate: false };
    if (!from.edges.has(to)) to.sources.push(from);
    from.edges.set(to, edge);
    return edge;
  }

  /** The exchanges that lead somewhere: first those that no other leads to, and of those the best connected. */
  origins() {
    const leading = [...this.vertices.exchange.values()].filter(({ name, edges }) => name && edges.size > 0);
    return leading.sort(
      (a, b) => Math.sign(a.sources.length) - Math.sign(b.sources.length) || b.edges.size - a.edges.size,
    );
  }

  /**
   * The edges that a message takes, each with the bindings that match it. The route is newer than the graph,
   * so it may add to it.
   * @param {Route} route
   */
  trace({ steps, queues }) {
    /** @type {Map<Edge, Target[]>} */
    const lit = new Map();
    for (const { exchange, bindings, alternate } of steps) {
      for (const binding of bindings) {
        const edge = this.edge(exchange, binding.destination_type, binding.destination);
        lit.set(edge, [...(lit.get(edge) ?? []), binding]);
      }
      if (alternate)
        lit.set(Object.assign(this.edge(exchange, "exchange", alternate), { isAlternate: true }), []);
      if (!exchange) for (const queue of queues) lit.set(this.edge("", "queue", queue), []);
    }
    return lit;
  }

  /** What has `text` in its name, with all that leads to it and all that it leads to. @param {string} text */
  around(text) {
    const all = [...this.vertices.exchange.values(), ...this.vertices.queue.values()];
    const found = all.filter(({ name }) => name.toLowerCase().includes(text.toLowerCase()));
    const [above, below] = [new Set(found), new Set(found)];
    for (const vertex of above) for (const source of vertex.sources) above.add(source);
    for (const vertex of below) for (const target of vertex.edges.keys()) below.add(target);
    return (/** @type {Edge} */ { from, to }) => above.has(to) || below.has(from);
  }
}

/**
 * Chooses what to draw: for each exchange, the edges that are shown and how many are not. The message's path
 * comes first.
 * @param {Graph} graph @param {Vertex | undefined} entry @param {Map<Edge, unknown>} lit @param {string} search
 */
export function excerpt(graph, entry, lit, search) {
  const matches = search ? graph.around(search) : () => true;
  const wanted = (/** @type {Vertex} */ { name, edges }) =>
    [...edges.values()].filter((edge) => lit.has(edge) || (name && matches(edge)));
  const origins = graph.origins().filter((vertex) => wanted(vertex).length > 0);
  const isSmall = origins.reduce((sum, vertex) => sum + wanted(vertex).length, 0) <= WHOLE;

  /** @type {Map<Vertex, {edges: Edge[], hidden: number}>} */
  const shown = new Map();
  let room = isSmall ? Infinity : WHOLE;
  for (const origin of entry ? [entry, ...origins] : origins) {
    if (room <= 0) break;
    const reached = new Set([origin]);
    for (const vertex of reached) {
      if (shown.has(vertex)) continue;
      const all = wanted(vertex);
      const taken = all.filter((edge) => lit.has(edge));
      const most = Math.min(isSmall ? Infinity : Math.max(FAN, Math.min(taken.length, WHOLE / 3)), room);
      // A small graph keeps its order, so that nothing jumps while a key is typed.
      const edges = all.length <= most ? all : [...new Set([...taken, ...all])].slice(0, most);
      shown.set(vertex, { edges, hidden: all.length - edges.length });
      room -= edges.length;
      for (const { to } of edges) if (to.kind === "exchange") reached.add(to);
    }
  }
  return { shown, omitted: origins.filter((vertex) => !shown.has(vertex)).length };
}
