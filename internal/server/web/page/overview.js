// The first view: of one app, or of a fleet.
import { appsOf, isFleet } from "./apps.js";
import { cached } from "./cache.js";
import { h } from "./dom.js";
import { fleetLists, stateLinks } from "./fleet.js";
import { count, joined, number, shortRevision } from "./format.js";
import { graphCard, withNeeds } from "./graph.js";
import { ago, appLink, badge, commit, facts, list, objectLink, row, spaced, when } from "./parts.js";
import { heldList } from "./prune.js";
import { changedCount, recordRow } from "./records.js";
import { controlLines } from "./resume.js";
import { link } from "./route.js";
import { changeRow, driftRow, pendingText, problemRow, unhealthyRow } from "./rows.js";
import { approveButton } from "./sync.js";
import { verdict } from "./verdict.js";

export const overview = {
  render: (status, query) => (isFleet(status) ? fleetOverview(status, query) : appOverview(status)),
};

function fleetOverview(status, query) {
  const { filters, troubled, waits, ready } = fleetLists(status, query);
  const narrowed = ["q", "state", "cluster", "namespace", "needs", "behind"].some((name) => query[name]);
  // An app's own problems are in its row, and on its page.
  const shared = status.problems.filter((problem) => !problem.app && !problem.id?.startsWith("Kustomization "));
  return [
    headline(status, stateLinks(status, query), status.leading && fleetTotals(status)),
    filters,
    !narrowed && list("Problems", shared, problemRow, { size: 3 }),
    troubled,
    waits,
    !narrowed && [heldList(status), driftList(status)],
    ready,
    !narrowed && [resourceList("Helm releases", status.releases), resourceList("Sources", status.sources)],
  ];
}

function appOverview(status) {
  const omitted = status.omitted ?? {};
  return [
    headline(status, appFacts(status), status.pending?.map((pending) => waitingCommit(pending, status.app))),
    status.synced && (status.leading || status.unreachable) && tiles(status),
    list("Problems", status.problems, problemRow, { omitted: omitted.problems }),
    list("Not healthy", status.unhealthy, unhealthyRow),
    heldList(status),
    latestChanges(status),
    status.app && neighbours(status.app),
    list("Waiting or skipped", [...status.waiting, ...status.skipped], changeRow, {
      omitted: (omitted.waiting ?? 0) + (omitted.skipped ?? 0),
    }),
    driftList(status),
    list("Helm releases", status.helmReleases, helmRow),
    resourceList("Helm releases", status.releases),
    resourceList("Sources", status.sources),
  ];
}

function headline(status, ...details) {
  const [tone, words] = verdict(status);
  return h(`section.card.verdict.${tone}`, { key: "verdict" }, h("h2", words), details, controlLines(status));
}

function fleetTotals({ apps, objects, health, sources }) {
  const unhealthy = h("a", { href: link("objects", { health: "failed" }) }, `${number(health.failed)} not healthy`);
  return h("p.faint",
    `${count(apps.length, "app")} from ${count(sources.length, "source")}, with ${count(objects.total, "object")}`,
    health.failed > 0 && [", ", unhealthy]);
}

function appFacts(status) {
  const { synced, applied, now } = status;
  const app = status.app && appsOf(status).get(status.app);
  return facts({
    "Cause": app && ["failed", "unhealthy", "waiting"].includes(app.state) && app.cause,
    "Not fully applied": synced && synced.commit !== applied?.commit && commit(synced),
    "Fully applied": applied && [commit(applied), h("span.faint", " · ", when(applied.at, now))],
    "Repo": joined([status.repo, status.ref, ...status.paths.filter((path) => path !== ".")]),
    "Cluster": status.apps?.[0].cluster,
    "Made by": app?.parent && app.parent !== app.name && appLink(app.parent),
  });
}

function waitingCommit(pending, app) {
  return h("div.control", { key: "pending" },
    h("div", h("p.tone.progressing.text", pendingText(pending)), h("p", commit(pending))),
    pending.awaits === "approval" && approveButton(pending, app));
}

function tiles(status) {
  const { objects, health, fetched, watches, now } = status;
  const oldest = watches.map((watch) => watch.heard).filter(Boolean).sort((a, b) => new Date(a) - new Date(b))[0];
  const watchCount = count(watches.length, "watch", "watches");
  const applied = h("a", { href: link("objects") }, `${number(objects.applied)} applied`);
  return h("div.tiles",
    tile("Objects", applied, otherCounts(objects, ["failed", "waiting", "skipped"])),
    tile("Health", `${number(health.healthy)} healthy`, otherCounts(health, ["failed", "progressing", "unknown"])),
    tile("Git fetched", fetched ? ago(fetched.at, now) : "never", status.running.map(stepText).join("; ")),
    tile("Cluster seen", oldest ? ago(oldest, now) : "not yet", `oldest of ${watchCount}`));
}

const tile = (name, figure, rest) => h("div.card", h("span.faint", name), h("strong", figure), h("span.faint", rest));
const stepText = (step) => (step.total ? `${step.name}, ${step.done ?? 0} of ${step.total}` : step.name);

function otherCounts(counts, words) {
  const one = (word) => h(word === "failed" ? "span.tone.failed" : "span", `${number(counts[word])} ${word}`);
  return words.filter((word) => counts[word]).map((word, i) => [i > 0 && ", ", one(word)]);
}

// latestChanges answers who changed the app, and has the way back.
function latestChanges(status) {
  const { answer } = cached("history", { app: status.app }, 3, status.synced?.commit);
  const matters = (record) => record.kind === "sync" && (changedCount(record) > 0 || record.problems);
  const latest = answer?.records?.filter(matters).slice(0, 2);
  const action = h("a", { href: link("timeline") }, "All history");
  return list("Latest changes", latest, (record) => recordRow(record, status), { action });
}

// neighbours draws what an app needs, and what needs it. Only the status of all apps has those.
function neighbours(name) {
  const { answer } = cached("status", { brief: true }, 5);
  const all = answer && appsOf(answer);
  if (!all?.has(name)) return null;
  const dependents = [...all.values()].filter((app) => app.dependsOn.includes(name));
  return graphCard("Dependencies", [...new Set([...withNeeds([all.get(name)], all), ...dependents])], all);
}

function driftList(status) {
  return list("Drift that is not repaired", status.drift, driftRow, { omitted: status.omitted?.drift });
}

function helmRow(release) {
  return row(release.id, badge(release.health.condition), [
    h("p", spaced(objectLink(release.id), release.chart && h("span.faint", release.chart))),
    release.health.reason && h("p.faint.text", release.health.reason),
  ], release.phase);
}

function resourceList(title, resources) {
  const worstFirst = resources?.toSorted((a, b) => (a.ready === "True") - (b.ready === "True"));
  return list(title, worstFirst, resourceRow, { size: 10 });
}

function resourceRow(resource) {
  return row(`${resource.kind} ${resource.name}`, resourceMark(resource), [
    h("p", h("code", resource.name), " ", h("span.faint", resource.kind)),
    resource.ready !== "True" && h("p.text", resource.message),
  ], shortRevision(resource.revision));
}

function resourceMark({ suspended, waiting, ready }) {
  if (suspended) return badge("unknown", "suspended");
  if (waiting) return badge("progressing", "waiting");
  return ready === "True" ? badge("healthy", "ready") : badge("failed");
}
