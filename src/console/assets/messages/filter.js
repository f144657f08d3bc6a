// Which messages are looked at. The address holds this, and has a `state` for as long as someone looks inside.

import { amended, go, parameter } from "../address.js";
import { h } from "../ui/dom.js";
import { choice, input } from "../ui/fields.js";

const STATES = ["all", "ready", "retrying", "scheduled", "unacked"];
/** The labels of the other parameters. */
const TEXTS = { id: "Message id", key: "Routing key", header: "Header", body: "Body contains" };

/** The address that looks at all messages in a state. @param {string} state */
export function lookAt(state) {
  return amended({ ...Object.fromEntries(Object.keys(TEXTS).map((name) => [name, ""])), state });
}

/** What the address asks for. @returns {Wanted} */
export function wanted() {
  const [state, id, key, header, body] = ["state", "id", "key", "header", "body"].map(parameter);
  const [name = "", ...value] = header?.split("=") ?? [];
  return {
    ...(state && state !== "all" && { states: [state] }),
    ...(id && { message_id: id }),
    ...(key && { routing_key: key }),
    ...(header && { headers: { [name.trim()]: value.join("=").trim() } }),
    ...(body && { body_contains: body }),
  };
}

/** The same as `facts` shows it. It is empty if every message is wanted. */
export function conditions() {
  const given = Object.entries({ state: "State", ...TEXTS }).filter(
    ([name]) => parameter(name) && (name !== "state" || parameter(name) !== "all"),
  );
  return Object.fromEntries(given.map(([name, label]) => [label, h("code.name", parameter(name))]));
}

/**
 * A search may read a whole queue, so typing does not start one.
 * @param {boolean} hasStates @param {() => void} again is called to repeat the present search
 */
export function filterForm(hasStates, again) {
  /** @param {SubmitEvent & {target: HTMLFormElement}} event */
  function onsubmit(event) {
    event.preventDefault();
    const typed = [...new FormData(event.target)].map(([name, value]) => [name, String(value)]);
    if (typed.every(([name = "", value]) => parameter(name) === value)) again();
    else go(amended(Object.fromEntries(typed)));
  }
  /** @type {Record<string, Props>} */
  const extra = {
    id: { "data-key": "/" },
    header: { placeholder: "name=value", pattern: "[^=]+=.*", title: "Write it as name=value." },
  };
  return h(
    "form.row.search",
    { role: "search", onsubmit, spellcheck: "false", autocapitalize: "off" },
    hasStates && choice("State", "state", STATES, parameter("state")),
    Object.entries(TEXTS).map(([name, label]) =>
      input(label, name, { value: parameter(name), ...extra[name] }),
    ),
    h("button", "Search"),
  );
}
