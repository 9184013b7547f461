// The banner that says how an action went.
import { h, patch } from "./dom.js";
import { number } from "./format.js";
import { currentApp } from "./route.js";

const fadeMilliseconds = 8000;
const mostLines = 100;

const banner = document.getElementById("notice");
let fading;
let current;

// tell shows a headline over some lines. Good news fades. Other news stays until it is dismissed, or until `isOver`
// holds for a later status.
export function tell(tone, headline, lines = [], isOver = () => false) {
  clearTimeout(fading);
  current = { isOver, app: currentApp(), since: performance.now() };
  banner.className = `banner ${tone}`;
  banner.hidden = false;
  patch(banner.firstChild, h("strong", headline), lines.length > 0 && listOf(lines));
  if (tone === "healthy") fading = setTimeout(dismiss, fadeMilliseconds);
}

function listOf(lines) {
  const rest = lines.length - mostLines;
  return h("ul", { tabindex: 0 },
    lines.slice(0, mostLines).map((line) => h("li", line)),
    rest > 0 && h("li", `and ${number(rest)} more`));
}

export function dismiss() {
  if (banner.contains(document.activeElement)) document.getElementById("view").focus({ preventScroll: true });
  banner.hidden = true;
  current = undefined;
}

// reviewNotice is given each status, and when it was asked for. One from before the notice says nothing about it.
export function reviewNotice(status, askedAt) {
  if (current && askedAt > current.since && current.app === currentApp() && current.isOver(status)) dismiss();
}

document.getElementById("dismiss").onclick = dismiss;
