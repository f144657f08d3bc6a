// Deleting, moving and redriving the chosen messages, or all that match.

import { path } from "../api.js";
import { ask, explain } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { nameField } from "../ui/fields.js";
import { count, plural } from "../ui/format.js";
import { facts } from "../ui/parts.js";
import { conditions } from "./filter.js";
import { walk } from "./walk.js";

/**
 * What an action is for.
 * @typedef {object} Scope
 * @property {import("./walk.js").Holder} holder
 * @property {Wanted} wanted
 * @property {string} what the messages, in a title
 * @property {Content} details
 */

const ACTIONS = {
  delete: {
    verb: "Delete",
    done: "Deleted",
    consequence: "They will be lost. Those that are unacked stay.",
    obstacles: "unacked",
  },
  cancel: {
    verb: "Discard",
    done: "Discarded",
    consequence: "They will be lost, and never delivered.",
    obstacles: "being routed",
  },
  move: {
    verb: "Move",
    done: "Moved",
    consequence:
      "Each joins the back of the other queue, with its TTL and attempts reset. Those that are unacked stay.",
    obstacles: "unacked, or the other queue is full, missing or forbidden",
  },
  redrive: {
    verb: "Redrive",
    done: "Redrove",
    consequence:
      "Each dead letter goes back to the queue where it last died, with its attempts reset. Others stay.",
    obstacles: "unacked, no dead letter, or its queue is full, missing or forbidden",
  },
};

/** The chosen messages, or else all that match. @param {import("./search.js").Search} search @returns {Scope} */
export function scopeOf({ holder, wanted, chosen }) {
  const where = `in ${holder.name}`;
  if (chosen.length > 0) {
    const positions = chosen.map(({ position }) => position);
    return {
      holder,
      wanted: { positions },
      what: `${plural(chosen.length, "message")} ${where}`,
      details: false,
    };
  }
  const isFiltered = Object.keys(wanted).length > 0;
  const what = `all ${holder.kind === "stream" ? "scheduled " : ""}messages ${where}${isFiltered ? " that match" : ""}`;
  return { holder, wanted, what, details: isFiltered && facts(conditions()) };
}

/** @param {keyof typeof ACTIONS} action @param {Scope} scope */
export function act(action, { holder, wanted, what, details }) {
  const { verb, done, consequence, obstacles } = ACTIONS[action];
  ask({
    title: `${verb} ${what}?`,
    fields: [
      details,
      h("p", consequence),
      action === "move" && nameField("To queue", "to", () => path`queues/${holder.vhost}`),
    ],
    verb,
    destroys: action !== "move",
    async submit(value, { signal, report }) {
      const all = action !== "redrive" && Object.keys(wanted).length === 0;
      const request = { ...wanted, ...(action === "move" ? { to: value("to") } : all && { all }) };
      let [taken, skipped, scanned, isOver] = [0, 0, 0, false];
      const outcome = () =>
        `${done} ${plural(taken, "message")}.${skipped > 0 ? ` ${count(skipped)} stayed (${obstacles}).` : ""}`;
      report("Starting…");
      try {
        for await (const answer of walk(holder, action === "cancel" ? "delete" : action, request, signal)) {
          taken += answer.count;
          skipped += answer.skipped;
          scanned += answer.scanned;
          isOver = answer.cursor === null;
          report(`${outcome()} Looked at ${count(scanned)} so far.`);
        }
      } catch (error) {
        throw taken > 0 ? new Error(`${outcome()} Then it failed: ${explain(error)}`) : error;
      }
      if (!isOver) return `Stopped. ${outcome()}`;
      if (taken === 0 && skipped > 0) throw new Error(outcome());
      const gone = (wanted.positions?.length ?? 0) - taken - skipped;
      return gone > 0 ? `${outcome()} ${count(gone)} had left or fallen due since the search.` : outcome();
    },
  });
}
