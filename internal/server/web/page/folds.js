// Remembers what has been unfolded. Long lists begin folded, so the size of the page does not follow the fleet's.
import { h } from "./dom.js";
import { number } from "./format.js";
import { currentApp } from "./route.js";
import { redraw } from "./signals.js";

const choices = new Map();

const scoped = (key) => `${currentApp()} ${key}`;

export const chosen = (key, otherwise) => choices.get(scoped(key)) ?? otherwise;

export function choose(key, value) {
  choices.set(scoped(key), value);
  redraw();
}

// fold gives the first items of a list, and if it is long, a button for more. At the list's end the button stays, to
// fold it again, since the focus would go with it.
export function fold(key, items, size) {
  if (items.length <= size) return { shown: items };
  const limit = chosen(key, size);
  const hidden = items.length - limit;
  const step = Math.min(hidden, size * 4);
  const onclick = () => choose(key, hidden > 0 ? limit + step : size);
  return { shown: items.slice(0, limit), more: h("button.more", { type: "button", onclick }, labelOf(step, hidden)) };
}

function labelOf(step, hidden) {
  if (hidden <= 0) return "Show fewer";
  return step < hidden ? `Show ${number(step)} more of ${number(hidden)}` : `Show ${number(step)} more`;
}
