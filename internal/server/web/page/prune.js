// Confirms held deletions: exactly those that were shown.
import { get, post } from "./api.js";
import { ask, field } from "./dialog.js";
import { h } from "./dom.js";
import { fold } from "./folds.js";
import { count, joined } from "./format.js";
import { actionButton } from "./identity.js";
import { tell } from "./notice.js";
import { appLink, badge, list, objectLink, row, spaced } from "./parts.js";
import { currentApp } from "./route.js";
import { problemText } from "./rows.js";
import { reload } from "./signals.js";

export function heldList(status) {
  const app = currentApp();
  const inBulk = status.held.some((hold) => !hold.blocked && !hold.data);
  const action = inBulk && actionButton("Review and delete…", { id: "prune" }, () => prune(app));
  return list("Held deletions", status.held, holdRow, { action, omitted: status.omitted?.held });
}

function holdRow(hold) {
  const app = hold.app ?? currentApp();
  const attributes = { app, style: "small", "aria-label": `Delete ${hold.id}` };
  return row(hold.id, hold.data ? badge("failed", "has data") : badge("progressing", "held"), [
    h("p", spaced(hold.app && appLink(hold.app), objectLink(hold.id, app))),
    h("p", hold.detail),
    hold.data && !hold.detail.includes(hold.data) && h("p.faint", hold.data),
  ], !hold.blocked && actionButton("Delete…", attributes, () => prune(app, hold.id)));
}

// A deletion that would take data is confirmed alone, by typing its ID.
function prune(app, id) {
  ask({
    title: id ? `Delete ${id}?` : "Delete the held objects?",
    verb: "Delete",
    danger: true,
    load: () => loadHolds(app, id),
    allows: ({ going }) => going.length > 0,
    body: holdsBody,
    submit: (fields, { going }) => confirmDeletions(app, going, fields.id),
  });
}

async function loadHolds(app, id) {
  const { held } = await get("holds", { app, id }, 120);
  const goes = (hold) => !hold.blocked && Boolean(id || !hold.data);
  return { going: held.filter(goes), staying: held.filter((hold) => !goes(hold)) };
}

function holdsBody({ going, staying }) {
  return [
    holdsSection(`${count(going.length, "object")} would go`, going),
    staying.length > 0 && holdsSection(`${count(staying.length, "object")} would stay`, staying),
    going[0]?.data && field("Data would go with it. To confirm, type its ID", { name: "id", required: true }),
  ];
}

function holdsSection(title, holds) {
  const { shown, more } = fold(title, holds, 200);
  const why = (hold) => (hold.release ? "It only leaves the ledger, and stays." : hold.data ?? hold.detail);
  return [h("h3", title), h("ul", shown.map((hold) => h("li", h("code", hold.id), h("p.faint", why(hold))))), more];
}

async function confirmDeletions(app, going, typed) {
  if (going[0].data && typed.trim() !== going[0].id) throw new Error("That is not its ID. Nothing was deleted.");
  const confirmations = going.map(({ object, uid, data }) => ({ object, uid, named: Boolean(data) }));
  showOutcome(going, await post("prune", app, { confirm: confirmations }));
  reload();
}

// showOutcome accounts for each object that was confirmed. A deletion has a detail if the object is still terminating.
function showOutcome(confirmed, report) {
  const changes = Map.groupBy(report.changes, (change) => change.action);
  const deleted = changes.get("deleted") ?? [];
  const released = changes.get("released") ?? [];
  const terminating = deleted.filter((change) => change.detail);
  const gone = deleted.filter((change) => !change.detail);
  const stayed = confirmed.length - deleted.length - released.length;
  const headline = joined([
    `${count(gone.length, "object")} deleted`,
    terminating.length > 0 && `${terminating.length} still terminating`,
    released.length > 0 && `${released.length} left in the cluster`,
    stayed > 0 && `${stayed} not deleted`,
  ], ", ");

  const ids = new Set(confirmed.map((hold) => hold.id));
  const reasons = [
    ...report.problems.map(problemText),
    ...report.held.filter((hold) => ids.has(hold.id)).map((hold) => `${hold.id} stays: ${hold.detail}`),
    ...terminating.map((change) => `${change.id}: ${change.detail}`),
  ];
  const went = [...gone, ...released].map((change) => `${change.id} ${change.action}`);
  if (stayed > 0) tell("failed", headline, [...reasons, ...went]);
  else tell(reasons.length > 0 ? "progressing" : "healthy", headline, [...reasons, ...went]);
}
