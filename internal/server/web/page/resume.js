// Shows the suspensions, the pin and the freeze, and ends one of them or all.
import { get, post } from "./api.js";
import { isFleet } from "./apps.js";
import { changeControls } from "./controls.js";
import { ask } from "./dialog.js";
import { previewOf, warning } from "./diff.js";
import { h } from "./dom.js";
import { fold } from "./folds.js";
import { clock, count, joined, short } from "./format.js";
import { actionButton } from "./identity.js";
import { isAboutControls } from "./rows.js";

// controlsOf lists those of a status. Each has `app` if it is one app's own.
function controlsOf(status) {
  const own = status.app ? status.apps[0].controls ?? {} : {};
  const isOwn = ({ since }) => own.suspensions?.some((one) => one.since === since);
  return [
    ...(status.suspensions ?? []).map((one) => suspension(one, isOwn(one) ? status.app : undefined)),
    status.pin && pin(status.pin, status.app),
    status.freeze && freeze(status.freeze, own.freeze?.since === status.freeze.since ? status.app : undefined),
  ].filter(Boolean);
}

function suspension(note, app) {
  const what = note.namespace ? `Namespace ${note.namespace} is suspended` : "Suspended";
  return { kind: "suspension", app, note, what };
}

function pin(note, app) {
  return { kind: "pin", app, note, what: `Pinned at ${short(note.commit)}` };
}

const freeze = (note, app) => ({ kind: "freeze", app, note, what: "Frozen" });

function describe({ what, note }) {
  const { by, since, until, reason } = note;
  const how = joined([what, by && `by ${by}`, `since ${clock(since)}`, until && `until ${clock(until)}`], " ");
  return joined([how, reason], ": ");
}

// endedByResume is all that a resume would end: in a fleet, each app's own too, and for one app, only its own.
function endedByResume(status) {
  const shown = controlsOf(status).filter((control) => control.kind !== "freeze" && control.app === status.app);
  if (!isFleet(status)) return shown;
  return [...shown, ...status.apps.flatMap(({ name, controls = {} }) => pinAndSuspensions(controls, name))];
}

function pinAndSuspensions(controls, app) {
  const suspensions = (controls.suspensions ?? []).map((one) => suspension(one, app));
  return controls.pin ? [...suspensions, pin(controls.pin, app)] : suspensions;
}

export const canResume = (status) => endedByResume(status).length > 0;

export function controlLines(status) {
  return controlsOf(status).map((control) => h("div.control", { key: `${control.kind} ${control.note.since}` },
    h("p.tone.progressing.text", status.app && !control.app && "All apps: ", describe(control)),
    endButton(control, status)));
}

function endButton(control, status) {
  const attributes = { app: control.app ?? "", style: `small end-${control.kind}`, type: "button" };
  return actionButton(`End this ${control.kind}…`, attributes, () => endOne(control, Boolean(status.apps)));
}

function endOne(control, inFleet) {
  const { app, kind } = control;
  const forAllApps = inFleet && !app;
  ask({
    title: `End this ${kind}${forAllApps ? " of all apps" : ""}?`,
    verb: `End the ${kind}`,
    wide: true,
    load: () => statusAndPreview(app, kind === "pin"),
    body: ({ status, preview }) => [
      h("p.text", describe(control)),
      kind === "freeze" && forAllApps && h("p", "Each app's own freeze ends too."),
      kind === "suspension" && stayingLine(status, control),
      kind === "freeze" ? waitingLine(status) : consequences(status, preview, control.note.namespace),
    ],
    submit: (_, { status }) => changeControls(app, changeThatEnds(control, status), `The ${kind} has ended.`),
  });
}

function changeThatEnds({ kind, note }, status) {
  if (kind === "freeze") return { unfreeze: true };
  if (kind === "suspension") return { resume: { only: { namespace: note.namespace, since: note.since } } };
  // The daemon refuses if another pin has replaced the one that was shown.
  return { resume: { pinOnly: true, seen: { suspensions: status.suspensions, pin: note } } };
}

