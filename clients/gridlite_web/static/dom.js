// Views describe what should be on the page, and `patch` changes only what differs, so that an
// update keeps the focus, the selection and the scroll positions. Text only ever becomes text nodes.

const SVG_TAGS = new Set(["svg", "path", "line"]);
const LIVE_PROPERTIES = new Set(["value", "checked", "indeterminate"]);
const described = new WeakMap();

/** `tag` may have classes, as in "span.badge". Children that are false or null are left out. */
export function h(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const first = children[0];
  const hasProps = first?.constructor === Object && !("tag" in first);
  const props = hasProps ? { ...children.shift() } : {};
  if (classes.length) props.class = [...classes, props.class].filter(Boolean).join(" ");
  const kept = children.flat(Infinity).filter((each) => each || each === 0);
  return { tag: name, props, children: kept.map((each) => (each.tag ? each : String(each))) };
}

export function patch(parent, children) {
  const unused = new Map();
  for (const node of parent.childNodes) {
    const kind = kindOf(described.get(node) ?? "");
    if (!unused.has(kind)) unused.set(kind, []);
    unused.get(kind).push(node);
  }
  for (const nodes of unused.values()) nodes.reverse();
  const nodes = children.map((child) => unused.get(kindOf(child))?.pop() ?? create(child));
  for (const node of [...unused.values()].flat()) node.remove();
  let next = parent.firstChild;
  nodes.forEach((node, at) => {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    update(node, children[at]);
  });
}

function kindOf(child) {
  return child.tag ? `${child.tag} ${child.props.key ?? child.props.id ?? ""}` : "";
}

function create(child) {
  if (!child.tag) return document.createTextNode("");
  if (SVG_TAGS.has(child.tag))
    return document.createElementNS("http://www.w3.org/2000/svg", child.tag);
  return document.createElement(child.tag);
}

function update(node, child) {
  if (!child.tag) {
    if (node.data !== child) node.data = child;
    return;
  }
  const old = described.get(node)?.props ?? {};
  described.set(node, child);
  patch(node, child.children);
  for (const name of new Set([...Object.keys(old), ...Object.keys(child.props)])) {
    set(node, name, child.props[name], old[name]);
  }
  child.props.updated?.(node);
}

function set(node, name, value, old) {
  if (name === "key" || name === "updated") return;
  // A handler that happened to return false would cancel its event.
  if (name.startsWith("on")) node[name] = value ? (event) => void value(event) : null;
  else if (LIVE_PROPERTIES.has(name)) {
    if (node[name] !== value) node[name] = value ?? "";
  } else if (name === "style") {
    // The security policy forbids the attribute, but not this.
    for (const key of Object.keys({ ...old, ...value })) {
      if (value?.[key] !== old?.[key]) node.style.setProperty(key, value?.[key] ?? "");
    }
  } else if (value === old) return;
  else if (value === undefined || value === null || value === false) node.removeAttribute(name);
  else node.setAttribute(name, value === true ? "" : value);
}
