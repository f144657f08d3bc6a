// Live charts. The broker keeps no history, so a chart shows what this tab has seen.

import { here } from "../address.js";
import { h, render } from "./dom.js";
import { compact, count, duration, perSecond, rate } from "./format.js";

/** In milliseconds: the widths that a chart grows through, and a pause that breaks its lines. */
const SPANS = [60_000, 120_000, 300_000, 600_000];
const LONGEST = Math.max(...SPANS);
const GAP = 75_000;

/**
 * @typedef {{time: number, values: number[]}} Sample
 * @typedef {{samples: Sample[], pointer?: number | undefined}} History
 */

/** @type {Map<string, History>} */
const histories = new Map();

/**
 * Gives a function that adds a sample to one of the present page's charts and draws it. The address is taken
 * now, as it may have changed by the time an answer comes.
 */
export function charts() {
  const { page } = here();
  /** @param {string} title @param {Record<string, number>} values @param {(value: number) => string} format */
  return (title, values, format) => {
    const history = record(`${title} ${page}`, Object.values(values));
    const draw = () => drawing(title, Object.keys(values), history, format);
    /** @param {PointerEvent & {currentTarget: Element}} event */
    const point = ({ type, clientX, currentTarget: figure }) => {
      const { left, width } = /** @type {Element} */ (figure.querySelector("svg")).getBoundingClientRect();
      history.pointer = type === "pointerleave" ? undefined : (clientX - left) / width;
      render(figure, draw());
    };
    return h(
      "figure.card.chart",
      { "aria-label": title, onpointermove: point, onpointerleave: point },
      draw(),
    );
  };
}

/** @param {ReturnType<typeof charts>} chart @param {{message_stats?: Stats}} holder */
export function ratesChart(chart, holder) {
  const rates = {
    Published: rate(holder, "publish"),
    Delivered: rate(holder, "deliver_get"),
    Acked: rate(holder, "ack"),
  };
  return chart("Message rates", rates, perSecond);
}

/** The two charts of whatever holds messages. @param {ReturnType<typeof charts>} chart @param {Depth} depth @param {{message_stats?: Stats}} holder */
export function flowCharts(chart, depth, holder) {
  return h(
    "div.columns",
    ratesChart(chart, holder),
    chart(
      "Queued messages",
      { Ready: depth.messages_ready ?? 0, Unacked: depth.messages_unacknowledged ?? 0 },
      count,
    ),
  );
}

/** @param {string} key @param {number[]} values */
function record(key, values) {
  const time = Date.now();
  for (const [other, history] of histories) {
    history.samples = history.samples.filter((sample) => time - sample.time <= LONGEST);
    if (history.samples.length === 0) histories.delete(other);
  }
  const history = histories.get(key) ?? { samples: [] };
  history.samples.push({ time, values });
  histories.set(key, history);
  return history;
}

/** @param {string} title @param {string[]} names @param {History} history @param {(value: number) => string} format */
function drawing(title, names, { samples, pointer }, format) {
  const last = /** @type {Sample} */ (samples.at(-1));
  const span = SPANS.find((span) => last.time - span <= (samples[0] ?? last).time) ?? LONGEST;
  const top = ceiling(Math.max(...samples.flatMap(({ values }) => values)));
  const x = (/** @type {Sample} */ { time }) => 100 - (100 * (last.time - time)) / span;
  const distance = (/** @type {Sample} */ sample) => Math.abs(x(sample) - 100 * (pointer ?? 1));
  const read = samples.reduce((best, sample) => (distance(sample) <= distance(best) ? sample : best));

  /** @type {Sample[][]} */
  const runs = [];
  samples.forEach((sample, at) => {
    if (sample.time - (samples[at - 1]?.time ?? -Infinity) > GAP) runs.push([]);
    runs.at(-1)?.push(sample);
  });
  const series = names.map((_, which) => {
    const y = (/** @type {Sample} */ { values }) => 100 - (100 * (values[which] ?? 0)) / top;
    const points = (/** @type {Sample[]} */ run) =>
      run.map((sample) => `${x(sample)},${y(sample)}`).join(" ");
    const area = runs.map((run) => `M${points(run)}V100H${x(run[0] ?? last)}z`).join("");
    return h(
      `g.series-${which}`,
      which === 0 && h("path.area", { d: area }),
      h("path.line", { d: runs.map((run) => `M${points(run)}`).join("") }),
      h("path.dot", { d: `M${points([read])}h0` }),
    );
  });
  const legend = names.map((name, which) =>
    h(`li.series-${which}`, name, " ", h("strong", format(read.values[which] ?? 0))),
  );
  return [
    h("figcaption", h("h2", title), h("ul", legend)),
    h(
      "div.plot",
      { "aria-hidden": "true" },
      h(
        "div.scale",
        [top, top / 2, 0].map((value) => h("span", compact(value))),
      ),
      h(
        "svg",
        { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
        h("path.grid", { d: "M0 0H100M0 50H100M0 100H100" }),
        series,
        pointer !== undefined && h("path.cursor", { d: `M${x(read)} 0V100` }),
      ),
      h(
        "div.times",
        h("span", `${duration(span / 1000)} ago`),
        h("span", pointer === undefined ? "now" : new Date(read.time).toLocaleTimeString()),
      ),
    ),
  ];
}

/** A round number, with a round half, that is no less than `value`. @param {number} value */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return unit * ([2, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}
