import { get } from "./api.js";
import { h } from "./dom.js";
import { badge, count, list, objectLink, pager, recordRow, row, search } from "./parts.js";

const size = 50;
const retrySeconds = 5;

// kept asks again only when its key has changed, its answer is old or it has failed, and meanwhile gives the last.
function kept(seconds, ask) {
  let key, asked = 0, answer, failure, pending;
  return async (now, wait) => {
    if (!pending && (now !== key || Date.now() - asked > (failure ? retrySeconds : seconds) * 1000)) {
      key = now;
      pending = ask().then((value) => ([answer, failure] = [value]), (error) => (failure = error)).finally(() => ([pending, asked] = [undefined, Date.now()]));
    }
    if (wait) await pending;
    return { answer, failure };
  };
}

const inGit = kept(5, () => get("workloads", {}, 30));
// A scan spends the registries' allowance, and may be slow. Unless it names a workload, it covers only containers with a policy.
const scan = async (query) => new Map((await get("images", { ...query, limit: 1 }, 300)).workloads.map((w) => [w.id, { ...w, at: new Date() }]));
const scanned = kept(300, scan);
// requested has the scans that a person has asked for, by workload. They are never repeated unasked.
const requested = new Map();

async function request(id, refresh) {
  requested.set(id, { pending: true });
  refresh();
  requested.set(id, await scan({ id }).then((answer) => ({ answer }), (failure) => ({ failure })));
  refresh();
}

// finding is what a scan says of a container, unless its image or policy has changed since.
function finding({ answer, failure }, w, c) {
  const then = answer?.get(w.id), was = then?.containers.find((other) => other.name === c.name);
  if (was?.image !== c.image || was.filter !== c.filter || then.automated !== w.automated) return failure && h("span.failed.tone", failure.message);
  const { error, next, note } = was.scan;
  if (error) return h("span.failed.tone", error.message);
  const found = next && next !== c.image ? [h("code.progressing.tone", next), note && h("span.faint", ` ${note}`)] : h("span.faint", note ?? "nothing newer");
  return h("span", found, h("span.faint", ` · at ${then.at.toLocaleTimeString()}`), failure && h("span.failed.tone", ` A later scan failed: ${failure.message}`));
}

function available(w, c, scans, refresh) {
  if (w.fromChartOf) return h("span.faint", "set by the chart of ", objectLink(w.fromChartOf));
  const asking = h("span.faint", "asking the registry…");
  if (w.automated || c.filter) return finding(scans, w, c) ?? asking;
  const own = requested.get(w.id) ?? {};
  return [own.pending ? asking : finding(own, w, c) ?? h("span.faint", "not scanned, since it has no policy"), " ",
    h("button", { "aria-label": `Scan ${w.id}`, "aria-disabled": own.pending && "true", onclick: () => own.pending || request(w.id, refresh) }, "Scan")];
}

function workloadRow(w, scans, refresh) {
  const marks = [w.automated && "automated", w.locked && "locked", w.ignored && "ignored"].filter(Boolean);
  return row(badge(w.health?.condition ?? "unknown"), [objectLink(w.id),
    w.health?.reason && h("p.faint.text", w.health.reason),
    w.state !== "applied" && h(`p.text.tone.${w.state === "failed" ? "failed" : "progressing"}`, w.state, w.detail && `: ${w.detail}`), w.containers.map((c) => h("dl",
    h("dt", w.health || c.running ? "Running" : "In git"), h("dd", h("code", c.running ?? c.image), h("span.faint", ` ${c.name}`, c.filter && ` · ${c.filter}`)),
    c.running && [h("dt", "In git"), h("dd", h("code", c.image))],
    h("dt", "Available"), h("dd", available(w, c, scans, refresh))))], marks.join(", "));
}

export const workloads = {
  async load(_, s) {
    const [all, scans, history] = await Promise.all([inGit(s.synced?.commit, true), scanned(s.synced?.commit, false), get("history")]);
    if (all.failure) throw all.failure;
    return { all: all.answer.workloads, scans, history };
  },
  controls: (query) => h("div.filters", search("workloads", query, "Search workloads and images")),
  render(s, query, { all, scans, history }, refresh) {
    const words = (query.q ?? "").toLowerCase().split(/\s+/), offset = Number(query.offset ?? 0);
    const found = all.filter((w) => words.every((word) => [w.id, ...w.containers.map((c) => c.image)].join(" ").toLowerCase().includes(word)));
    return [
      list("Latest releases", history.records?.filter((record) => record.release).slice(0, 5), (record) => recordRow(record, s.now)),
      h("section.card", h("div.head", h("h2", count(found.length, "workload")), pager("workloads", query, found.length, size)),
        h("ul.rows", found.slice(offset, offset + size).map((w) => workloadRow(w, scans, refresh)))),
    ];
  },
};
