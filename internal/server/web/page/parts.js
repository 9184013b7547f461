// The pieces that several views share.
import { h } from "./dom.js";

export const number = (n) => n.toLocaleString("en-US");
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const short = (commit) => commit?.slice(0, 7);
export const link = (view, query = {}) => `#${view}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`.replace(/\?$/, "");

// ago goes by the daemon's clock, and not the browser's.
export function ago(time, now) {
  const seconds = Math.max((new Date(now) - new Date(time)) / 1000, 0);
  const [size, unit] = [[172800, "d"], [7200, "h"], [120, "min"], [0, "s"]].find(([least]) => seconds >= least);
  return h("time", { datetime: time, title: new Date(time).toLocaleString() }, `${Math.floor(seconds / Math.max(size / 2, 1))} ${unit} ago`);
}

export const badge = (tone, word = tone) => h(`span.badge.${tone}`, word);
export const objectLink = (id) => h("a.mono", { href: link("object", { id }) }, id);
export const place = ({ file, line }) => file && h("code", line ? `${file}:${line}` : file);
export const commit = (revision) => revision?.commit && h("span", h("code", short(revision.commit)), " ", revision.subject);
export const row = (mark, body, aside) => h("li", mark, h("div", body), h("div.faint", aside));

const shown = 50;

// list is a card of rows, and nothing if there are none.
export function list(title, items, toRow, action, total = items?.length) {
  if (!items?.length) return null;
  return h("section.card", h("div.head", h("h2", title, " ", h("span.faint", number(total))), action),
    h("ul.rows", items.slice(0, shown).map(toRow), total > shown && row(h("span"), h("span.faint", `and ${number(total - shown)} more`))));
}

export const empty = (text) => h("section.card", h("p.pad.faint.text", text));

export const problemRow = (p) => row(p.severity === "error" ? badge("failed", "error") : badge("progressing", "warning"), [
  p.app && h("p.faint", p.app), (p.file || p.id) && h("p", place(p), p.file && " ", p.id && objectLink(p.id)), h("p.text", p.message), p.hint && h("p.faint.text", p.hint),
]);

export const driftRow = (d) => row(badge("progressing", d.kind), [objectLink(d.id), h("p", [d.fields?.join(", "), d.managers && `by ${d.managers.join(", ")}`].filter(Boolean).join(" "))]);

// stages shows the three facts of a release, those that it has not come to as well.
export function stages(reached) {
  return h("p.stages", ["committed", "applied", "healthy"].map((name) => {
    const stage = reached.find((s) => s.name === name);
    const tone = { ok: "healthy", error: "failed", warning: "progressing" }[stage?.verdict] ?? "unknown";
    return h("span", { title: stage?.detail }, badge(tone, stage && stage.verdict !== "ok" ? `not ${name}` : name));
  }));
}

export function recordRow(record, now, only) {
  const counts = Object.entries(record.counts).filter(([, n]) => n).map(([action, n]) => `${number(n)} ${action}`).join(", ");
  const failed = record.problems?.length || record.release?.stages.some((stage) => stage.verdict === "error");
  const about = (item) => !only || item.id === only;
  return row(badge(failed ? "failed" : record.kind === "control" ? "progressing" : "healthy", record.kind), [
    h("p.text", record.detail ?? (record.kind !== "repair" && commit(record.revision))),
    h("p.faint", [record.app, counts, record.by && `by ${record.by}`, record.seconds > 0 && `took ${record.seconds.toFixed(2)} s`].filter(Boolean).join(" · ")),
    record.changes?.filter(about).slice(0, 5).map((c) => h("p", objectLink(c.id), ` ${c.action}`, c.detail && h("span.faint", `: ${c.detail}`))),
    record.release?.workloads?.filter(about).map((w) => h("p", objectLink(w.id), w.updates?.map((u, i) => h("span.faint", `${i ? ";" : ""} ${u.container ?? u.policy}: ${u.from || "none"} → ${u.to || "none"}`)))),
    record.release && stages(record.release.stages),
    record.problems?.filter(about).map((p) => h("p.failed.tone.text", place(p), p.file && " ", p.message)),
  ], ago(record.time, now));
}

export function pager(view, query, total, size) {
  const offset = Number(query.offset ?? 0);
  const go = (label, to, can) => h("button", { "aria-disabled": !can && "true", onclick: () => can && (location.hash = link(view, { ...query, offset: to })) }, label);
  return total > size || offset > 0 ? h("div.actions", h("span.faint", `${number(Math.min(offset + 1, total))}–${number(Math.min(offset + size, total))}`),
    go("Previous", Math.max(offset - size, 0), offset > 0), go("Next", offset + size, offset + size < total)) : null;
}

// narrow changes one filter, with no new entry in the browser's history for each key that is typed.
export const narrow = (view, name) => (event) => {
  const query = Object.fromEntries(new URLSearchParams(location.hash.split("?")[1]));
  location.replace(link(view, { ...query, offset: "", [name]: event.target.value }));
};

export const search = (view, query, label) => h("input", { type: "search", placeholder: label, "aria-label": label, value: query.q, oninput: narrow(view, "q") });
