// Forms and confirmations. They stand outside the page, where no refresh reaches them.

import { changes, refresh } from "../address.js";
import { ApiError, hasStatus } from "../api.js";
import { h, render } from "./dom.js";
import { button, progress } from "./parts.js";

/**
 * The text of a form's field. That of a box that is not ticked is empty.
 * @typedef {(name: string) => string} Values
 */

/**
 * For what takes many requests. Once it has reported, the form offers to stop it. Closing the form stops it too.
 * @typedef {{signal: AbortSignal, report: (progress: string) => void}} Work
 */

/**
 * @typedef {object} Form
 * @property {string} title
 * @property {Content} fields
 * @property {string} verb what its button says
 * @property {(value: Values, work: Work, data: FormData) => Promise<string>} submit says what was done, or
 *   throws why it was not
 * @property {boolean} [destroys]
 */

let toastTimer = 0;

/** @param {Form} form */
export function ask({ title, fields, verb, submit, destroys }) {
  const dialog = open(title);
  let stop = new AbortController();
  dialog.addEventListener("close", () => stop.abort());
  let busy = false;

  /** @param {SubmitEvent & {target: HTMLFormElement}} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    const data = new FormData(event.target);
    busy = true;
    draw("");
    stop = new AbortController();
    /** @type {Work} */
    const work = { signal: stop.signal, report: (status) => draw("", status) };
    try {
      toast(await submit((name) => data.getAll(name).join(","), work, data));
      dialog.close();
    } catch (error) {
      busy = false;
      if (dialog.open) draw(explain(error));
      else toast(explain(error));
    }
    changes.dispatchEvent(new Event("done"));
    refresh();
  }

  /** @param {string} problem @param {string} [status] */
  function draw(problem, status) {
    const cancel = h(
      "button",
      { type: "button", autofocus: destroys, onclick: status ? () => stop.abort() : () => dialog.close() },
      status ? "Stop" : "Cancel",
    );
    const confirm = h("button.primary", { class: destroys && "danger", "aria-disabled": String(busy) }, verb);
    render(
      dialog,
      h(
        "form",
        { onsubmit, spellcheck: "false", autocapitalize: "off" },
        h("h2.name", title),
        fields,
        problem && h("p.notice.bad.name", { role: "alert" }, problem),
        status && progress(status),
        h("div.actions", cancel, confirm),
      ),
    );
  }

  draw("");
  dialog.showModal();
}

/**
 * Asks before something that cannot be undone. Enter alone cancels.
 * @param {string} verb @param {string} what @param {string} consequence @param {() => Promise<string>} submit
 */
export function confirm(verb, what, consequence, submit) {
  ask({ title: `${verb} ${what}?`, fields: h("p.name", consequence), verb, submit, destroys: true });
}

/** @param {string} title @param {Content} content */
export function inform(title, content) {
  const dialog = open(title);
  render(
    dialog,
    h(
      "form",
      h("h2", title),
      content,
      h(
        "div.actions",
        button("Close", () => dialog.close()),
      ),
    ),
  );
  dialog.showModal();
}

/** @param {string} title */
function open(title) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.ariaLabel = title;
  dialog.onclose = () => dialog.remove();
  return dialog;
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/** @param {string} text */
export function toast(text) {
  const place = /** @type {HTMLElement} */ (document.getElementById("toast"));
  render(place, h("p.name", text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => render(place, []), 5000);
}

/** @param {unknown} error */
export function explain(error) {
  if (hasStatus(error, 404) && error instanceof ApiError && error.message === "Not Found")
    return "It is no longer there.";
  return error instanceof Error ? error.message : String(error);
}
