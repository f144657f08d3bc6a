// The pieces that pages are made of.

import { link } from "../address.js";
import { exchangeInPath } from "../api.js";
import { h } from "./dom.js";
import { exchangeName } from "./format.js";
import { formatPairs } from "./pairs.js";

export const brand = () => h("span.brand", h("img", { src: "console/icon.svg", alt: "" }), "HutchMQ");

/** @param {string} title @param {Content} [actions] @param {Content} [above] what it is, and where */
export function heading(title, actions, above) {
  return h(
    "header.heading",
    h("div", above && h("p.above", above), h("h1.name", title)),
    h("div.actions", actions),
  );
}

/** @param {string} section @param {string} title @param {string} [vhost] */
export function within(section, title, vhost) {
  return [h("a", { href: link([section]) }, title), vhost && [" in ", h("span.name", vhost)]];
}

/** @param {string} title @param {Content} body @param {Content} [actions] */
export function card(title, body, actions) {
  return h(
    "section.card",
    { key: title, "aria-label": title },
    h("header", h("h2", title), h("div.actions", actions)),
    body,
  );
}

/** @param {[label: string, value: string, href?: string][]} figures */
export function tiles(figures) {
  const tile = figures.map(([label, value, href]) =>
    h(href ? "a.tile" : "div.tile", { href }, h("span", label), h("strong", value)),
  );
  return h("div.tiles", tile);
}

/** Those with no value are left out. @param {Record<string, Content>} entries */
export function facts(entries) {
  const given = Object.entries(entries).filter(([, value]) => value);
  return h(
    "dl.facts",
    given.map(([key, value]) => h("div", { key }, h("dt", key), h("dd", value))),
  );
}

/** @param {Fields} [fields] */
export function pairs(fields) {
  const lines = formatPairs(fields);
  return (
    lines.length > 0 &&
    h(
      "span.pairs",
      lines.map((line) => h("code.name", line)),
    )
  );
}

/** @param {(string | false | null | undefined)[]} words */
export function badges(...words) {
  const given = words.filter(Boolean);
  return (
    given.length > 0 &&
    h(
      "span.badges",
      given.map((word) => h("span.badge.name", word)),
    )
  );
}

/** @param {Content[]} content */
export const empty = (...content) =>
  h(
    "div.empty",
    content.map((line) => line && h("p", line)),
  );

/** Work whose end is not known. @param {string} status */
export const progress = (status) =>
  h("p.progress", { role: "status" }, h("progress", { "aria-hidden": "true" }), status);

/** @param {string} label @param {() => unknown} onclick @param {"danger" | "primary"} [tone] */
export const button = (label, onclick, tone) => h("button", { type: "button", class: tone, onclick }, label);

/** The button that the key `n` presses. @param {string} label @param {() => unknown} onclick */
export const newButton = (label, onclick) => h("button.primary", { "data-key": "n", onclick }, label);

/** @param {string} text @param {string[]} segments @param {import("../address.js").Query} [query] */
export const named = (text, segments, query) => h("a.name", { href: link(segments, query) }, text);

/** @param {string} vhost @param {string} name */
export const queueLink = (vhost, name) => named(name, ["queues", vhost, name]);

/** @param {string} vhost @param {string} name */
export const streamLink = (vhost, name) => named(name, ["streams", vhost, name]);

/** @param {string} vhost @param {string} name */
export const exchangeLink = (vhost, name) =>
  named(exchangeName(name), ["exchanges", vhost, exchangeInPath(name)]);

/** @param {string} vhost @param {string | null} [name] @param {boolean} [isOperator] */
export function policyLink(vhost, name, isOperator) {
  return name && named(name, ["policies", vhost, name], { kind: isOperator ? "operator" : "" });
}
