// The pieces that several views share. A tone is healthy, progressing, failed or unknown, and is a class in the style.
import { h } from "./dom.js";
import { fold } from "./folds.js";
import { age, clock, number, short } from "./format.js";
import { link } from "./route.js";

export const badge = (tone, word = tone) => h(`span.badge.${tone}`, word);
export const objectLink = (id, app) => h("a.mono", { href: link("object", { app, id }) }, id);
export const appLink = (app, label = app) => h("a.app", { href: link("overview", { app }) }, label);
export const place = ({ file, line }) => file && h("code", line ? `${file}:${line}` : file);
export const ago = (time, now) => h("time", { datetime: time }, age(time, now));

// when has the time of day in plain sight, since a phone cannot hover.
export function when(time, now) {
  return h("time", { datetime: time }, h("span", age(time, now)), " · ", h("span", clock(time)));
}

export function commit(revision) {
  if (!revision?.commit) return undefined;
  const author = revision.author && h("span.faint", ` by ${revision.author}`);
  return h("span", h("code", short(revision.commit)), " ", revision.subject, author);
}

// spaced puts a space between the parts that are there.
export const spaced = (...parts) => parts.filter(Boolean).map((part, i) => [i > 0 && " ", part]);

// row needs a key that names its subject, so that the focus stays on it when rows come and go.
export function row(key, mark, body, aside) {
  return h("li", { key }, mark, h("div", body), h("div.aside", aside));
}

export function card({ title, total, action }, ...body) {
  const heading = h("h2", title, total !== undefined && [" ", h("span.faint", number(total))]);
  return h("section.card", { key: title }, h("div.head", heading, action), body);
}

// list is a card of rows, and nothing if there are none. `omitted` counts those that the daemon has left out.
export function list(title, items, toRow, { action, omitted = 0, size = 20 } = {}) {
  if (!items?.length) return null;
  const { shown, more } = fold(title, items, size);
  const rest = omitted > 0 && h("p.faint", `${number(omitted)} others are listed only by weir status -o json.`);
  return card({ title, action, total: items.length + omitted },
    h("ul.rows", shown.map((item) => toRow(item))),
    footer(more, rest));
}

export const footer = (...parts) => parts.some(Boolean) && h("div.foot", parts);
export const note = (text) => h("p.pad.faint.text", text);
export const empty = (text) => h("section.card", note(text));

// facts lists names with their values, but for those that have none.
export function facts(values) {
  const known = Object.entries(values).filter(([, value]) => value);
  return h("dl", known.map(([name, value]) => [h("dt", { key: name }, name), h("dd.text", { key: name }, value)]));
}
