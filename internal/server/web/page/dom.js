// Builds elements. Strings only ever become text nodes.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

// h("p.faint", {title: "…"}, "text", child). The attributes may be left out, and a falsy child or attribute is skipped; true gives an empty attribute.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  return fill(document.createElement(tag), { class: classes.join(" "), ...attributes }, rest);
}

export const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// patch changes only what differs, so that an update keeps the focus, a selection and the scroll position.
export function patch(parent, children) {
  children = children.flat(Infinity).filter(Boolean);
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
  children.forEach((next, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(next);
    else if (old.nodeName !== next.nodeName) old.replaceWith(next);
    else if (old.nodeType !== Node.TEXT_NODE) update(old, next);
    else if (old.data !== next.data) old.data = next.data;
  });
}

function update(old, next) {
  for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const handler of ["onclick", "oninput"]) old[handler] = next[handler];
  const value = next.value;
  patch(old, [...next.childNodes]);
  if (old.oninput && old !== document.activeElement) old.value = value;
}
