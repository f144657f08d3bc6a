// The messages on the page of a queue or a delayed exchange, or the scheduled ones of a stream. They are fetched
// when the user asks, and not by a refresh: a search may read a whole queue, and rows must hold still to be chosen.

import { changes, parameter } from "../address.js";
import { session } from "../session.js";
import { h, render } from "../ui/dom.js";
import { count, plural } from "../ui/format.js";
import { table } from "../ui/list.js";
import { button, card, empty, progress } from "../ui/parts.js";
import { act, scopeOf } from "./actions.js";
import { exportMessages } from "./export.js";
import { filterForm, lookAt, wanted } from "./filter.js";
import { importMessages } from "./import.js";
import { messageColumns } from "./message.js";
import { Search } from "./search.js";

const INTRODUCTIONS = {
  queue: "Looking inside consumes nothing, and changes no message’s place.",
  stream: "A scheduled message gets its partition and offset when it is due.",
  exchange: "The exchange holds each message that has an x-delay until it is due.",
};

/** The search that the address asks for, and whose it is. @type {{search: Search, user: unknown} | undefined} */
let current;

addEventListener("hashchange", forget);
changes.addEventListener("done", () => current?.search.load());

function forget() {
  const search = current?.search;
  current = undefined;
  search?.stop();
}

/**
 * Gives a function that draws the card. The address is taken now, as it may have changed by the time the page
 * has loaded.
 * @param {import("./walk.js").Holder} holder
 */
export function messagesOf(holder) {
  const address = location.hash;
  return () => {
    if (address !== location.hash) return false;
    const user = session.user?.name;
    if (current?.user !== user || current?.search.holder.route !== holder.route) forget();
    if (parameter("state") && !current) {
      const search = new Search(holder, wanted(), () => redraw(search));
      current = { search, user };
      search.load();
    }
    return h("div", { id: "messages" }, draw(holder, current?.search));
  };
}

/** @param {Search} search */
function redraw(search) {
  const place = document.getElementById("messages");
  if (place && search === current?.search) render(place, draw(search.holder, search));
}

/** @param {import("./walk.js").Holder} holder @param {Search | undefined} search */
function draw(holder, search) {
  const isQueue = holder.kind === "queue";
  const body = search
    ? [
        filterForm(isQueue, () => search.load([])),
        search.problem && h("p.notice.bad.name", { role: "alert" }, search.problem),
        search.found.length > 0 && toolbar(search),
        rows(search),
        footer(search),
      ]
    : empty(INTRODUCTIONS[holder.kind]);
  return card(holder.kind === "stream" ? "Scheduled messages" : "Messages", body, [
    isQueue && button("Import", () => importMessages(holder)),
    h("a.button", { href: lookAt(search ? "" : "all") }, search ? "Hide" : "Look inside"),
  ]);
}

/** @param {Search} search */
function toolbar(search) {
  const { length } = search.chosen;
  const which = length > 0 ? "chosen" : "all";
  const everything =
    Object.keys(search.wanted).length > 0 ? "All that match, on every page" : "All, on every page";
  /** @param {string} verb @param {Parameters<typeof act>[0]} action @param {"danger"} [tone] */
  const offer = (verb, action, tone) => button(`${verb} ${which}`, () => act(action, scopeOf(search)), tone);
  return h(
    "div.pager",
    h("span", length > 0 ? `${count(length)} chosen` : everything),
    h(
      "div.actions",
      button(`Export ${which}`, () => exportMessages(scopeOf(search))),
      search.holder.kind === "queue"
        ? [offer("Move", "move"), offer("Redrive", "redrive"), offer("Delete", "delete", "danger")]
        : offer("Cancel", "cancel", "danger"),
    ),
  );
}

/** @param {Search} search @returns {Content} */
function rows(search) {
  const { found, positions, holder, starts } = search;
  if (found.length === 0 && search.isUnfinished) return false;
  /** @param {string} label @param {Message[]} messages */
  const box = (label, messages) =>
    h("input", {
      type: "checkbox",
      "aria-label": label,
      checked: messages.every(({ position }) => positions.has(position)),
      onchange: (/** @type {{target: HTMLInputElement}} */ { target }) =>
        search.choose(messages, target.checked),
    });
  const none = Object.keys(search.wanted).length > 0 ? "No message matches." : "There are no messages.";
  return table(found, {
    columns: [
      {
        title: "",
        head: box("Choose this page", found),
        cell: (message) => box("Choose", [message]),
        class: "choose",
      },
      ...messageColumns(holder.vhost),
    ],
    identity: ({ position }) => [position],
    none: starts.length > 0 ? "There are no more." : none,
  });
}

/** @param {Search} search */
function footer(search) {
  const { found, before, starts, cursor, running, isUnfinished } = search;
  const effort = `${count(found.length)} found in ${plural(search.scanned, "message")}`;
  /** @param {string} label @param {string[] | false} to */
  const turn = (label, to) =>
    h(
      "button",
      { type: "button", "aria-disabled": String(!to), onclick: () => to && search.load(to) },
      label,
    );
  const range = found.length > 0 ? `${count(before + 1)}–${count(before + found.length)}` : "None";
  const all = cursor === null && found.length > 0 ? ` of ${count(before + found.length)}` : "";
  const place = `${range}${all}, as of ${new Date(search.time).toLocaleTimeString()}`;
  return h(
    "footer.pager",
    running ? progress(`Searching: ${effort}`) : h("span", isUnfinished ? `Stopped: ${effort}` : place),
    h(
      "div.actions",
      running ? button("Stop", () => search.stop()) : isUnfinished && button("Go on", () => search.proceed()),
      turn("First", starts.length > 0 && []),
      turn("Previous", starts.length > 0 && starts.slice(0, -1)),
      turn("Next", !isUnfinished && typeof cursor === "string" && [...starts, cursor]),
    ),
  );
}
