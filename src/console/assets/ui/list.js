// Tables, and lists that the broker filters, sorts and cuts into pages.

import { amend, amended, parameter } from "../address.js";
import { get, hasStatus, path } from "../api.js";
import { session } from "../session.js";
import { h } from "./dom.js";
import { count, perSecond, rate } from "./format.js";
import { empty } from "./parts.js";

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {Content} [head] what stands in place of the title
 * @property {(item: T) => Content} cell
 * @property {string} [sort] the field that the broker sorts it by
 * @property {string} [class] `number` aligns it to the right, and a narrow screen leaves out `minor`
 */

/**
 * @template T
 * @typedef {object} Table
 * @property {(Column<T> | false)[]} columns
 * @property {(item: T) => unknown[]} identity
 * @property {string} none what to say in place of no rows
 * @property {string} [fields] all that is needed of each item, where the whole may be large
 * @property {(item: T) => unknown[]} [searched] what a search looks at, if that is more than the field `name`
 */

/** @template T @param {string} title @param {keyof T & string} field @returns {Column<T>} */
export function countColumn(title, field, extra = "") {
  const cell = (/** @type {T} */ item) => figure(Number(item[field] ?? 0), count);
  return { title, cell, sort: field, class: `number ${extra}` };
}

/** @param {string} title @param {string} name @returns {Column<{message_stats?: Stats}>} */
export function rateColumn(title, name) {
  const sort = `message_stats.${name}_details.rate`;
  return { title, cell: (item) => figure(rate(item, name), perSecond), sort, class: "number minor" };
}

/** Zeros are faint, so that the eye finds the rest. @param {number} value @param {(value: number) => string} format */
const figure = (value, format) => h("span", { class: !value && "faint" }, format(value));

/** Only where it tells rows apart. @returns {Column<{vhost: string}> | false} */
export function vhostColumn() {
  if (session.vhosts.length < 2 || parameter("vhost")) return false;
  return {
    title: "Virtual host",
    sort: "vhost",
    cell: ({ vhost }) => h("span.name", vhost),
    class: "minor",
  };
}

/** The route that lists `what` in the chosen virtual host, or in all. @param {string} what */
export const inVhost = (what) => (parameter("vhost") ? path`${what}/${parameter("vhost")}` : what);

/** @param {string} value @param {boolean} [orAll] @returns {Content} */
export function vhostChoice(value, orAll) {
  if (session.vhosts.length < 2 && (!value || session.vhosts.includes(value))) return false;
  const onchange = (/** @type {{target: HTMLSelectElement}} */ { target }) =>
    amend({ vhost: target.value, page: "", exchange: "" });
  return h(
    "select",
    { "aria-label": "Virtual host", value, onchange },
    orAll && h("option", { value: "" }, "All virtual hosts"),
    session.vhosts.map((name) => h("option", { key: name, value: name }, name)),
  );
}

/** @param {string} label @param {string} [prefix] */
export function searchBox(label, prefix = "") {
  const oninput = (/** @type {{target: HTMLInputElement}} */ { target }) =>
    amend({ [`${prefix}name`]: target.value, [`${prefix}page`]: "" });
  const value = parameter(`${prefix}name`);
  return h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    "data-key": "/",
    spellcheck: "false",
    autocapitalize: "off",
    value,
    oninput,
  });
}

/**
 * @template T
 * @param {T[]} items @param {Table<T>} shape @param {string} [prefix] of the parameters that sort it, if any do
 */
export function table(items, { columns, identity, none }, prefix) {
  if (items.length === 0) return empty(none);
  const shown = columns.filter((column) => column !== false);
  const row = (/** @type {T} */ item) =>
    h(
      "tr",
      { key: JSON.stringify(identity(item)) },
      shown.map((column) => h("td", { class: column.class }, column.cell(item))),
    );
  return h(
    "div.scroll",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          shown.map((column) => head(column, prefix)),
        ),
      ),
      h("tbody", items.map(row)),
    ),
  );
}

/** @template T @param {Column<T>} column @param {string} [prefix] */
function head({ title, head: content = title, sort, class: kind }, prefix) {
  if (!sort || prefix === undefined) return h("th", { key: title, class: kind }, content);
  const current = parameter(`${prefix}sort`);
  const order = (current === sort && "ascending") || (current === `-${sort}` && "descending");
  // Of numbers, people want the largest first.
  const descends = order ? order === "ascending" : kind?.includes("number");
  const href = amended({ [`${prefix}sort`]: descends ? `-${sort}` : sort, [`${prefix}page`]: "" });
  return h("th", { key: title, class: kind, "aria-sort": order }, h("a", { href }, title));
}

