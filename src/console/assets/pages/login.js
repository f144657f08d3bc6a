// The form that gets a login cookie. The address stays, so the user lands on the page that they asked for.

import { refresh } from "../address.js";
import { hasStatus, send } from "../api.js";
import { session } from "../session.js";
import { explain } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { input } from "../ui/fields.js";
import { brand } from "../ui/parts.js";

let problem = "";

export function login() {
  return h(
    "main.login",
    h(
      "form.card",
      { onsubmit },
      h("h1", brand()),
      session.hasEnded && h("p.notice", { role: "status" }, "Your session has ended. Log in to go on."),
      input("User name", "username", { required: true, autocomplete: "username", autocapitalize: "off" }),
      input("Password", "password", { type: "password", autocomplete: "current-password" }),
      problem && h("p.notice.bad", { role: "alert" }, problem),
      h("button.primary", "Log in"),
    ),
  );
}

/** @param {SubmitEvent & {target: HTMLFormElement}} event */
async function onsubmit(event) {
  event.preventDefault();
  try {
    await send("POST", "login", Object.fromEntries(new FormData(event.target)));
    problem = "";
  } catch (error) {
    problem = hasStatus(error, 401)
      ? "The name or the password is wrong, or this user may not use the console from here."
      : explain(error);
  }
  refresh();
}
