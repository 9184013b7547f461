// Rolls a workload's images back, or promotes them. Either is a commit, whose diff is shown first.
import { lastEvent, postStream } from "./api.js";
import { ask, field } from "./dialog.js";
import { diffText, problemLines } from "./diff.js";
import { h } from "./dom.js";
import { joined, short } from "./format.js";
import { actionButton } from "./identity.js";
import { tell } from "./notice.js";
import { isError, problemText } from "./rows.js";
import { reload } from "./signals.js";

export function rollBackButton(id, app) {
  const attributes = { app, style: "small", "aria-label": `Roll back ${id}` };
  return actionButton("Roll back…", attributes, () => release("Roll back", app, { workloads: [id], rollback: true }));
}

export function promoteButton(id, app) {
  const attributes = { app, style: "small", "aria-label": `Promote ${id}` };
  return actionButton("Promote…", attributes, () => release("Promote", app, { workloads: [id], promote: {} }));
}

export function updateText(update) {
  return `${update.container ?? update.policy}: ${update.from || "none"} → ${update.to || "none"}`;
}

function release(verb, app, request) {
  ask({
    title: `${verb} ${request.workloads[0]}?`,
    verb,
    wide: true,
    load: () => dryRun(app, request),
    allows: (plan) => Boolean(plan.diff) && !plan.problems.some(isError),
    body: planBody,
    async submit({ message }, shown) {
      // The request names no image, so a commit that has come meanwhile could make it do something else.
      const now = await dryRun(app, request);
      if (updatesOf(now) !== updatesOf(shown)) throw new Error("Git has changed since this was shown. Open it again.");
      follow(await postStream("release", app, { ...request, message }));
    },
  });
}

const updatesOf = (plan) => JSON.stringify(plan.workloads.map((workload) => workload.updates));

async function dryRun(app, request) {
  const { release: plan } = await lastEvent(await postStream("release", app, { ...request, dryRun: true }));
  if (!plan) throw new Error("The connection was lost. Nothing was changed.");
  return plan;
}

function planBody(plan) {
  return [
    plan.workloads.map((workload) => h("div",
      h("code", workload.id),
      workload.updates?.map((update) => h("p", updateText(update))),
      workload.skipped && h("p.faint", workload.skipped))),
    problemLines(plan.problems),
    plan.diff && [
      h("section.change", h("h3", "weir would commit this"), diffText("release", plan.diff)),
      field("The commit's message, or none for weir's own", { name: "message", maxlength: 500 }),
    ],
  ];
}

async function follow(stream) {
  tell("progressing", "Committing…");
  const { release: report } = await lastEvent(stream);
  if (report?.done) showReport(report);
  else tell("failed", "The connection was lost. The commit may have been made.");
  reload();
}

function showReport(report) {
  const stageLine = (stage) => joined([stage.verdict === "ok" ? stage.name : `not ${stage.name}`, stage.detail], ": ");
  const lines = [...report.stages.map(stageLine), ...report.problems.map(problemText)];
  const { revision } = report;
  const headline = revision ? `${short(revision.commit)} ${revision.subject}` : "Nothing was committed.";
  if (report.problems.some(isError)) tell("failed", headline, lines);
  else tell(report.stages.every((stage) => stage.verdict === "ok") ? "healthy" : "progressing", headline, lines);
}