/**
 * Loads the page of `route` that the address asks for.
 * @template T
 * @param {string} route @param {Table<T>} shape
 * @param {string} [prefix] of its parameters, for one of several lists on a page
 */
export async function list(route, shape, prefix = "") {
  const [name, sort] = [parameter(`${prefix}name`), parameter(`${prefix}sort`)];
  const size = prefix ? 10 : 50;
  /** @type {Record<string, string>} */
  const order = sort ? { sort: sort.replace(/^-/, ""), sort_reverse: String(sort.startsWith("-")) } : {};
  const query = { ...order, ...(name && { name }), ...(shape.fields && { columns: shape.fields }) };
  /** @type {(page: number) => Promise<Paged<T>>} */
  const load = (page) => get(route, { ...query, page: String(page), page_size: String(size) });
  const page = pageNumber(prefix);
  const found =
    name && shape.searched
      ? search(await get(route, order), name, shape.searched, page, size)
      : // The list may have shrunk to fewer pages.
        await load(page).then(
          (found) => (found.items.length === 0 && page > 1 ? load(1) : found),
          (error) => (hasStatus(error, 400) ? load(1) : Promise.reject(error)),
        );
  const none = name ? `Nothing matches “${name}”.` : shape.none;
  return {
    total: found.total_count,
    // One of several lists needs no search while it fits on a page.
    search: (Boolean(name) || found.total_count > size) && searchBox("Search", prefix),
    body: [table(found.items, { ...shape, none }, prefix), pager(found, size, prefix)],
  };
}

/** @param {string} prefix */
const pageNumber = (prefix) => Math.max(Number.parseInt(parameter(`${prefix}page`), 10) || 1, 1);

/**
 * The same for items that are at hand, which only their numbers sort.
 * @template T
 * @param {string} prefix @param {T[]} all @param {Table<T>} shape
 */
export function pagedTable(prefix, all, shape) {
  const [sort, size] = [parameter(`${prefix}sort`), 16];
  const [field, sign] = [/** @type {keyof T} */ (sort.replace(/^-/, "")), sort.startsWith("-") ? -1 : 1];
  const sorted = [...all].sort((one, other) => sign * (Number(one[field]) - Number(other[field])) || 0);
  const found = cut(sorted, pageNumber(prefix), size);
  return [table(found.items, shape, prefix), pager(found, size, prefix)];
}

/**
 * The broker filters by the field `name` alone, so any other search goes through the whole list here.
 * @template T
 * @param {T[]} all @param {string} text @param {(item: T) => unknown[]} searched
 * @param {number} wanted @param {number} size
 * @returns {Paged<T>}
 */
function search(all, text, searched, wanted, size) {
  const found = all.filter((item) => searched(item).join("\n").toLowerCase().includes(text.toLowerCase()));
  return { ...cut(found, wanted, size), total_count: all.length };
}

/** @template T @param {T[]} all @param {number} wanted @param {number} size @returns {Paged<T>} */
function cut(all, wanted, size) {
  const pages = Math.ceil(all.length / size);
  const page = wanted <= pages ? wanted : 1;
  const items = all.slice((page - 1) * size, page * size);
  return { items, page, page_count: pages, filtered_count: all.length, total_count: all.length };
}

/** @param {Paged<unknown>} paged @param {number} size @param {string} prefix */
function pager({ page, page_count: pages, filtered_count: all, items }, size, prefix) {
  /** @param {string} label @param {number} to */
  const turn = (label, to) => {
    const leads = to !== page && to >= 1 && to <= pages;
    const href = amended({ [`${prefix}page`]: String(leads ? to : page) });
    return h("a.button", { href, "aria-disabled": String(!leads) }, label);
  };
  const before = (page - 1) * size;
  return (
    pages > 1 &&
    h(
      "footer.pager",
      h("span", `${count(before + 1)}–${count(before + items.length)} of ${count(all)}`),
      h(
        "div.actions",
        turn("First", 1),
        turn("Previous", page - 1),
        turn("Next", page + 1),
        turn("Last", pages),
      ),
    )
  );
}

/**
 * A page that is one list.
 * @template T
 * @param {{title: string, route: string, actions?: Content, filters?: Content} & Table<T>} page
 * @returns {Promise<View>}
 */
export async function listPage({ title, route, actions, filters, ...shape }) {
  const { total, body } = await list(route, shape);
  return {
    title,
    body: [
      h(
        "header.heading",
        h("div.titled", h("h1", title), h("span.total", count(total))),
        h("div.actions", actions),
      ),
      h("div.filters", searchBox(`Search ${title.toLowerCase()}`), filters),
      h("div.card", body),
    ],
  };
}
