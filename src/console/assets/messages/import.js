// Puts the messages of a file of JSON Lines in a queue, in batches. The file is never in memory as a whole.

import { hasStatus, send } from "../api.js";
import { ask, explain } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { input } from "../ui/fields.js";
import { plural } from "../ui/format.js";

/** A batch has at most this many messages and, unless it is one message, this many characters. */
const BATCH_COUNT = 1000;
const BATCH_SIZE = 1 << 20;

/** @typedef {{number: number, text: string}} Line */

/** @param {import("./walk.js").Holder} queue */
export function importMessages({ name, route }) {
  ask({
    title: `Import into ${name}`,
    fields: [
      h("p", "Each line of an export becomes a message at the back of this queue."),
      input("File", "file", { type: "file", required: true }),
      input(
        "From line",
        "from",
        { type: "number", min: 1, value: 1, required: true },
        "To go on with an import that has stopped.",
      ),
    ],
    verb: "Import",
    async submit(value, { signal, report }, data) {
      const file = /** @type {File} */ (data.get("file"));
      let [imported, next] = [0, Number(value("from"))];
      const done = () => `Imported ${plural(imported, "message")}.`;
      const rest = () => `${done()} For the rest, import from line ${next}.`;
      report("Starting…");
      try {
        for await (const batch of batches(file, next)) {
          if (signal.aborted) throw new Error("Stopped.");
          await put(route, batch);
          imported += batch.length;
          next = (batch.at(-1)?.number ?? 0) + 1;
          report(done());
        }
      } catch (error) {
        if (hasStatus(error, 0)) {
          throw new Error(`${explain(error)} ${done()} The batch from line ${next} may have arrived too.`);
        }
        throw new Error(
          `${explain(error).replace(/\.?$/, ".")} ${imported > 0 ? rest() : "Nothing was imported."}`,
        );
      }
      if (imported === 0)
        throw new Error(`The file has no messages${next > 1 ? ` from line ${next} on` : ""}.`);
      return done();
    },
  });
}

/** The lines go as they are, so that no number is rounded. @param {string} route @param {Line[]} batch */
async function put(route, batch) {
  const body = new Blob(['{"messages":[', batch.map(({ text }) => text).join(), "]}"]);
  await send("POST", `${route}/messages/import`, body).catch((error) => {
    const [, place, reason] = /^message (\d+): (.*)$/s.exec(explain(error)) ?? [];
    const line = hasStatus(error, 400) && batch[Number(place) - 1];
    throw line ? new Error(`Line ${line.number}: ${reason}`) : error;
  });
}

/** @param {Blob} file @param {number} from the number of the first line */
async function* batches(file, from) {
  /** @type {Line[]} */
  let batch = [];
  let [number, size] = [0, 0];
  for await (const text of lines(file)) {
    if (++number < from || !text.trim()) continue;
    if (batch.length === BATCH_COUNT || (batch.length > 0 && size + text.length > BATCH_SIZE)) {
      yield batch;
      [batch, size] = [[], 0];
    }
    if (!isObject(text)) throw new Error(`Line ${number} is not a JSON object.`);
    batch.push({ number, text });
    size += text.length;
  }
  if (batch.length > 0) yield batch;
}

/** @param {Blob} file */
async function* lines(file) {
  const reader = file
    .stream()
    .pipeThrough(new TextDecoderStream("utf-8", { fatal: true }))
    .getReader();
  const read = () =>
    reader.read().catch(() => {
      throw new Error("The file is not UTF-8 text, or has changed since it was chosen.");
    });
  let begun = "";
  for (let chunk = await read(); !chunk.done; chunk = await read()) {
    const pieces = chunk.value.split("\n");
    pieces[0] = begun + pieces[0];
    begun = pieces.pop() ?? "";
    yield* pieces;
  }
  yield begun;
}

/** @param {string} text */
function isObject(text) {
  try {
    JSON.parse(text);
    return text.trimStart().startsWith("{");
  } catch {
    return false;
  }
}
