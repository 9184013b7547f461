// The fields that narrow a view. Each keeps its value in the address.
import { h } from "./dom.js";
import { number } from "./format.js";
import { narrow, narrowed } from "./route.js";

const narrowBy = (name) => (event) => narrow({ [name]: event.target.value });

export function search(query, label) {
  return h("input", {
    type: "search", placeholder: label, "aria-label": label, value: query.q, oninput: narrowBy("q"),
  });
}

// choice offers the value in the address even if nothing has it now, or a filter would be in force unseen.
export function choice(query, label, options) {
  const name = label.toLowerCase();
  const values = new Set([...options, query[name]].filter(Boolean));
  return h("select", { key: name, "aria-label": label, oninput: narrowBy(name) },
    h("option", { value: true }, `Any ${name}`),
    [...values].map((value) => h("option", { selected: value === query[name] }, value)));
}

export const offsetOf = (query) => Math.max(Number.parseInt(query.offset) || 0, 0);

export function pager(query, total, size) {
  const offset = offsetOf(query);
  if (total <= size && offset === 0) return null;
  return h("div.actions",
    h("span.faint", `${number(Math.min(offset + 1, total))}–${number(Math.min(offset + size, total))}`),
    pageButton("Previous", Math.max(offset - size, 0), offset > 0),
    pageButton("Next", offset + size, offset + size < total));
}

// A button that is `disabled` would drop the focus on the last page.
function pageButton(label, offset, possible) {
  const turn = () => location.assign(narrowed({ offset }));
  return h("button", { "aria-disabled": !possible && "true", onclick: possible ? turn : null }, label);
}
