// The history, with a plot of how long the syncs took.
import { get } from "./api.js";
import { h, svg } from "./dom.js";
import { choice, search } from "./filters.js";
import { count, matcher } from "./format.js";
import { card, empty, list } from "./parts.js";
import { recordRow } from "./records.js";

export const timeline = {
  load: (query) => get("history", { app: query.app }),
  render(status, query, { records }) {
    if (!records?.length) return empty("Nothing has been synced yet.");
    const matches = matcher(query.q);
    const found = records.filter((record) => (!query.kind || record.kind === query.kind) && matches(wordsOf(record)));
    const kinds = new Set(records.map((record) => record.kind));
    return [
      h("div.filters", search(query, "Search commits, people and objects"), choice(query, "Kind", kinds)),
      plot(found.filter((record) => record.kind === "sync")),
      list("History", found, (record) => recordRow(record, status), { size: 50 }) ?? empty("No record matches."),
    ];
  },
};

function wordsOf(record) {
  const commits = record.commits ?? [record.revision ?? {}];
  return [
    record.app, record.by, record.detail,
    ...commits.flatMap((one) => [one.commit, one.subject, one.author]),
    ...(record.changes ?? []).map((change) => change.id),
    ...Object.values(record.others ?? {}),
  ];
}

// plot has a bar for each sync, the newest on the right.
function plot(syncs) {
  if (syncs.length === 0) return null;
  const slots = Math.max(syncs.length, 20);
  const longest = Math.max(...syncs.map((sync) => sync.seconds), 0.001);
  const bars = syncs.map((sync, i) => {
    const height = Math.max((sync.seconds / longest) * 100, 2);
    const x = (slots - 1 - i) * 10;
    return svg("rect", { x, y: 100 - height, width: 8, height, class: sync.problems && "failed" });
  });
  const summary = `${count(syncs.length, "sync")}, the longest ${longest.toFixed(2)} s`;
  const frame = {
    class: "plot", viewBox: `0 0 ${slots * 10} 100`, preserveAspectRatio: "none", role: "img", "aria-label": summary,
  };
  return card({ title: "Time of each sync", action: h("span.faint", summary) }, h("div.pad", svg("svg", frame, bars)));
}
