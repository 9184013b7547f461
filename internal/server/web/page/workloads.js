// The workloads, with the images that they run, that git wants, and that are available.
import { cached } from "./cache.js";
import { h } from "./dom.js";
import { offsetOf, pager, search } from "./filters.js";
import { count, joined, matcher } from "./format.js";
import { placeholder, refusal } from "./identity.js";
import { appLink, badge, facts, list, objectLink, row, spaced } from "./parts.js";
import { recordRow } from "./records.js";
import { promoteButton, rollBackButton } from "./release.js";
import { currentApp } from "./route.js";
import { available, scanPolicies } from "./scans.js";

const size = 50;
const ranks = ["failed", "progressing", "unknown", "healthy"];

// The list of all apps' workloads is long, so it is asked for less often.
export const workloadsOf = (app, version) => cached("workloads", { app }, app ? 3 : 5, version);

export const workloads = {
  render(status, query) {
    const { answer, failure } = workloadsOf(query.app, status.synced?.commit);
    if (!answer) return placeholder(failure, "Reading the workloads…");

    const found = worstFirst(answer.workloads, matcher(query.q));
    // With Flux v2, registries are scanned by its own resources.
    const scans = !status.apps && scanPolicies(answer.workloads, status);
    const offset = offsetOf(query);
    return [
      h("div.filters", search(query, "Search workloads and images")),
      latestReleases(status, query.app),
      h("section.card",
        h("div.head", h("h2", count(found.length, "workload")), pager(query, found.length, size)),
        failure && refusal(failure),
        h("ul.rows", found.slice(offset, offset + size).map((workload) => workloadRow(workload, status, scans)))),
    ];
  },
};

function worstFirst(all, matches) {
  const rank = (workload) => ranks.indexOf(workload.health?.condition ?? "unknown");
  return all
    .filter((workload) => matches(workload.id, workload.app, workload.containers.map((container) => container.image)))
    .sort((a, b) => rank(a) - rank(b));
}

function latestReleases(status, app) {
  const records = cached("history", { app }, 3).answer?.records;
  const releases = records?.filter((record) => record.release);
  return list("Latest releases", releases, (record) => recordRow(record, status), { size: 3 });
}

function workloadRow(workload, status, scans) {
  const { id, health, state, detail } = workload;
  const app = workload.app ?? currentApp();
  const stateTone = state === "failed" || workload.unrendered ? "failed" : "progressing";
  const marks = ["automated", "locked", "ignored"].filter((mark) => workload[mark]);
  // An app of a fleet commits only if it has a policy for delivery.
  const commits = !workload.fromChartOf && !workload.unrendered &&
    (!status.apps || workload.promoteTo || workload.autoRollback);
  return row(joined([workload.app, id]), badge(health?.condition ?? "unknown"), [
    h("p", spaced(objectLink(id, app), workload.app && appLink(workload.app), h("span.faint", marks.join(", ")))),
    health?.reason && h("p.faint.text", health.reason),
    state !== "applied" && h(`p.text.tone.${stateTone}`, joined([state, detail], ": ")),
    workload.containers.map((container) => containerFacts(workload, container, scans)),
  ], commits && h("div.actions", rollBackButton(id, app), workload.promoteTo && promoteButton(id, app)));
}

// runningImage is undefined if nothing is known to run. The daemon names an image only where it is not git's.
export function runningImage(workload, container) {
  if (container.running) return container.running;
  return workload.health?.condition === "healthy" ? container.image : undefined;
}

function containerFacts(workload, container, scans) {
  const running = runningImage(workload, container);
  const name = h("span.faint", " ", joined([container.name, container.filter]));
  const wanted = workload.unrendered ? "In the cluster" : "In git";
  return facts({
    "Running": running ? [h("code", running), name] : container.notRunning && h("span.tone.failed", "nothing"),
    [wanted]: running !== container.image && [h("code", container.image), !running && name],
    "Available": scans && available(workload, container, scans),
  });
}
