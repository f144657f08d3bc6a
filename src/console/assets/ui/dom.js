// Pages sketch their elements, and `render` makes the document match by changing only what differs. So a
// refresh leaves typing, focus and selection alone. A string only ever becomes a text node or an attribute.

/** What each element was last made to match. @type {WeakMap<Node, {key: string, props: Props}>} */
const rendered = new WeakMap();

/** An element as it should be. A prop named `on…` is a listener, `key` is its identity, the rest are attributes. */
export class Sketch {
  /** @param {string} selector @param {Props} props @param {Content} content */
  constructor(selector, props, content) {
    const [tag = "", ...classes] = selector.split(".");
    this.tag = tag;
    /** @type {Props} */
    this.props = { ...props, class: [...classes, props.class].filter(Boolean).join(" ") || undefined };
    this.children = flatten(content);
  }
}

/**
 * @param {string} selector a tag and its classes, such as `td.number`
 * @param {Props | Content} first its props, if it has any
 * @param {Content[]} rest
 */
export function h(selector, first, ...rest) {
  const isProps = first && typeof first === "object" && !Array.isArray(first) && !(first instanceof Sketch);
  return isProps
    ? new Sketch(selector, first, rest)
    : new Sketch(selector, {}, [/** @type {Content} */ (first), rest]);
}

/**
 * What is left out still takes a place, so that its siblings keep theirs when it appears.
 * @param {Content} content
 * @returns {(Sketch | string)[]}
 */
function flatten(content) {
  if (Array.isArray(content)) return content.flatMap(flatten);
  if (typeof content === "number") return [String(content)];
  return [content || ""];
}

/** @param {Element} parent @param {Content} content */
export function render(parent, content) {
  const old = new Map([...parent.childNodes].map((node, at) => [rendered.get(node)?.key ?? `@${at}`, node]));
  const nodes = flatten(content).map((child, at) => {
    const key = typeof child === "string" ? `@${at}` : `${child.tag}:${child.props.key ?? `@${at}`}`;
    const node = old.get(key);
    old.delete(key);
    return typeof child === "string" ? text(node, child) : element(node, child, key, parent);
  });
  arrange(parent, nodes);
}

/** @param {Node | undefined} node @param {string} data */
function text(node, data) {
  if (node && node.nodeValue !== data && !isSelected(node)) node.nodeValue = data;
  return node ?? document.createTextNode(data);
}

/** @param {Node | undefined} old @param {Sketch} sketch @param {string} key @param {Element} parent */
function element(old, { tag, props, children }, key, parent) {
  const namespace = tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI;
  const node = old instanceof Element ? old : document.createElementNS(namespace, tag);
  const before = rendered.get(node)?.props ?? {};
  rendered.set(node, { key, props });
  // The options of a `select` must be there before it can take a value.
  render(node, children);
  for (const name in { ...before, ...props }) {
    const value = props[name];
    if (value === before[name] || name === "key") continue;
    if (name.startsWith("on")) Reflect.set(node, name, value);
    else if (name === "value" && tag !== "option") setValue(node, String(value ?? ""));
    else if (name === "checked") Reflect.set(node, name, Boolean(value));
    else if (value === undefined || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : String(value));
  }
  return node;
}

/** Setting a field to what it holds would end a composition. @param {Element} field @param {string} value */
function setValue(field, value) {
  if (Reflect.get(field, "value") !== value) Reflect.set(field, "value", value);
}

/**
 * A node loses focus and selection when it moves, so the others move around one that has either.
 * @param {Element} parent @param {Node[]} nodes
 */
function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!wanted.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    const stays = node === next || node.contains(document.activeElement) || isSelected(node);
    if (stays) {
      while (next !== node && next?.parentNode) node.previousSibling?.remove();
      next = node.nextSibling;
    } else {
      parent.insertBefore(node, next);
    }
  }
}

/** @param {Node} node */
function isSelected(node) {
  const selection = getSelection();
  return node.isConnected && selection?.type === "Range" && selection.containsNode(node, true);
}
