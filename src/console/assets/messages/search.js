// One search of a queue or a delayed exchange: the page of messages that it is at, and those that are chosen.

import { explain } from "../ui/dialog.js";
import { walk } from "./walk.js";

const PAGE_SIZE = 25;
/** How many bytes of each body are fetched. */
const BODY_SIZE = 64 * 1024;

export class Search {
  /** The cursors at which the second and later pages start, up to the present one. @type {string[]} */
  starts = [];
  /** Where to go on, which is `null` at the end. @type {string | null | undefined} */
  cursor;
  /** @type {Message[]} */
  found = [];
  /** @type {Set<string>} */
  positions = new Set();
  scanned = 0;
  problem = "";
  /** When the last answer came. */
  time = 0;
  /** It is there while requests are being made. @type {AbortController | undefined} */
  running;

  /** @param {import("./walk.js").Holder} holder @param {Wanted} wanted @param {() => void} changed */
  constructor(holder, wanted, changed) {
    this.holder = holder;
    this.wanted = wanted;
    this.changed = changed;
  }

  /** How many matches the earlier pages have. */
  get before() {
    return this.starts.length * PAGE_SIZE;
  }

  /** The page has room, and there are messages that have not been looked at. */
  get isUnfinished() {
    return this.cursor !== null && this.found.length < PAGE_SIZE;
  }

  get chosen() {
    return this.found.filter(({ position }) => this.positions.has(position));
  }

  /** @param {Message[]} messages @param {boolean} isChosen */
  choose(messages, isChosen) {
    for (const { position } of messages) this.positions[isChosen ? "add" : "delete"](position);
    this.changed();
  }

  /** Loads a page, by default the present one again. */
  load(starts = this.starts) {
    if (starts !== this.starts) this.positions.clear();
    Object.assign(this, { starts, cursor: starts.at(-1), found: [], scanned: 0 });
    this.proceed();
  }

  async proceed() {
    this.stop();
    const running = new AbortController();
    Object.assign(this, { running, problem: "" });
    this.changed();
    const count = PAGE_SIZE - this.found.length;
    const request = { ...this.wanted, cursor: this.cursor, count, truncate: BODY_SIZE };
    try {
      for await (const { messages = [], cursor, scanned } of walk(
        this.holder,
        "peek",
        request,
        running.signal,
      )) {
        if (running.signal.aborted) return;
        this.found.push(...messages);
        Object.assign(this, { cursor, scanned: this.scanned + scanned, time: Date.now() });
        this.changed();
      }
    } catch (error) {
      if (!running.signal.aborted) this.problem = explain(error);
    }
    if (!running.signal.aborted) this.stop();
  }

  stop() {
    this.running?.abort();
    this.running = undefined;
    this.changed();
  }
}
