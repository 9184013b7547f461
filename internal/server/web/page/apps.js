// Works out from a fleet's status how each app stands, and what it waits for.
import { count, number, shortRevision } from "./format.js";
import { isError, pendingText, problemText } from "./rows.js";

// tones has every state of an app, the worst first.
export const tones = {
  "failed": "failed",
  "unhealthy": "failed",
  "to approve": "progressing",
  "waiting": "progressing",
  "held back": "progressing",
  "pinned": "progressing",
  "suspended": "unknown",
  "warning": "progressing",
  "rolling out": "progressing",
  "ready": "healthy",
};

const ranks = Object.keys(tones);
const collator = new Intl.Collator("en", { numeric: true });

export const ownCluster = "this cluster";
export const isFleet = (status) => Boolean(status.apps) && !status.app;
export const byName = (a, b) => collator.compare(a.name, b.name);
export const worstFirst = (a, b) => a.rank - b.rank || b.holdsUp - a.holdsUp || byName(a, b);

// A status is drawn many times, and judged once.
const judged = new WeakMap();

// appsOf gives the apps of a status by name, the worst first.
export function appsOf(status) {
  if (!judged.has(status)) judged.set(status, judgeAll(status));
  return judged.get(status);
}

function judgeAll(status) {
  const byApp = (items = []) => Map.groupBy(items, (item) => item.app ?? status.app);
  const lists = {
    problems: byApp(status.problems), pending: byApp(status.pending),
    held: byApp(status.held), unhealthy: byApp(status.unhealthy),
  };
  const apps = new Map(status.apps.map((resource) => [resource.name, judge(resource, lists)]));
  for (const app of apps.values()) {
    app.blockers = app.waiting ? blockersOf(app, apps) : [];
    for (const blocker of app.blockers) blocker.holdsUp++;
  }
  return new Map([...apps.values()].sort(worstFirst).map((app) => [app.name, app]));
}

function judge(resource, lists) {
  const own = (name) => lists[name].get(resource.name) ?? [];
  const app = {
    ...resource,
    namespace: resource.name.split("/")[0],
    cluster: resource.cluster?.replace(/^https:\/\//, "") ?? ownCluster,
    dependsOn: resource.dependsOn ?? [],
    problems: own("problems"),
    pending: own("pending")[0],
    held: own("held"),
    unhealthy: lists.unhealthy.get(resource.name) ?? [resource.unhealthy].filter(Boolean),
    holdsUp: 0,
  };
  const [state, cause] = stateOf(app);
  return { ...app, state, cause, tone: tones[state], rank: ranks.indexOf(state) };
}

// stateOf gives the state, and its cause. The lists of a status are cut, so each cause has a fallback.
function stateOf(app) {
  // An error that names no file or object, such as that of a failed preflight, is only the effect of another.
  const error = app.problems.find((problem) => isError(problem) && (problem.file || problem.id));
  const suspension = app.controls?.suspensions?.[0];
  // An app that it has made has a row of its own, with the cause.
  const failedChildren = app.unhealthy.filter((one) => one.condition === "failed" && isApp(one)).length;
  // A rollout whose container keeps failing is only progressing until its deadline, and needs a person now.
  const crashing = app.unhealthy.find((one) => one.retrying && !isApp(one));
  if (app.suspended) return ["suspended", "Its spec.suspend is set."];
  if (app.reason === "Suspended") return ["suspended", app.message];
  if (app.ready === "False" && !app.waiting) return ["failed", error ? causeOf(error) : app.message];
  if (app.health?.failed > failedChildren) return ["unhealthy", healthCause(app, "failed")];
  if (crashing) return ["unhealthy", `${crashing.id}: ${crashing.reason}`];
  if (app.pending) return [app.pending.awaits === "approval" ? "to approve" : "held back", pendingText(app.pending)];
  if (app.ready !== "True" || app.waiting) return ["waiting", waitingCause(app)];
  if (app.controls?.pin) return ["pinned", app.controls.pin.reason];
  if (suspension) return ["suspended", suspension.reason];
  if (app.problems.length > 0) return ["warning", causeOf(error ?? app.problems[0])];
  if (failedChildren > 0) return ["warning", `It makes ${count(failedChildren, "app")} that failed.`];
  if (app.held.length > 0) return ["warning", `${count(app.held.length, "deletion")} held`];
  if (app.health?.progressing) return ["rolling out", healthCause(app, "progressing")];
  return ["ready"];
}

const causeOf = (problem) => problemText({ ...problem, app: undefined });

const isApp = ({ id }) => id.includes(":kustomization/");

// While its health checks run, an app's own message says only that, though its pods may be crashing.
function waitingCause(app) {
  const checksHealth = app.reason === "Progressing" && app.health?.progressing;
  return checksHealth ? healthCause(app, "progressing") : shortRevision(app.message);
}

function healthCause(app, condition) {
  const candidates = app.unhealthy.filter((one) => one.condition === condition);
  const first = candidates.find((one) => !isApp(one)) ?? candidates[0];
  const total = app.health[condition];
  if (!first) return `${count(total, "object")} ${condition}`;
  return `${first.id}: ${first.reason}${total > 1 ? `, and ${number(total - 1)} more` : ""}`;
}

export const isReady = (app) => app.ready === "True" && !app.waiting;

// blockersOf follows the dependencies that are not ready to their ends, where the cause is.
function blockersOf(app, apps) {
  const unready = (one) => one.dependsOn.map((name) => apps.get(name)).filter((other) => other && !isReady(other));
  const reached = reach(unready(app), unready);
  return [...reached].filter((one) => !one.waiting || unready(one).length === 0);
}

// reach gives all that can be reached from some starts, those included. A cycle does no harm.
export function reach(starts, next) {
  const reached = new Set(starts);
  // A Set's iterator also visits what is added meanwhile.
  for (const one of reached) {
    for (const other of next(one)) reached.add(other);
  }
  return reached;
}
