// Keeps the view that the address names up to date.
import { dismiss, resume, signIn, suspend, sync } from "./actions.js";
import { get, Refusal } from "./api.js";
import { h, patch } from "./dom.js";
import { object, objects } from "./objects.js";
import { overview, verdict } from "./overview.js";
import { empty } from "./parts.js";
import { timeline } from "./timeline.js";
import { workloads } from "./workloads.js";

const views = new Map(Object.entries({ overview, objects, object, workloads, timeline }));
const byID = (id) => document.getElementById(id);
const pollMilliseconds = 1500;
let heard, timer, round = 0, shown;

function route() {
  const [name, query] = location.hash.slice(1).split("?");
  return [views.has(name) ? name : "overview", Object.fromEntries(new URLSearchParams(query))];
}

async function refresh() {
  clearTimeout(timer);
  const own = ++round, [name, query] = route(), view = views.get(name);
  let status, data, content, lost;
  try {
    status = await get("status", { brief: true });
    data = await view.load?.(query, status);
  } catch (error) {
    if (error instanceof Refusal) content = [empty(error.message), [401, 403].includes(error.code) && h("p", h("button.primary", { id: "sign-in", onclick: () => signIn().then(refresh) }, "Sign in with a token"))];
    else lost = error;
  }
  if (own !== round) return; // the address has changed since
  showConnection(status, lost);
  if (!document.hidden) timer = setTimeout(refresh, pollMilliseconds);
  if (!lost) show(name, status, view.controls?.(query, data), content ?? view.render(status, query, data, refresh));
}

function showConnection(status, lost) {
  heard = lost ? heard : new Date();
  const text = `The connection to the daemon is lost. ${heard ? `What is shown is from ${heard.toLocaleTimeString()}. ` : ""}Trying again…`;
  if (lost && byID("lost").hidden) byID("lost").textContent = text;
  byID("lost").hidden = !lost;
  document.body.classList.toggle("stale", Boolean(lost));
  document.title = `${lost ? "Connection lost" : status ? verdict(status)[1] : "Sign in"} · weir`;
}

function show(name, status, controls, content) {
  if (name !== shown) byID("controls").replaceChildren();
  shown = name;
  patch(byID("controls"), [controls]);
  patch(byID("view"), [content]);
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === `#${views.get(name).tab ?? name}` ? "page" : null;
  byID("source").textContent = status ? `${status.namespace}/${status.name}` : "";
  byID("resume").hidden = !status?.suspensions && !status?.pin;
}

for (const [id, action] of Object.entries({ sync, suspend, resume })) byID(id).onclick = () => action().then(refresh);
document.querySelector("nav").onclick = byID("dismiss").onclick = dismiss;
// A search waits for a pause in the typing, since each one has the daemon go through every object.
addEventListener("hashchange", () => {
  clearTimeout(timer);
  round++;
  timer = setTimeout(refresh, document.activeElement.type === "search" ? 250 : 0);
});
document.addEventListener("visibilitychange", refresh);
refresh();
