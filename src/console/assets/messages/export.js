// Saves messages as JSON Lines.

import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { bytes, count, plural } from "../ui/format.js";
import { walk } from "./walk.js";

/** How many messages one request asks for. */
const BATCH = 1000;
/** Milliseconds that the browser is given to start saving a file. */
const SAVING = 60_000;

/** @param {import("./actions.js").Scope} scope */
export function exportMessages({ holder, wanted, what, details }) {
  ask({
    title: `Export ${what}`,
    fields: [
      details,
      h("p", "The file has a line of JSON for each message. The messages stay where they are."),
    ],
    verb: "Export",
    async submit(_value, { signal, report }) {
      // A browser may keep blobs on its disk.
      const parts = [];
      let [exported, size, scanned] = [0, 0, 0];
      /** @type {string | null | undefined} */
      let cursor;
      report("Starting…");
      while (cursor !== null) {
        for await (const answer of walk(holder, "peek", { ...wanted, cursor, count: BATCH }, signal)) {
          const part = new Blob(objectsIn(answer.text).flatMap((line) => [line, "\n"]));
          parts.push(part);
          exported += answer.count;
          size += part.size;
          scanned += answer.scanned;
          cursor = answer.cursor;
          report(
            `Fetched ${plural(exported, "message")}, ${bytes(size)}. Looked at ${count(scanned)} so far.`,
          );
        }
        if (signal.aborted) return "Stopped. Nothing was saved.";
      }
      if (exported === 0) throw new Error("There is no such message to export.");
      save(new Blob(parts, { type: "application/jsonl" }), `${holder.name}.jsonl`);
      return `Exported ${plural(exported, "message")}.`;
    },
  });
}

/**
 * The messages of an answer as the broker wrote them. Parsing and writing them again would round a long number
 * and make `1.0` an integer.
 * @param {string} json
 */
function objectsIn(json) {
  const objects = [];
  let [depth, start, isQuoted] = [0, 0, false];
  for (let at = 0; at < json.length; at++) {
    const character = json[at];
    if (character === "\\") at++;
    else if (character === '"') isQuoted = !isQuoted;
    else if (!isQuoted && character === "{" && ++depth === 2) start = at;
    else if (!isQuoted && character === "}" && depth-- === 2) objects.push(json.slice(start, at + 1));
  }
  return objects;
}

/** @param {Blob} file @param {string} name */
function save(file, name) {
  const href = URL.createObjectURL(file);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), SAVING);
}
