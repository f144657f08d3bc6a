// The routing map. The broker says where a message would go, so the map cannot disagree with it.

import { amend, parameter } from "../address.js";
import { exchangeInPath, get, hasStatus, path, send } from "../api.js";
import { usualVhost } from "../session.js";
import { explain } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { field } from "../ui/fields.js";
import { count, exchangeName, plural } from "../ui/format.js";
import { searchBox, vhostChoice } from "../ui/list.js";
import { parsePairs } from "../ui/pairs.js";
import { card, empty, heading, queueLink } from "../ui/parts.js";
import { drawing } from "./drawing.js";
import { excerpt, Graph } from "./graph.js";

/** How many exchanges there are to choose from, and how many queues the verdict names. */
const CHOICES = 200;
const NAMED = 8;

/** @type {{vhost: string, graph: Promise<Graph>, goodUntil: number} | undefined} */
let loaded;
// Whoever comes back to the map may have changed a binding meanwhile.
addEventListener("hashchange", ({ oldURL }) => {
  if (!new URL(oldURL).hash.startsWith("#/map")) loaded = undefined;
});

/** Typing asks only for the route. The graph is kept, and the longer it took to load, the longer. @param {string} vhost */
function graphOf(vhost) {
  const start = performance.now();
  if (loaded?.vhost === vhost && start < loaded.goodUntil) return loaded.graph;
  const graph = Promise.all([
    get(path`exchanges/${vhost}`, { columns: "name,type,arguments,policy" }),
    get(path`bindings/${vhost}`, { columns: "source,destination,destination_type,routing_key,arguments" }),
    get(path`policies/${vhost}`),
  ]).then(([exchanges, bindings, policies]) => new Graph(exchanges, bindings, policies));
  const entry = { vhost, graph, goodUntil: Infinity };
  graph.then(
    () => Object.assign(entry, { goodUntil: start + 1500 + 50 * (performance.now() - start) }),
    () => Object.assign(entry, { goodUntil: 0 }),
  );
  loaded = entry;
  return graph;
}

/** @type {Page} */
export async function routingMap() {
  const [vhost, key, headers, search] = [
    usualVhost(),
    parameter("key"),
    parameter("headers"),
    parameter("name"),
  ];
  const asked = parameter("exchange");
  const graph = await graphOf(vhost);
  const exchange = asked || exchangeInPath(graph.origins()[0]?.name ?? "");
  const { route, verdict } = asked ? await attempt(vhost, exchange, key, headers) : UNTRIED;
  const entry = route && graph.vertex("exchange", exchange === exchangeInPath("") ? "" : exchange);
  const lit = route ? graph.trace(route) : new Map();
  const { shown, omitted } = excerpt(graph, entry, lit, search);

  const names = [...graph.vertices.exchange.values()]
    .filter(({ type }) => type)
    .map(({ name }) => exchangeInPath(name));
  const choices = new Set([
    ...(names.length > CHOICES ? names.filter((name) => name.includes(search)).slice(0, CHOICES) : names),
    exchange,
  ]);
  /** Another exchange may have been chosen since this was drawn. @param {string} name */
  const typing =
    (name) =>
    (/** @type {{target: HTMLInputElement}} */ { target }) =>
      amend({ exchange: parameter("exchange") || exchange, [name]: target.value });
  const plain = { spellcheck: "false", autocapitalize: "off", autocomplete: "off" };
  const nothing = search
    ? `Nothing that is bound matches “${search}”.`
    : "Nothing is bound here yet. Bind a queue to an exchange, and it shows up.";
  return {
    title: "Routing map",
    body: [
      heading("Routing map", vhostChoice(vhost)),
      h(
        "section.card.trial",
        { "aria-label": "Try a message" },
        h(
          "div.row",
          field(
            "Exchange",
            h(
              "select",
              { value: exchange, onchange: typing("exchange") },
              [...choices].map((name) =>
                h(
                  "option",
                  { key: name, value: name },
                  name === exchangeInPath("") ? exchangeName("") : name,
                ),
              ),
            ),
          ),
          field(
            "Routing key",
            h("input", { ...plain, value: key, placeholder: "order.eu.paid", oninput: typing("key") }),
          ),
          field(
            "Headers",
            h("textarea", {
              ...plain,
              value: headers,
              rows: 1,
              placeholder: "name=value, one a line",
              oninput: typing("headers"),
            }),
          ),
        ),
        h("div", { role: "status" }, verdict),
      ),
      card(
        "Exchanges and queues",
        [
          shown.size > 0 ? h("div.scroll.canvas", drawing(vhost, shown, entry, lit)) : empty(nothing),
          omitted > 0 &&
            h(
              "footer.pager",
              `${plural(omitted, "more exchange")} did not fit. Search for a name to see what is around it.`,
            ),
        ],
        searchBox("Find by name"),
      ),
    ],
  };
}

/** @typedef {{route?: Route, verdict: Sketch}} Attempt */

/** @type {Attempt} */
const UNTRIED = {
  verdict: h(
    "p.notice",
    "Type a routing key or headers to see where a message would go. Nothing is published.",
  ),
};

/** @param {string} vhost @param {string} exchange @param {string} key @param {string} headers @returns {Promise<Attempt>} */
async function attempt(vhost, exchange, key, headers) {
  try {
    /** @type {Route} */
    const route = await send("POST", path`exchanges/${vhost}/${exchange}/route`, {
      routing_key: key,
      properties: { headers: parsePairs(headers) },
    });
    return { route, verdict: verdictOn(vhost, route) };
  } catch (error) {
    // The fields must stay while what is in them is only half typed.
    return {
      verdict: h("p.notice.bad.name", hasStatus(error, 404) ? "There is no such exchange." : explain(error)),
    };
  }
}

/** @param {string} vhost @param {Route} route */
function verdictOn(vhost, { queues, steps }) {
  if (queues.length === 0) return h("p.notice.warn", "No queue would get this message.");
  const detours = steps.filter(({ alternate }) => alternate);
  return h(
    "p.notice.good",
    `It would reach ${plural(queues.length, "queue")}: `,
    queues.slice(0, NAMED).map((name, at) => [at > 0 && ", ", queueLink(vhost, name)]),
    queues.length > NAMED && ` and ${count(queues.length - NAMED)} more`,
    ".",
    detours.map(({ exchange, alternate }) =>
      h("span.name", ` Nothing in ${exchange} matches, so it goes on to ${alternate}.`),
    ),
  );
}
