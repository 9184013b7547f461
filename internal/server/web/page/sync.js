// Syncs and approves, and reports either as weir sync does.
import { get, lastEvent, postStream } from "./api.js";
import { ask, field } from "./dialog.js";
import { previewOf } from "./diff.js";
import { h } from "./dom.js";
import { count, countsText, joined, number, secondsBetween, short } from "./format.js";
import { actionButton } from "./identity.js";
import { tell } from "./notice.js";
import { isAboutControls, isError, pendingText, problemKey, problemText } from "./rows.js";
import { reload } from "./signals.js";

export async function sync(app) {
  tell("progressing", "Syncing…");
  await follow(await postStream("sync", app, {}));
}

export function approveButton(pending, app) {
  const attributes = { right: "approve", app, style: "primary approve" };
  return actionButton("Review and approve…", attributes, () => approve(app, pending.commit));
}

// approve lets through the commit that was shown, whatever has been pushed since.
function approve(app, revision) {
  ask({
    title: `Approve ${short(revision)}${app ? ` for ${app}` : ""}?`,
    verb: "Approve",
    wide: true,
    load: () => previewApproval(app, revision),
    body: (preview) => [previewOf(preview), field("A note for the history", { name: "reason", maxlength: 500 })],
    async submit({ reason }) {
      follow(await postStream("approve", app, { revision, reason }));
    },
  });
}

async function previewApproval(app, revision) {
  const { previews: [preview] } = await get("preview", { app, for: "approval", revision }, 300);
  // That it waits for approval is no news here.
  return { ...preview, pending: preview.pending?.filter((pending) => pending.awaits !== "approval") };
}

async function follow(stream) {
  const { report } = await lastEvent(stream, showStep);
  if (report) showReport(report);
  else tell("failed", "The connection was lost. The sync may have gone on.");
  reload();
}

function showStep(step) {
  const progress = step.total && `${number(step.done ?? 0)} of ${number(step.total)}`;
  tell("progressing", `Syncing: ${joined([step.name, progress], ", ")}…`);
}

function showReport(report) {
  const errors = report.problems.filter(isError);
  const summary = joined([short(report.revision?.commit), countsText(report.counts)], ": ");
  const lines = outstandingLines(report);
  if (errors.length > 0) {
    tell("failed", joined([count(errors.length, "error"), summary]), lines, whenResolved(report));
  } else if (lines.length > 0) {
    tell("progressing", joined(["Not all is as git has it", summary]), lines, whenResolved(report));
  } else {
    tell("healthy", joined(["Synced", summary], " "));
  }
}

function outstandingLines(report) {
  const explained = new Set(report.problems.map((problem) => problem.id));
  const unexplained = (changes) => changes.filter((change) => !explained.has(change.id));
  return [
    ...report.problems.map((problem) => [problemText(problem), problem.hint && h("p.faint", problem.hint)]),
    ...(report.pending ?? []).map((pending) => joined([pending.app, pendingText(pending)], ": ")),
    ...unexplained(report.waiting).map((change) => `${change.id} is waiting: it ${change.detail}`),
    ...unexplained(report.skipped).map((change) => `${change.id} skipped: ${change.detail}`),
    ...report.drift.map((drift) => `${drift.id} has drifted`),
    ...report.held.map((hold) => `The deletion of ${hold.id} is held: ${hold.detail}`),
  ];
}

// outstandingKeys takes a report or a status, which have these lists alike.
function outstandingKeys({ problems, pending = [], waiting, skipped, drift, held }) {
  const objects = [...waiting, ...skipped, ...drift, ...held];
  return [...problems.map(problemKey), ...pending.map((one) => one.commit), ...objects.map((one) => one.id)];
}

// whenResolved gives the test of whether a report is out of date. Some errors, such as a timeout, are never in a status,
// so their absence counts only once they have been seen there, or another commit has been applied since.
function whenResolved(report) {
  const errors = report.problems.filter(isError);
  const keys = new Set(errors.length > 0 ? errors.map(problemKey) : outstandingKeys(report));
  // A status has the controls themselves, and not the problems that a sync makes of them.
  const blamesControls = report.problems.some(isAboutControls);
  let seen = false;
  return (status) => {
    const controlled = blamesControls && Boolean(status.suspensions || status.pin);
    const stands = controlled || outstandingKeys(status).some((key) => keys.has(key));
    const { applied } = status;
    const movedOn = applied?.commit !== report.revision?.commit && secondsBetween(report.started, applied?.at) > 0;
    seen ||= stands;
    return !stands && (seen || movedOn);
  };
}
