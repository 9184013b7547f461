// Sums a status up in a tone and a few words, for the headline and the tab's title.
import { appsOf, isFleet } from "./apps.js";
import { count, number, secondsBetween } from "./format.js";
import { isError } from "./rows.js";

// A watch counts as broken once it has been silent for about twice as long as one lasts.
const silentWatchSeconds = 50;

const allSuspended = (status) => status.suspensions?.some((one) => !one.namespace);

export function verdict(status) {
  if (status.unreachable) return ["failed", "The cluster cannot be reached"];
  if (status.app) return appVerdict(status);
  if (!status.leading) return ["unknown", "This daemon is not leading"];
  return isFleet(status) ? fleetVerdict(status) : sourceVerdict(status);
}

function fleetVerdict(status) {
  const states = Map.groupBy(appsOf(status).values(), (app) => app.state);
  const share = (state) => `${number(states.get(state).length)} of ${count(status.apps.length, "app")}`;
  if (allSuspended(status)) return ["progressing", "Suspended"];
  if (states.has("failed")) return ["failed", `${share("failed")} failed`];
  if (states.has("unhealthy")) return ["failed", `${share("unhealthy")} not healthy`];
  if (status.problems.some(isError)) return ["failed", "Needs attention"];
  if (states.has("waiting")) return ["progressing", `${share("waiting")} not ready yet`];
  if (status.apps.length === 0) return ["unknown", "There is no Kustomization"];
  if (status.pending) return ["progressing", `A commit waits in ${count(status.pending.length, "app")}`];

  const outstanding = status.held.length + status.drift.length + status.problems.length > 0;
  if (outstanding || ["suspended", "pinned", "warning"].some((state) => states.has(state))) {
    return ["progressing", "No app has failed, but not all is equal to git"];
  }
  return ["healthy", "Every app is ready"];
}

// appVerdict is for one app of a fleet, whose resource knows of waits and checks that its syncs do not.
function appVerdict(status) {
  const app = appsOf(status).get(status.app);
  const own = sourceVerdict(status);
  if (app.suspended) return ["unknown", "Suspended by its spec"];
  if (app.state === "failed" && (own[0] !== "failed" || !status.leading)) return ["failed", "Not ready"];
  if (app.state === "waiting") return ["progressing", "Waiting"];
  return own;
}

// sourceVerdict calls the cluster equal to git only if the head is applied whole, nothing else is outstanding, and
// that knowledge is fresh.
function sourceVerdict(status) {
  const { synced, applied, fetched, health } = status;
  const errors = status.problems.filter(isError);
  if (!synced && errors.length > 0) return ["failed", "Nothing has been synced"];
  if (!synced) return ["progressing", status.pending ? "A commit waits" : "Making the first sync"];
  if (allSuspended(status)) return ["progressing", "Suspended"];

  const brokenFile = errors.some((problem) => problem.file) && applied?.commit !== synced.commit;
  if (status.objects.failed || brokenFile) return ["failed", "Not equal to git"];
  if (status.pin) return ["progressing", "Pinned at an earlier commit"];
  if (errors.length > 0) return ["failed", "Needs attention"];
  if (status.pending) return ["progressing", "A commit waits"];
  if (applied?.commit !== fetched?.commit || status.waiting.length > 0) return ["progressing", "Not yet equal to git"];

  const differences = status.held.length + status.drift.length + status.skipped.length;
  if (differences > 0) return ["progressing", "Applied, and not equal to git"];
  if (status.watches.some((watch) => isBroken(watch, status.now))) {
    return ["progressing", "Applied, but a watch is not working"];
  }
  if (health.failed) return ["failed", "Equal to git, and not healthy"];
  return health.progressing ? ["progressing", "Equal to git, and rolling out"] : ["healthy", "Equal to git"];
}

function isBroken(watch, now) {
  return watch.error || (watch.heard && secondsBetween(watch.heard, now) > silentWatchSeconds);
}
