// Keyboard shortcuts. Each only does what a click on something in the page would.

import { sections } from "./sections.js";
import { inform } from "./ui/dialog.js";
import { h } from "./ui/dom.js";

/** @type {Record<string, [meaning: string, action: () => void]>} */
const KEYS = {
  "/": ["Search", () => find("main [data-key='/']")?.focus()],
  j: ["Next row", () => step(1)],
  k: ["Previous row", () => step(-1)],
  n: ["New", () => find("main [data-key=n]")?.click()],
  "?": ["These shortcuts", showKeys],
};

let afterG = false;

/** @param {KeyboardEvent} event */
export function onKey(event) {
  const { key, target } = event;
  if (event.metaKey || (event.ctrlKey && !event.getModifierState("AltGraph")) || find("dialog")) return;
  if (target instanceof HTMLElement && target.matches("input, textarea, select")) {
    if (target.matches("[type=search]") && (key === "ArrowDown" || key === "Enter")) step(1);
    return;
  }
  const action = afterG ? () => find(`nav [data-key="${CSS.escape(key)}"]`)?.click() : KEYS[key]?.[1];
  afterG = !afterG && key === "g";
  if (action && key.length === 1 && !event.altKey) {
    event.preventDefault();
    action();
  }
}

/** @param {string} selector @returns {HTMLElement | null} */
const find = (selector) => document.querySelector(selector);

/** @param {number} by */
function step(by) {
  const rows = [...document.querySelectorAll("main tbody tr:has(a, .link)")];
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[Math.max(at + by, 0)]?.querySelector(/** @type {"a"} */ ("a, .link"))?.focus();
}

export function showKeys() {
  /** @param {string[]} keys @param {string} meaning */
  const entry = (keys, meaning) =>
    h(
      "li",
      meaning,
      h(
        "span",
        keys.map((key) => h("kbd", key)),
      ),
    );
  const here = Object.entries(KEYS).map(([key, [meaning]]) => entry([key], meaning));
  const elsewhere = sections().map(({ key, title }) => entry(["g", key], title));
  inform("Keyboard shortcuts", h("ul.keys", here, elsewhere));
}
