import { get } from "./api.js";
import { h, svg } from "./dom.js";
import { count, empty, recordRow, short } from "./parts.js";

// plot has a bar for each sync, the newest on the right.
function plot(syncs) {
  const slots = Math.max(syncs.length, 20), longest = Math.max(...syncs.map((sync) => sync.seconds), 0.001);
  const bars = syncs.map((sync, i) => {
    const height = Math.max(sync.seconds / longest * 100, 2);
    return svg("rect", { x: String((slots - 1 - i) * 10), y: String(100 - height), width: 8, height, class: sync.problems && "failed" },
      svg("title", {}, `${short(sync.revision?.commit) ?? ""} ${sync.seconds.toFixed(2)} s`));
  });
  const summary = `${count(syncs.length, "sync")}, the longest ${longest.toFixed(2)} s`;
  return h("section.card", h("div.head", h("h2", "Time of each sync"), h("span.faint", summary)),
    h("div.pad", svg("svg", { class: "plot", viewBox: `0 0 ${slots * 10} 100`, preserveAspectRatio: "none", role: "img", "aria-label": summary }, bars)));
}

export const timeline = {
  load: () => get("history"),
  render: (s, _, { records }) => records?.length ? [
    plot(records.filter((record) => record.kind === "sync")),
    h("section.card", h("div.head", h("h2", "History")), h("ul.rows", records.map((record) => recordRow(record, s.now)))),
  ] : empty("Nothing has been synced yet."),
};