// resumeAll tells the daemon what was shown, so that it refuses if a colleague has added a control since.
export function resumeAll(app) {
  ask({
    title: "Resume?",
    verb: "End all of these",
    wide: true,
    load: async () => withUnlisted(await statusAndPreview(app, true)),
    allows: ({ status, unlisted }) => canResume(status) || unlisted.length > 0,
    body: ({ status, preview, unlisted }) => [
      endingList(status),
      unlisted.flatMap((controls) => pinAndSuspensions(controls)
        .map((control) => h("p.text", `${controls.app ?? "An app"} (not running): `, describe(control)))),
      consequences(status, preview),
    ],
    submit: (_, { status, unlisted }) => changeControls(app, { resume: seenIn(status, unlisted) }, "Resumed."),
  });
}

// withUnlisted adds the controls that a fleet's status lacks, which are those of the apps that are not running.
async function withUnlisted(loaded) {
  if (!isFleet(loaded.status)) return { ...loaded, unlisted: [] };
  const { ended = [] } = await post("controls", undefined, { resume: { dryRun: true } });
  const listed = new Set(endedByResume(loaded.status).map((control) => control.note.since));
  const isUnlisted = (controls) => pinAndSuspensions(controls).some((control) => !listed.has(control.note.since));
  return { ...loaded, unlisted: ended.filter(isUnlisted) };
}

function seenIn(status, unlisted) {
  const seen = { suspensions: status.suspensions, pin: status.pin };
  if (!isFleet(status)) return { seen };
  return { seen, seenApps: [...status.apps.map((app) => app.controls).filter(Boolean), ...unlisted] };
}

// statusAndPreview reads the controls afresh, and has a dry run made. One of every app of a fleet would take too long.
async function statusAndPreview(app, endsPin) {
  const status = await get("status", { app, brief: true });
  if (isFleet(status)) return { status };
  const query = endsPin && status.pin ? { for: "pin", revision: "HEAD" } : { for: "sync" };
  try {
    const { previews } = await get("preview", { app, ...query }, 60);
    return { status, preview: previews[0] };
  } catch (error) {
    return { status, preview: { error } };
  }
}

function endingList(status) {
  const { shown, more } = fold("controls to end", endedByResume(status), 20);
  if (shown.length === 0) return h("p", "There is nothing to end now.");
  const line = (control) => h("div.control",
    h("p.text", isFleet(status) && `${control.app ?? "All apps"}: `, describe(control)),
    shown.length > 1 && endButton(control, status));
  return h("div.stack.ending", shown.map(line), more);
}

function stayingLine(status, ending) {
  const others = controlsOf(status).filter((control) => control.note.since !== ending.note.since);
  return others.map((control) => warning(`This stays: ${describe(control)}`));
}

function waitingLine(status) {
  const frozen = status.pending?.filter((pending) => pending.awaits === "freeze") ?? [];
  if (frozen.length === 0) return h("p", "No commit waits for it.");
  return h("p", `${count(frozen.length, "waiting commit")} may then go ahead.`);
}

function consequences(status, preview, namespace) {
  const undone = h("p.faint", "Edits made by hand meanwhile will be undone.");
  if (!preview) {
    const total = (name) => status[name].length + (status.omitted?.[name] ?? 0);
    return [undone, h("p", `Skipped now in all apps: ${count(total("skipped"), "object")}. Drifted: ${total("drift")}.`)];
  }
  if (preview.error) return [undone, warning(`The changes cannot be shown: ${preview.error.message}`)];
  if (!namespace) return [undone, previewOf(withoutControls(preview))];
  const covered = ({ id }) => id.startsWith(`${namespace}:`) || id.endsWith(`:namespace/${namespace}`);
  const changes = preview.changes.filter(covered);
  return [undone, previewOf({ ...withoutControls(preview), changes, counts: {} })];
}

// A dry run warns of the controls, which the form has already listed.
function withoutControls(preview) {
  return { ...preview, problems: preview.problems.filter((problem) => !isAboutControls(problem)) };
}
