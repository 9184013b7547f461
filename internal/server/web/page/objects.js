import { get } from "./api.js";
import { h } from "./dom.js";
import { ago, badge, commit, count, driftRow, link, list, narrow, number, objectLink, pager, place, problemRow, recordRow, row, search } from "./parts.js";

// The daemon filters and pages, so the page's size does not depend on the repo's.
const size = 100;

function choice(query, label, options) {
  const name = label.toLowerCase();
  return h("select", { "aria-label": label, oninput: narrow("objects", name) },
    h("option", { value: true }, `Any ${name}`), options.map((option) => h("option", { selected: option === query[name] }, option)));
}

function namespaces(page, query) {
  const entry = (name, label, aside) => h("a", { href: link("objects", { ...query, offset: "", namespace: name }), "aria-current": (query.namespace ?? "") === name && "true" }, h("span", label), aside);
  return h("div.card.namespaces", { role: "navigation", "aria-label": "Namespaces" }, entry("", "All namespaces"), page.namespaces.map((n) => {
    const worst = ["failed", "progressing"].find((condition) => n[condition]);
    return entry(n.name, n.name, h("span", { title: worst ? `${n[worst]} ${worst}` : "objects" }, worst ? badge(worst, number(n[worst])) : h("span.faint", number(n.healthy + n.unknown))));
  }));
}

export const objects = {
  load: (query) => get("objects", { ...query, limit: size }),
  controls: (query, page) => h("div.filters", search("objects", query, "Search IDs and files"),
    choice(query, "Kind", page?.kinds ?? []), choice(query, "Health", ["failed", "progressing", "unknown", "healthy"])),
  render: (_, query, page) => h("div.split", namespaces(page, query), h("section.card",
    h("div.head", h("h2", count(page.matching, "object")), pager("objects", query, page.matching, size)),
    !page.matching && h("p.pad.faint", "No object matches."),
    h("ul.rows", page.objects.map((o) => row(badge(o.health.condition), [
      objectLink(o.id), !["applied", o.health.condition].includes(o.state) && h("span.faint", ` ${o.state}`), o.health.reason && h("p.faint.text", o.health.reason),
    ], place(o)))))),
};

const mentions = (record, id) => [record.changes, record.problems, record.release?.workloads].some((items) => items?.some((item) => item.id === id)) || record.detail?.startsWith(`${id}: `);

export const object = {
  tab: "objects",
  load: ({ id }) => Promise.all([get("explain", { id }), get("history")]),
  render(s, _, [e, history]) {
    const facts = {
      "App": e.app,
      "File": e.file ? [place(e), e.unit !== e.file && [", through ", h("code", e.unit)]] : e.unit && ["none now; it was in ", h("code", e.unit)],
      "Chart of": e.fromChartOf && objectLink(e.fromChartOf),
      "State": [e.state, e.detail && `: ${e.detail}`],
      "Health": e.health && [badge(e.health.condition), " ", e.health.reason],
      "Last applied": e.lastApplied && [commit(e.lastApplied), h("span.faint", " · ", ago(e.lastApplied.at, s.now))],
      "Depends on": e.dependsOn?.map((id) => h("p", objectLink(id))),
      "Helm release": e.helmRelease && `${e.helmRelease.namespace}/${e.helmRelease.release}, ${e.helmRelease.chart ?? "no chart yet"}`,
    };
    return [
      h("section.card", h("div.head", h("h2", e.id)), h("dl.pad", Object.entries(facts).map(([name, value]) => value && [h("dt", name), h("dd.text", value)]))),
      list("Problems", e.problems, problemRow),
      list("Drift", e.drift, driftRow),
      list("History", history.records?.filter((record) => mentions(record, e.id)), (record) => recordRow(record, s.now, e.id)),
    ];
  },
};
