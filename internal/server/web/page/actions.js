// What the buttons do.
import { get, post, setToken } from "./api.js";
import { h } from "./dom.js";
import { count, short } from "./parts.js";

const notice = document.getElementById("notice");
const dialog = document.getElementById("dialog");
let fading;

function tell(tone, text) {
  clearTimeout(fading);
  Object.assign(notice, { className: `banner ${tone}`, hidden: false });
  notice.firstChild.textContent = text;
  if (tone === "healthy") fading = setTimeout(() => (notice.hidden = true), 8000);
}

export const dismiss = () => (notice.hidden = true);

async function attempt(doing, work) {
  tell("progressing", `${doing}…`);
  try {
    const done = await work();
    done ? tell("healthy", done) : dismiss();
  } catch (error) {
    tell("failed", error.message);
  }
}

// control throws a warning, so that it stays until it is read.
async function control(change, done) {
  const { warning } = await post("controls", change);
  if (warning) throw new Error(`${done}\n${warning}`);
  return done;
}

// ask gives the form's fields, or nothing if it is cancelled.
function ask(title, body, verb, style = "primary") {
  const form = h("form", { method: "dialog" }, h("h2", { id: "dialog-title" }, title), body, h("div.actions",
    h(`button.${style}`, { value: "yes" }, verb), h("button", { type: "button", autofocus: style === "danger", onclick: () => dialog.close() }, "Cancel")));
  dialog.returnValue = "";
  dialog.replaceChildren(form);
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes" && Object.fromEntries(new FormData(form)))));
}

function outcome(report, done) {
  const errors = report.problems.filter((p) => p.severity === "error");
  if (errors.length) throw new Error(`${count(errors.length, "error")}: ${[errors[0].id ?? errors[0].file, errors[0].message].filter(Boolean).join(": ")}`);
  return done;
}

export const sync = () => attempt("Syncing", async () => {
  const { report } = await post("sync", {});
  if (!report) throw new Error("The connection was lost. The sync may have gone on.");
  return outcome(report, `Synced ${short(report.revision?.commit) || "all apps"}: ${count(report.changes.length, "object")} changed.`);
});

export async function suspend() {
  const fields = await ask("Suspend", [
    h("p.faint", "Stops every write: applies, repairs and pruning."),
    h("label", "Reason, for whoever finds it", h("input", { name: "reason", required: true, maxlength: 500 })),
    h("label", "Namespace, or none for all", h("input", { name: "namespace" })),
    h("label", "For", h("select", { name: "seconds" }, [[0, "Until it is resumed"], [3600, "1 hour"], [28800, "8 hours"]].map(([value, text]) => h("option", { value: String(value) }, text)))),
  ], "Suspend");
  if (fields) await attempt("Suspending", () => control({ suspend: { ...fields, seconds: Number(fields.seconds) } }, "Suspended."));
}

export async function resume() {
  if (!(await ask("Resume", h("p", "Ends every suspension, and any pin. Edits made by hand meanwhile will be undone."), "Resume"))) return;
  await attempt("Resuming", () => control({ resume: {} }, "Resumed."));
}

// prune confirms exactly what it shows. A deletion that would take data is confirmed alone, by typing its ID.
export const prune = (id) => attempt("Checking what would be deleted", async () => {
  const { held } = await get("holds", id ? { id } : {}, 120);
  const going = held.filter((hold) => !hold.blocked && (id || !hold.data));
  if (!going.length) throw new Error(held.map((hold) => `${hold.id} stays: ${hold.data ?? hold.detail}`).join("\n") || "No deletions are held.");
  dismiss();
  const fields = await ask(`Delete ${count(going.length, "object")}?`, [
    h("ul", going.map((hold) => h("li", h("code", hold.id), h("p.faint", hold.release ? "It only leaves the ledger, and stays." : hold.data ?? hold.detail)))),
    going[0].data && h("label", "Data would go with it. To confirm, type its ID", h("input", { name: "id", required: true, autocomplete: "off" })),
  ], "Delete", "danger");
  if (!fields) return "";
  if (going[0].data && fields.id.trim() !== going[0].id) throw new Error("That is not its ID. Nothing was deleted.");
  const report = await post("prune", { confirm: going.map(({ object, uid, data }) => ({ object, uid, named: Boolean(data) })) });
  return outcome(report, `Deleted ${count(report.counts.deleted, "object")}.`);
});

// signIn takes only what a header can hold, or no request could be sent for as long as the tab lives.
export async function signIn() {
  const fields = await ask("Sign in", h("label", "A Kubernetes token. It is kept only in this tab", h("input", { name: "token", type: "password", required: true, pattern: " *[!-~]+ *", title: "A token is one word of ASCII.", autocomplete: "off" })), "Sign in");
  if (fields) setToken(fields.token);
}
