// The part of the URL after `#` says all that is shown: the page, its filters, order and page numbers.

/**
 * A `change` tells the main loop that what is shown is out of date. Its `detail` is how many milliseconds may
 * pass first. A `done` tells what no refresh loads that a form has done its work, or some of it.
 */
export const changes = new EventTarget();

/** @typedef {Record<string, string | undefined>} Query */

export function here() {
  const [, page = "", search] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { page, query: new URLSearchParams(search) };
}

/** @param {string} name */
export const parameter = (name) => here().query.get(name) ?? "";

/** @param {string[]} segments @param {Query} [query] */
export function link(segments, query = {}) {
  return withQuery(segments.map(encodeURIComponent).join("/"), query);
}

/** This page with some parameters changed. An empty one is left out. @param {Query} query */
export function amended(query) {
  return withQuery(here().page, { ...Object.fromEntries(here().query), ...query });
}

/** @param {string} page @param {Query} query */
function withQuery(page, query) {
  const search = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) if (value) search.set(name, value);
  return `#/${page}${search.size ? `?${search}` : ""}`;
}

/** @param {string} address */
export function go(address) {
  location.hash = address;
}

/** For a field that is being typed in: it adds nothing to the history, and waits for a pause. @param {Query} query */
export function amend(query) {
  history.replaceState(null, "", amended(query));
  refresh(120);
}

export function refresh(delay = 0) {
  changes.dispatchEvent(new CustomEvent("change", { detail: delay }));
}
