// Who is using the page, what they may do, and how to change that.
import { clearToken, get, setToken, token } from "./api.js";
import { cached, forgetAnswers } from "./cache.js";
import { ask, field } from "./dialog.js";
import { h } from "./dom.js";
import { dismiss, tell } from "./notice.js";
import { badge, empty, facts } from "./parts.js";
import { currentApp } from "./route.js";
import { reload } from "./signals.js";

const rights = { read: "read", operate: "sync, suspend, pin or delete", approve: "approve commits" };

// caller is undefined until the daemon has answered. The daemon itself keeps a verdict for 10 seconds.
const caller = () => cached("whoami", { app: currentApp() }, 10).answer;

const nameOf = (who) => (who.verified ? who.name : "A caller with no token");

// actionButton is dimmed if the caller lacks the right, and then says so in place of opening a form.
export function actionButton(label, { right = "operate", app = currentApp(), style, ...attributes }, action) {
  const denied = app === currentApp() && caller()?.may[right] === false;
  const onclick = () => runIfAllowed(right, app, action);
  return h("button", { class: style, key: label, "aria-disabled": denied && "true", onclick, ...attributes }, label);
}

async function runIfAllowed(right, app, action) {
  try {
    const who = (app === currentApp() && caller()) || (await get("whoami", { app }));
    if (who.may[right]) await action();
    else tell("progressing", `${nameOf(who)} may not ${rights[right]} here.`, [signInButton()]);
  } catch (error) {
    tell("failed", error.message);
  }
}

export function accountButton() {
  const who = caller();
  if (!token()) return h("button.account", { id: "account", onclick: signIn }, "Sign in");
  const name = who?.name?.replace(/^system:serviceaccount:/, "") || "Account";
  const readOnly = who && !who.may.operate && !who.may.approve && who.may.read;
  const label = [name, readOnly && h("span.faint", " · read-only")];
  return h("button.account", { id: "account", onclick: showAccount }, label);
}

function showAccount() {
  const who = caller();
  ask({
    title: "Your account",
    verb: "Sign out",
    body: () => [
      who && facts({ "Signed in as": who.name, "For": currentApp() ?? "the whole daemon", "May": rightsOf(who) }),
      who && !who.may.read && h("p.faint", "You may have rights to some apps. Open one to see them."),
      h("p", h("button", { type: "button", onclick: signIn }, "Use another token")),
    ],
    submit: () => changeUser(clearToken),
  });
}

function rightsOf(who) {
  return Object.entries(rights).map(([right, words]) => {
    return h("p", who.may[right] ? badge("healthy", words) : badge("failed", `not ${words}`));
  });
}

const signInButton = () => h("button.primary.sign-in", { onclick: signIn }, "Sign in with a token");

// The form takes only what a header can hold, or no request could be sent for as long as the tab lives.
function signIn() {
  ask({
    title: "Sign in",
    verb: "Sign in",
    body: () => field("A Kubernetes token. It is kept only in this tab", {
      name: "token", type: "password", required: true, pattern: " *[!-~]+ *", title: "A token is one word of ASCII.",
    }),
    submit: (fields) => changeUser(() => setToken(fields.token)),
  });
}

function changeUser(change) {
  change();
  forgetAnswers();
  dismiss();
  reload();
}

// refusal shows why there is no answer, with a way to sign in if that would help.
export function refusal(error) {
  return h("div.pad.stack", h("p.faint.text", error.message), error.needsToken && h("p", signInButton()));
}

// placeholder stands where an answer would be shown: it says why there is none, or else that it is on its way.
export const placeholder = (failure, waiting) => (failure ? h("section.card", refusal(failure)) : empty(waiting));
