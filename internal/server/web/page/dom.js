// Builds elements, and brings those on the page up to date. Strings only ever become text nodes.

const handlers = ["onclick", "oninput", "onsubmit"];

const present = (children) => children.flat(Infinity).filter(Boolean);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (handlers.includes(name)) element[name] = value;
    else if (name === "key") element.key = value;
    else if (value === true) element.setAttribute(name, "");
    else if (value || value === 0) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

// h("p.faint", {title: "…"}, "text", child) builds an element. The attributes may be left out. A falsy child is
// skipped, and so is a falsy attribute other than 0. The attribute `key` tells an element from its siblings in patch.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  return fill(document.createElement(tag), { class: classes.join(" "), ...attributes }, rest);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// patch changes only what differs, so that an update keeps the focus, a selection and the scroll position.
export function patch(parent, ...children) {
  const unused = Map.groupBy(parent.childNodes, identity);
  const wanted = present(children).map((child) => {
    const next = child instanceof Node ? child : new Text(child);
    const old = unused.get(identity(next))?.shift();
    return old ? update(old, next) : next;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  arrange(parent, wanted);
}

// Siblings with the same identity are paired in order.
function identity(node) {
  return `${node.nodeName} ${node.key ?? (node.id || node.classList?.[0] || "")}`;
}

// An element that is moved loses the focus, so the others are moved around the one that has it.
function arrange(parent, wanted) {
  let cursor = parent.firstChild;
  for (const node of wanted) {
    if (node === cursor || node.contains(document.activeElement)) cursor = node.nextSibling;
    else parent.insertBefore(node, cursor);
  }
}

function update(old, next) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== next.data) old.data = next.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (!next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const handler of handlers) {
    if (old[handler] !== next[handler]) old[handler] = next[handler];
  }
  // A filter follows the address, unless someone is typing in it. A form's field has no handler, and is left alone.
  const value = next.value;
  patch(old, [...next.childNodes]);
  if (old.oninput && old !== document.activeElement) old.value = value;
  return old;
}
