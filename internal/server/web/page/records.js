// Shows the records of the history: what changed, who changed it, and the way back.
import { goBackButton } from "./controls.js";
import { h } from "./dom.js";
import { fold } from "./folds.js";
import { count, countsText, joined } from "./format.js";
import { appLink, badge, commit, objectLink, place, row, spaced, when } from "./parts.js";
import { updateText } from "./release.js";
import { currentApp, link } from "./route.js";

const stageTones = { ok: "healthy", error: "failed", warning: "progressing" };

export const changedCount = ({ counts }) => counts.created + counts.configured + counts.deleted + counts.released;

// recordRow keeps to one object if `only` is its ID.
export function recordRow(record, status, only) {
  const app = record.app ?? currentApp();
  const about = (item) => !only || item.id === only;
  const key = joined([record.app, record.kind, record.time]);
  return row(key, badge(toneOf(record), record.kind), [
    record.app && h("p", appLink(record.app)),
    record.detail ? h("p.text", record.detail) : !["repair", "drift"].includes(record.kind) && commitLines(record),
    h("p.faint", summaryOf(record)),
    record.maybe && h("p.faint", "It changed too many objects to name them all. Its diff shows whether this is one."),
    changeLines(key, record, app, only),
    record.release?.workloads?.filter(about).map((workload) => releasedLine(workload, app)),
    record.release && stages(record.release.stages),
    record.problems?.filter(about).map(problemLine),
    record.kind === "sync" && record.revision && syncActions(record, status, app, only),
  ], when(record.time, status.now));
}

function toneOf(record) {
  const verdicts = record.release?.stages.map((stage) => stage.verdict) ?? [];
  if (record.problems?.length || record.counts.failed || verdicts.includes("error")) return "failed";
  if (verdicts.includes("warning") || record.counts.waiting) return "progressing";
  return ["control", "drift"].includes(record.kind) ? "progressing" : "healthy";
}

export function commitLines(record) {
  const commits = record.commits ?? [record.revision].filter(Boolean);
  return [
    commits.map((one) => h("p.commit", commit(one))),
    record.moreCommits > 0 && h("p.faint", `and ${count(record.moreCommits, "earlier commit")}`),
  ];
}

function summaryOf(record) {
  const asked = record.kind === "sync" ? "sync asked for by" : "by";
  return joined([
    countsText(record.counts),
    record.by && `${asked} ${record.by}`,
    record.seconds > 0 && `took ${record.seconds.toFixed(2)} s`,
  ]);
}

// A record has only the first of its changes in full, and the IDs of some more.
function namedChanges(record) {
  const others = Object.entries(record.others ?? {}).flatMap(([action, ids]) => {
    return ids.split("\n").filter(Boolean).map((id) => ({ id, action }));
  });
  return [...(record.changes ?? []), ...others];
}

function changeLines(key, record, app, only) {
  const line = (change) => h("p", { key: change.id },
    objectLink(change.id, app), ` ${change.action}`, change.detail && h("span.faint", `: ${change.detail}`));
  const named = namedChanges(record);
  if (only) return named.filter((change) => change.id === only).map(line);

  const { shown, more } = fold(key, named, 5);
  const total = record.kind === "drift" ? record.counts.skipped : changedCount(record);
  const unnamed = total - named.length;
  const rest = unnamed > 0 && h("p.faint", `The history does not name ${count(unnamed, "other object")}.`);
  return [shown.map(line), more, rest];
}

function releasedLine(workload, app) {
  return h("p", objectLink(workload.id, app), " ", h("span.faint", workload.updates?.map(updateText).join("; ")));
}

const problemLine = (problem) => h("p.failed.tone.text", spaced(place(problem), problem.id, problem.message));

// stages shows the three facts of a release, those that it has not come to as well.
function stages(reached) {
  const mark = (name) => {
    const stage = reached.find((one) => one.name === name);
    return badge(stageTones[stage?.verdict] ?? "unknown", stage && stage.verdict !== "ok" ? `not ${name}` : name);
  };
  const doubts = reached.filter((stage) => stage.verdict !== "ok" && stage.detail);
  return [
    h("p.stages", ["committed", "applied", "healthy"].map(mark)),
    doubts.map((stage) => h("p.faint.text", stage.detail)),
  ];
}

function syncActions(record, status, app, only) {
  const diff = link("changes", { app, commit: record.revision.commit, from: record.from, id: only });
  return h("p.actions", h("a.button.small.diff", { href: diff }, "Diff"), undoButton(record, status, app));
}

// undoButton pins the commit before a sync. One that itself went back brought no commits, and has no such button.
export function undoButton(record, status, app) {
  return record.from && record.commits && record.from !== status.synced?.commit && goBackButton(app, record.from);
}
