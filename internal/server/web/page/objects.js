// Lists the objects. The daemon filters and pages, so the page's size does not depend on the repo's.
import { get } from "./api.js";
import { h } from "./dom.js";
import { choice, offsetOf, pager, search } from "./filters.js";
import { fold } from "./folds.js";
import { count, joined, number } from "./format.js";
import { appLink, badge, note, objectLink, place, row, spaced } from "./parts.js";
import { narrowed } from "./route.js";

const size = 100;

export const objects = {
  load: (query) => get("objects", { ...query, offset: offsetOf(query), limit: size }),
  render: (_, query, page) => [
    h("div.filters",
      search(query, "Search IDs and files"),
      choice(query, "Namespace", page.namespaces.map((namespace) => namespace.name)),
      choice(query, "Kind", page.kinds),
      choice(query, "Health", ["failed", "progressing", "unknown", "healthy"])),
    h("div.split", namespaces(page, query), found(page, query)),
  ],
};

function found(page, query) {
  const heading = h("h2", count(page.matching, "object"));
  return h("section.card",
    h("div.head", heading, pager(query, page.matching, size)),
    !page.matching && note("No object matches."),
    h("ul.rows", page.objects.map((object) => objectRow(object, query))));
}

// stateMark is for an object that is not applied as git has it, whatever the health of what is in the cluster.
export function stateMark({ state, health, unrendered }) {
  if (unrendered) return h("span.tone.failed", "its file does not render");
  if (!state || state === "applied") return null;
  if (state === "failed") return h("span.tone.failed", "not applied");
  return state !== health?.condition && h("span.tone.progressing", state);
}

function objectRow(object, query) {
  return row(joined([object.app, object.id]), badge(object.health.condition), [
    h("p", spaced(objectLink(object.id, object.app), stateMark(object))),
    object.health.reason && h("p.faint.text", object.health.reason),
  ], [!query.app && object.app && h("p", appLink(object.app)), place(object)]);
}

function namespaces(page, query) {
  const entry = (name, label, aside) => {
    const current = (query.namespace ?? "") === name && "true";
    return h("a", { key: name, href: narrowed({ namespace: name }), "aria-current": current }, h("span", label), aside);
  };
  const worstFirst = page.namespaces.toSorted((a, b) => b.failed - a.failed || b.progressing - a.progressing);
  const { shown, more } = fold("namespaces", worstFirst, 20);
  return h("div.card.namespaces", { role: "navigation", "aria-label": "Namespaces" },
    entry("", "All namespaces"),
    shown.map((namespace) => entry(namespace.name, namespace.name, healthOf(namespace))),
    more);
}

function healthOf(namespace) {
  const worst = ["failed", "progressing"].find((condition) => namespace[condition]);
  if (!worst) return h("span.faint", number(namespace.healthy + namespace.unknown));
  const total = number(namespace[worst]);
  return h("span", { role: "img", "aria-label": `${total} ${worst}` }, badge(worst, total));
}
