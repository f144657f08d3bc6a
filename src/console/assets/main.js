// Loads the page that the address names, shows it, and does so again for as long as the tab is visible.

import { changes, here } from "./address.js";
import { ApiError, hasStatus } from "./api.js";
import { frame } from "./frame.js";
import { onKey } from "./keys.js";
import { login } from "./pages/login.js";
import { load } from "./sections.js";
import { identify, session } from "./session.js";
import { closeDialogs, explain } from "./ui/dialog.js";
import { h, render } from "./ui/dom.js";
import { empty, heading } from "./ui/parts.js";

/** Milliseconds between refreshes. After a slow one it is longer, so that a tab never keeps a broker busy. */
const INTERVAL = 2000;
const REST_FACTOR = 5;
/** How long the user's tags and virtual hosts are taken to stay as they are. */
const SESSION_AGE = 30_000;

const app = /** @type {HTMLElement} */ (document.getElementById("app"));
/** @type {{page: string, view: View} | undefined} */
let shown;
let identified = -Infinity;
let timer = 0;
/** Counts the reasons to load, so that an answer that has been overtaken is dropped. */
let turn = 0;

/** @param {number} delay */
function schedule(delay) {
  clearTimeout(timer);
  turn += 1;
  if (!document.hidden) timer = setTimeout(update, delay, turn);
}

/** @param {number} mine */
async function update(mine) {
  const start = performance.now();
  const { page } = here();
  /** @type {View | undefined} */
  let view;
  let trouble = "";
  try {
    if (!session.user || start - identified > SESSION_AGE) {
      await identify();
      identified = start;
    }
    if (session.user) view = await load(page);
  } catch (error) {
    // A login that has ended and a missing permission have the same status.
    if (hasStatus(error, 401)) await identify().catch(() => {});
    const passes = error instanceof ApiError && (error.status === 0 || error.status >= 500);
    if (passes) trouble = `${error.message} Trying again…`;
    view = passes && shown?.page === page ? shown.view : failure(error);
  }
  if (mine !== turn) return;
  if (view && (session.user || trouble)) {
    show(page, view, trouble);
    schedule(Math.min(Math.max(INTERVAL, REST_FACTOR * (performance.now() - start)), 30 * INTERVAL));
  } else {
    showLogin();
  }
}

/** @param {unknown} error @returns {View} */
function failure(error) {
  const [title, text] = hasStatus(error, 404)
    ? ["Not found", "There is nothing at this address. It may have been deleted."]
    : [hasStatus(error, 401) ? "Not allowed" : "Cannot show this page", explain(error)];
  return { title, body: [heading(title), empty(text, h("a", { href: "#/" }, "Go to the overview"))] };
}

/** @param {string} page @param {View} view @param {string} trouble */
function show(page, view, trouble) {
  document.title = `${view.title} · HutchMQ`;
  render(app, frame(page, view, trouble));
  if (page !== shown?.page) {
    app.querySelector("nav [aria-current]")?.scrollIntoView({ inline: "center", block: "nearest" });
    scrollTo(0, 0);
    app.querySelector("main")?.focus({ preventScroll: true });
  }
  shown = { page, view };
}

function showLogin() {
  closeDialogs();
  shown = undefined;
  document.title = "Log in · HutchMQ";
  render(app, login());
  if (!app.contains(document.activeElement)) app.querySelector("input")?.focus();
}

changes.addEventListener("change", (event) => schedule(/** @type {CustomEvent<number>} */ (event).detail));
addEventListener("hashchange", () => {
  closeDialogs();
  schedule(0);
});
document.addEventListener("visibilitychange", () => schedule(0));
document.addEventListener("keydown", onKey);
update(turn);
