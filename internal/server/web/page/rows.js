// A row for each thing that keeps a cluster from being equal to git.
import { h } from "./dom.js";
import { clock, joined, short } from "./format.js";
import { appLink, badge, objectLink, place, row, spaced } from "./parts.js";

export const isError = (problem) => problem.severity === "error";
// isAboutControls holds for a problem that a sync makes of a suspension or a pin. Only its hint tells it from others.
export const isAboutControls = (problem) => Boolean(problem.hint?.includes("weir resume"));
export const problemKey = (problem) => joined([problem.file, problem.id, problem.message]);

// subject links to what a problem is about. One of Flux's resources is spelt "Kind namespace/name".
function subject({ id, app }) {
  const [kind, name] = id.split(" ");
  if (!name) return objectLink(id, app);
  return kind === "Kustomization" ? appLink(name) : h("code", id);
}

export function problemRow(problem) {
  const mark = isError(problem) ? badge("failed", "error") : badge("progressing", "warning");
  return row(joined([problem.app, problem.file, problem.id]), mark, [
    h("p", spaced(problem.app && appLink(problem.app), place(problem), problem.id && subject(problem))),
    h("p.text", problem.message),
    problem.hint && h("p.faint.text", problem.hint),
  ]);
}

export function driftRow(drift) {
  const who = drift.managers && `by ${drift.managers.join(", ")}`;
  return row(joined([drift.app, drift.id]), badge("progressing", drift.kind), [
    h("p", spaced(drift.app && appLink(drift.app), objectLink(drift.id, drift.app))),
    h("p", joined([drift.fields?.join(", "), who], " ")),
  ]);
}

export function changeRow(change) {
  return row(joined([change.app, change.id]), badge("progressing", change.action), [
    h("p", spaced(change.app && appLink(change.app), place(change), objectLink(change.id, change.app))),
    h("p", change.detail),
  ]);
}

export function unhealthyRow(rollout) {
  return row(joined([rollout.app, rollout.id]), badge(rollout.condition), [
    h("p", spaced(rollout.app && appLink(rollout.app), objectLink(rollout.id, rollout.app))),
    h("p.text", rollout.reason),
  ]);
}

export function pendingText(pending) {
  const opens = pending.opens && `it goes ahead at ${clock(pending.opens)}`;
  return joined([`Commit ${short(pending.commit)} waits: ${pending.detail}`, opens], "; ");
}

export function problemText(problem) {
  const where = joined([problem.file, problem.line], ":");
  return joined([joined([problem.app && `[${problem.app}]`, where, problem.id], " "), problem.message], ": ");
}
