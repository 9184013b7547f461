// Keeps the view that the address names up to date.
//
// A view has render(status, query, data). It may have load(query, status), which fetches that data at each poll, and
// `tab`, the view that it counts as in the header.
import { get, Refusal } from "./api.js";
import { changes } from "./changes.js";
import { dependencies } from "./dependencies.js";
import { h, patch } from "./dom.js";
import { clock } from "./format.js";
import { header } from "./header.js";
import { refusal } from "./identity.js";
import { reviewNotice } from "./notice.js";
import { object } from "./object.js";
import { objects } from "./objects.js";
import { overview } from "./overview.js";
import { keepingPlace } from "./place.js";
import { promotion } from "./promotion.js";
import { currentRoute, queryString } from "./route.js";
import { onRedraw, onReload } from "./signals.js";
import { timeline } from "./timeline.js";
import { tree } from "./tree.js";
import { verdict } from "./verdict.js";
import { workloads } from "./workloads.js";

const views = { overview, dependencies, tree, objects, object, workloads, promotion, timeline, changes };

const pollMilliseconds = 1500;
// A tab in the background shows only its title.
const backgroundPollMilliseconds = 5000;
// A search waits for a pause in the typing before it has the daemon go through every object.
const typingMilliseconds = 200;

const byID = (id) => document.getElementById(id);

// shown is the last answer: {name, query, status, data, refused}.
let shown;
let heardAt;
let timer;
// A poll whose round has passed is dropped, since the address has changed meanwhile.
let round = 0;

function route() {
  const { view, query } = currentRoute();
  return { name: Object.hasOwn(views, view) ? view : "overview", query };
}

function pollIn(milliseconds) {
  round++;
  clearTimeout(timer);
  timer = setTimeout(poll, milliseconds);
}

async function poll() {
  const ownRound = round;
  const began = performance.now();
  const titleOnly = document.hidden && Boolean(shown);
  const answer = await load(route(), titleOnly);
  if (ownRound !== round) return;

  // A daemon that is slow to answer is asked less often.
  const took = performance.now() - began;
  pollIn(Math.max(titleOnly ? backgroundPollMilliseconds : pollMilliseconds, answer.lost ? 0 : 2 * took));
  showConnection(answer);
  if (answer.status) reviewNotice(answer.status, began);
  if (answer.lost || titleOnly) return;
  shown = answer;
  draw();
}

async function load({ name, query }, titleOnly) {
  const answer = { name, query };
  try {
    answer.status = await get("status", { app: query.app, brief: true });
    if (!titleOnly) answer.data = await views[name].load?.(query, answer.status);
  } catch (error) {
    if (error instanceof Refusal) answer.refused = error;
    else answer.lost = true;
  }
  return answer;
}

function showConnection(answer) {
  if (!answer.lost) heardAt = new Date();
  const warning = staleWarning(answer);
  patch(byID("lost"), warning);
  byID("lost").hidden = !warning;
  document.body.classList.toggle("stale", Boolean(warning));
  document.title = [titleOf(answer), answer.query.app, "weir"].filter(Boolean).join(" · ");
}

// staleWarning says why what is shown may be out of date, if it may.
function staleWarning({ lost, status }) {
  if (lost) {
    const age = heardAt ? `What is shown is from ${clock(heardAt)}. ` : "";
    return `The connection to the daemon is lost. ${age}Trying again…`;
  }
  const { since, error } = status?.unreachable ?? {};
  return since && `The daemon cannot reach the cluster. What is shown is from ${clock(since)} or before.\n${error}`;
}

function titleOf({ lost, status, refused }) {
  if (lost) return "Connection lost";
  if (status) return verdict(status)[1];
  return refused.needsToken ? "Sign in" : "No answer";
}

// A view that loads nothing itself needs only the status of the right app, so its filters take effect at once.
function hasAnswerFor({ name, query }) {
  if (shown?.name !== name) return false;
  return views[name].load ? queryString(shown.query) === queryString(query) : shown.query.app === query.app;
}

function draw() {
  // Links are made from the address, so nothing is drawn until the answer for a new one has come.
  const { name, query } = route();
  if (!hasAnswerFor({ name, query })) return;
  const { status, data, refused } = shown;
  const view = views[name];
  const content = refused ? h("section.card", refusal(refused)) : view.render(status, query, data);
  keepingPlace(() => {
    patch(byID("header"), header(status, view.tab ?? name));
    patch(byID("view"), h("div.view", { key: [name, query.app, query.id].join(" ") }, content));
  });
}

addEventListener("hashchange", () => {
  draw();
  pollIn(document.activeElement.type === "search" ? typingMilliseconds : 0);
});
document.addEventListener("visibilitychange", () => pollIn(0));
onReload(() => pollIn(0));
onRedraw(draw);
poll();
