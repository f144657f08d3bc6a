// The fields of forms.

import { get } from "../api.js";
import { session, usualVhost } from "../session.js";
import { h, render } from "./dom.js";
import { formatPairs } from "./pairs.js";

/** @param {string} label @param {Sketch} control @param {Content} [hint] */
export function field(label, control, hint) {
  return h("div.field", h("label", h("span", label), control), hint && h("small", hint));
}

/** @param {string} label @param {string} name @param {Props} [props] @param {string} [hint] */
export const input = (label, name, props, hint) =>
  field(label, h("input", { name, autocomplete: "off", ...props }), hint);

/** @param {string} label @param {string} name @param {(string | [value: string, text: string])[]} options @param {string} [value] */
export function choice(label, name, options, value) {
  const entries = options.map((option) => (typeof option === "string" ? [option, option] : option));
  return field(
    label,
    h(
      "select",
      { name, value },
      entries.map(([value, text]) => h("option", { value }, text)),
    ),
  );
}

/** @param {string} label @param {string} name @param {boolean} [checked] @param {string} [value] */
export function tick(label, name, checked, value = "on") {
  return h("label.tick", h("input", { type: "checkbox", name, checked, value }), label);
}

/** @param {Content[]} fields */
export const row = (...fields) => h("div.row", fields);

export function vhostField() {
  if (session.vhosts.length === 1) return h("input", { type: "hidden", name: "vhost", value: usualVhost() });
  return choice("Virtual host", "vhost", session.vhosts, usualVhost());
}

/**
 * The name of something that is there, with suggestions from the broker.
 * @param {string} label @param {string} name @param {(form: FormData) => string} route of the list to search
 */
export function nameField(label, name, route) {
  /** @param {{target: HTMLInputElement & {form: HTMLFormElement, list: Element}}} event */
  async function suggest({ target }) {
    const query = { page: "1", page_size: "20", name: target.value, columns: "name" };
    // The name can be typed without help, and sending the form tells what is wrong.
    const { items = [] } = await get(route(new FormData(target.form)), query).catch(() => ({}));
    if (target.value !== query.name || !target.isConnected) return;
    render(
      target.list,
      items.map((/** @type {Resource} */ item) => item.name && h("option", { value: item.name })),
    );
  }
  const list = `${name}-suggestions`;
  return [
    input(label, name, { required: true, list, onfocus: suggest, oninput: suggest }),
    h("datalist", { id: list }),
  ];
}

/**
 * Lines of `name=value`, with a button for each line that people often want.
 * @param {string} label @param {string} name @param {string[]} [offers] @param {Fields} [fields]
 */
export function pairsField(label, name, offers = [], fields = {}) {
  /** @param {string} line */
  const offer = (line) => {
    const onclick = (/** @type {{target: HTMLButtonElement}} */ { target }) => {
      const area = /** @type {HTMLTextAreaElement} */ (target.form?.elements.namedItem(name));
      area.value = `${area.value.trim()}\n${line}`.trimStart();
      area.focus();
      area.setSelectionRange(area.value.lastIndexOf("=") + 1, area.value.length);
    };
    return h("button.offer", { type: "button", onclick }, line.split("=")[0]);
  };
  const lines = formatPairs(fields);
  const rows = Math.max(lines.length + 1, 3);
  return field(
    label,
    h("textarea", { name, rows, placeholder: "name=value, one a line", value: lines.join("\n") }),
    offers.length > 0 && offers.map(offer),
  );
}

/** @param {string} text words with commas between */
export const words = (text) =>
  text
    .split(",")
    .map((word) => word.trim())
    .filter(Boolean);
