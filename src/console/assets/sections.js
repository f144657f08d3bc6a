// The sections of the console, and the page at each address. The addresses of details are RabbitMQ's.

import { ApiError } from "./api.js";
import { routingMap } from "./map/page.js";
import { connectionList, connectionPage } from "./pages/connections.js";
import { consumerList, consumerPage } from "./pages/consumers.js";
import { definitions } from "./pages/definitions.js";
import { exchangeList, exchangePage } from "./pages/exchanges.js";
import { groupPage } from "./pages/groups.js";
import { overview } from "./pages/overview.js";
import { policyList, policyPage } from "./pages/policies.js";
import { queueList, queuePage } from "./pages/queues.js";
import { streamList, streamPage } from "./pages/streams.js";
import { userList, userPage } from "./pages/users.js";
import { vhostList, vhostPage } from "./pages/vhosts.js";
import { is } from "./session.js";

/**
 * @typedef {object} Section
 * @property {string} id the first segment of its addresses
 * @property {string} title
 * @property {string} key what goes to it after `g`
 * @property {string} icon a path on a grid of 20 by 20
 * @property {Record<number, Page>} pages by how many names follow the id
 * @property {boolean} [perVhost] it can be narrowed to one virtual host
 * @property {boolean} [forAdministrators]
 */

/** @type {Section[]} */
const SECTIONS = [
  { id: "", title: "Overview", key: "o", icon: "M2 11h4l2.5-7 3.5 12 2.5-5H18", pages: { 0: overview } },
  {
    id: "queues",
    title: "Queues",
    key: "q",
    icon: "M3 6h14v8H3zM9 6v8M13 6v8",
    pages: { 0: queueList, 2: queuePage },
    perVhost: true,
  },
  {
    id: "streams",
    title: "Streams",
    key: "t",
    icon: "M3 5h14M3 10h9M3 15h12M15 8l2 2-2 2",
    pages: { 0: streamList, 2: streamPage, 3: groupPage },
    perVhost: true,
  },
  {
    id: "exchanges",
    title: "Exchanges",
    key: "e",
    icon: "M3 10h5l5-5h4M8 10l5 5h4M15 3l2 2-2 2M15 13l2 2-2 2",
    pages: { 0: exchangeList, 2: exchangePage },
    perVhost: true,
  },
  {
    id: "map",
    title: "Routing map",
    key: "m",
    icon: "M2 8h4v4H2zM14 3h4v4h-4zM14 13h4v4h-4zM6 10h4M14 5h-4v10h4",
    pages: { 0: routingMap },
    perVhost: true,
  },
  {
    id: "connections",
    title: "Connections",
    key: "c",
    icon: "M7 2v4M13 2v4M5 6h10v3a5 5 0 0 1-10 0zM10 14v4",
    pages: { 0: connectionList, 1: connectionPage },
    perVhost: true,
  },
  {
    id: "consumers",
    title: "Consumers",
    key: "s",
    icon: "M10 3v9M6 8l4 4 4-4M3 12v5h14v-5",
    pages: { 0: consumerList, 4: consumerPage },
    perVhost: true,
  },
  {
    id: "policies",
    title: "Policies",
    key: "p",
    icon: "M3 6h14M3 14h14M7 3v6M13 11v6",
    pages: { 0: policyList, 2: policyPage },
    perVhost: true,
  },
  {
    id: "vhosts",
    title: "Virtual hosts",
    key: "v",
    icon: "M10 3l8 4-8 4-8-4zM2 12l8 4 8-4",
    pages: { 0: vhostList, 1: vhostPage },
    forAdministrators: true,
  },
  {
    id: "users",
    title: "Users",
    key: "u",
    icon: "M10 3a3 3 0 1 0 0 6 3 3 0 0 0 0-6M4 17a6 5 0 0 1 12 0",
    pages: { 0: userList, 1: userPage },
    forAdministrators: true,
  },
  {
    id: "definitions",
    title: "Definitions",
    key: "d",
    icon: "M4 2h8l4 4v12H4zM7 10h6M7 14h6",
    pages: { 0: definitions },
    forAdministrators: true,
  },
];

/** Those that the user may open. */
export const sections = () => SECTIONS.filter((section) => !section.forAdministrators || is("administrator"));

/** @param {string} page an address without its query */
export function load(page) {
  const [id, ...names] = page.split("/").map(decodeURIComponent);
  const section = SECTIONS.find((section) => section.id === id);
  const found = section?.pages[names.length];
  if (!found) throw new ApiError(404, "There is no such page.");
  if (!sections().includes(section)) throw new ApiError(401, "This page is for administrators.");
  return found(...names);
}
