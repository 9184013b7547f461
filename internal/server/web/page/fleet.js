// All apps, by cluster and namespace, the worst first.
import { appsOf, isReady, ownCluster, tones } from "./apps.js";
import { cached } from "./cache.js";
import { h } from "./dom.js";
import { choice, search } from "./filters.js";
import { fold } from "./folds.js";
import { count, joined, matcher, number, shortRevision } from "./format.js";
import { graphCard, withNeeds } from "./graph.js";
import { ago, appLink, badge, card, commit, empty, footer, row, spaced } from "./parts.js";
import { narrowed } from "./route.js";
import { approveButton } from "./sync.js";

// More apps than this that wait for the same ones get one row between them.
const mostWaiting = 3;

// stateLinks count the apps by state. Each narrows the lists to its own, or widens them again.
export function stateLinks(status, query) {
  const states = Map.groupBy(appsOf(status).values(), (app) => app.state);
  return h("p.states", [...states].map(([state, apps]) => {
    const current = query.state === state;
    const href = narrowed({ state: current ? "" : state, needs: "" });
    const label = badge(tones[state], `${number(apps.length)} ${state}`);
    return h("a", { key: state, href, "aria-current": current && "true" }, label);
  }));
}

export function fleetLists(status, query) {
  const all = appsOf(status);
  const apps = [...all.values()];
  const found = apps.filter(filterOf(query));
  const troubled = found.filter((app) => app.state !== "ready");
  const blocks = (name) => !all.has(name) || !isReady(all.get(name));
  const blocked = troubled.filter((app) => app.waiting && app.dependsOn.some(blocks));
  return {
    filters: apps.length > 0 && filters(apps, query),
    troubled: found.length > 0 ? troubledCard(troubled, status, query) : apps.length > 0 && empty("No app matches."),
    waits: graphCard("What waits for what", withNeeds(blocked, all), all),
    ready: readyCard(found.filter((app) => app.state === "ready")),
  };
}

function filters(apps, query) {
  const values = (name) => [...new Set(apps.map((app) => app[name]))].sort();
  const clusters = values("cluster");
  return h("div.filters",
    search(query, "Search apps, labels, paths and causes"),
    (clusters.length > 1 || query.cluster) && choice(query, "Cluster", clusters),
    choice(query, "Namespace", values("namespace")),
    query.needs && h("a.button", { href: narrowed({ needs: "" }) }, `Only those that need ${query.needs} ✕`));
}

function filterOf(query) {
  const matches = matcher(query.q);
  const needs = query.needs?.split(",") ?? [];
  const labels = (app) => Object.entries(app.labels ?? {}).map(([name, value]) => `${name}=${value}`);
  return (app) => ["state", "cluster", "namespace"].every((name) => !query[name] || app[name] === query[name]) &&
    (!query.behind || app.blockers.some((blocker) => blocker.name === query.behind)) &&
    needs.every((name) => app.dependsOn.includes(name)) &&
    (!query.q || matches(app.name, app.cluster, app.path, app.source, app.revision, app.state, app.cause, labels(app)));
}

const homeOf = (app) => joined([app.cluster !== ownCluster && app.cluster, app.namespace], " › ");

function troubledCard(apps, status, query) {
  if (apps.length === 0) return null;
  const narrow = query.q || query.state || query.namespace || query.behind;
  const behind = narrow ? new Map() : crowdsOf(apps);
  const inCrowd = new Set([...behind.values()].flat());
  const { shown, more } = fold("troubled apps", apps.filter((app) => !inCrowd.has(app)), 25);
  const syncs = lastSyncs();
  const group = ([home, members]) => h("div.group", { key: home },
    h("h3", home),
    h("ul.rows", members.map((app) => appRow(app, syncs.get(app.name), status.now))));
  const widen = query.behind && h("a", { href: narrowed({ behind: "" }) }, `Only those behind ${query.behind} ✕`);
  return card({ title: "Need attention", total: apps.length, action: widen },
    [...Map.groupBy(shown, homeOf)].map(group),
    behind.size > 0 && h("div.group", h("h3", "Held up by those above"), h("ul.rows", [...behind].map(crowdRow))),
    footer(more));
}

// crowdsOf finds the apps that only wait for another, where they are so many that they would bury the rest.
function crowdsOf(apps) {
  const listed = new Set(apps);
  const waiting = apps.filter((app) => app.state === "waiting" && listed.has(app.blockers[0]));
  const byBlocker = Map.groupBy(waiting, (app) => app.blockers[0].name);
  return new Map([...byBlocker].filter(([, crowd]) => crowd.length > mostWaiting));
}

function crowdRow([blocker, crowd]) {
  const all = h("a", { href: narrowed({ behind: blocker }) }, count(crowd.length, "app"));
  return row(blocker, badge("progressing", "waiting"), h("p", all, " wait for ", appLink(blocker)));
}

// lastSyncs gives the newest sync of each app that is among the fleet's newest records.
function lastSyncs() {
  const records = cached("history", {}, 10).answer?.records ?? [];
  return new Map(records.filter((record) => record.kind === "sync").toReversed().map((record) => [record.app, record]));
}

function appRow(app, lastSync, now) {
  const effect = app.holdsUp > 0 && h("span.tone.progressing", `holds up ${count(app.holdsUp, "app")}`);
  const waitsFor = app.blockers.map((blocker, i) => [i > 0 && ", ", appLink(blocker.name), ` (${blocker.state})`]);
  const aside = app.pending?.awaits === "approval" ? approveButton(app.pending, app.name) : shortRevision(app.revision);
  return row(app.name, badge(app.tone, app.state), [
    h("p", spaced(appLink(app.name), app.path && h("code.faint", app.path), effect)),
    waitsFor.length > 0 ? h("p", "Waits for ", waitsFor) : app.cause && h("p.text.cause", app.cause),
    app.pending ? h("p.faint", commit(app.pending)) : lastSync && syncLine(lastSync, now),
  ], aside);
}

// Any of a sync's commits may be the cause, so the newest does not stand for the others.
function syncLine({ revision, commits = [], moreCommits = 0, time }, now) {
  const total = commits.length + moreCommits;
  const authors = [...new Set(commits.map((one) => one.author)), moreCommits > 0 && "others"];
  const what = total > 1 ? `${count(total, "commit")} by ${joined(authors, ", ")}` : commit(commits[0] ?? revision);
  return h("p.faint", what, " · ", ago(time, now));
}

function ownClusterFirst(a, b) {
  return (b.cluster === ownCluster) - (a.cluster === ownCluster) || a.cluster.localeCompare(b.cluster);
}

function readyCard(apps) {
  if (apps.length === 0) return null;
  const homes = Map.groupBy(apps.toSorted(ownClusterFirst), homeOf);
  const { shown, more } = fold("homes of ready apps", [...homes], 15);
  return card({ title: "Ready", total: apps.length }, h("ul.homes", shown.map(readyHome)), footer(more));
}

function readyHome([home, apps]) {
  const { shown, more } = fold(`ready in ${home}`, apps, 20);
  const chips = shown.map((app) => h("span", { key: app.name }, appLink(app.name, app.name.split("/")[1])));
  return h("li", { key: home }, h("h3", home), h("p.chips", chips, more));
}
