// The stages of a promotion, side by side: the commit and the images of each, and what the next step waits for.
import { appsOf, byName, reach } from "./apps.js";
import { cached } from "./cache.js";
import { h } from "./dom.js";
import { search } from "./filters.js";
import { fold } from "./folds.js";
import { clock, joined, matcher, short, shortRevision } from "./format.js";
import { placeholder } from "./identity.js";
import { appLink, badge, card, commit, empty, footer, list, row, spaced } from "./parts.js";
import { promoteButton } from "./release.js";
import { narrowed } from "./route.js";
import { pendingText } from "./rows.js";
import { approveButton } from "./sync.js";
import { verdict } from "./verdict.js";
import { runningImage, workloadsOf } from "./workloads.js";

const phaseTones = { waiting: "unknown", soaking: "progressing", held: "progressing", promoted: "healthy" };

export const promotion = {
  render: (status, query) => (status.apps ? fleetPromotions(status, query) : ownPromotion(status)),
};

function ownPromotion(status) {
  const stage = stageOf(undefined, status);
  if (!stage.workloads) return empty("Reading the workloads…");
  if (!status.promotion && !stage.workloads.some((workload) => workload.promoteTo)) {
    return empty("This daemon promotes nothing. It would with --promote-to or --promote-tag.");
  }
  return stagesCard([stage], beyondOf(stage));
}

function fleetPromotions(status, query) {
  const { answer, failure } = status.app ? cached("status", { brief: true }, 5) : { answer: status };
  if (!answer) return placeholder(failure, "Reading the apps…");
  const inView = (apps) => !status.app || apps.some((app) => app.name === status.app);
  const pipelines = pipelinesOf(appsOf(answer)).filter(inView);
  if (pipelines.length === 0) {
    return empty("No app is promoted. One would be with the annotation weir.dev/promote-to or weir.dev/promote-tag.");
  }
  const matches = matcher(query.q);
  const found = pipelines.filter((apps) => matches(apps.map((app) => app.name)));
  const chosen = found.find(([first]) => first.name === query.from) ?? found[0];
  return [
    pipelines.length > 1 && h("div.filters", search(query, "Search apps")),
    chosen ? pipelineCard(chosen) : empty("No promotion matches."),
    pipelines.length > 1 && list("All promotions", found, (apps) => pipelineRow(apps, apps === chosen)),
  ];
}

// pipelinesOf gives the apps of each promotion in order, the promotion with the worst stage first.
function pipelinesOf(all) {
  const next = (app) => (app.promotesTo ?? []).map((name) => all.get(name)).filter(Boolean);
  const promoting = [...all.values()].filter((app) => app.promotesTo).sort(byName);
  const later = new Set(promoting.flatMap(next));
  const worst = (apps) => Math.min(...apps.map((app) => app.rank));
  return promoting
    .filter((app) => !later.has(app))
    .map((first) => [...reach([first], next)])
    .sort((a, b) => worst(a) - worst(b));
}

function pipelineRow(apps, current) {
  const stage = (app, i) => [
    i > 0 && h("span.faint", " → "), badge(app.tone, app.name), " ", h("span.faint", shortRevision(app.revision)),
  ];
  const href = narrowed({ from: apps[0].name });
  const show = h("a", { href, "aria-current": current && "true" }, current ? "Shown" : "Show");
  return row(apps[0].name, show, h("p", apps.slice(0, 4).map(stage), apps.length > 4 && `, and ${apps.length - 4} more`));
}

// Each stage takes requests of its own, so one that is promoted to many clusters shows only the first of them.
function pipelineCard(apps) {
  const { shown, more } = fold(`stages of ${apps[0].name}`, apps, 4);
  const stages = stagesOf(shown);
  return stagesCard(stages, !shown.at(-1).promotesTo && beyondOf(stages.at(-1)), more);
}

// One stage may promote to several, so the stage before need not be the one in the column before.
function stagesOf(apps) {
  const stages = apps.map((app) => stageOf(app.name));
  const before = (name) => stages[apps.findIndex((app) => app.promotesTo?.includes(name))];
  return stages.map((stage) => ({ ...stage, before: before(stage.app) }));
}

// stageOf gives what is known so far of one app.
function stageOf(app, status = cached("status", { app, brief: true }, 3).answer) {
  const { answer, failure } = workloadsOf(app, status?.synced?.commit);
  return { app, status, workloads: answer?.workloads ?? (failure && []) };
}

function stagesCard(stages, beyond, moreStages) {
  const last = stages.at(-1);
  const line = (name, cell, further) => h("tr", { key: name },
    h("th", { scope: "row" }, name),
    stages.map((stage) => h("td", stage.status && cell(stage))),
    beyond && h("td", further));
  const { shown: images, more } = fold("promoted images", imageNames(stages), 20);
  const table = h("table.stages-table",
    h("thead", h("tr", h("td"),
      stages.map(({ app }) => h("th", { scope: "col" }, app ? appLink(app) : "This daemon")),
      beyond && h("th", { scope: "col" }, beyond))),
    h("tbody",
      line("State", stateCell, h("span.faint", "Another daemon deploys it")),
      line("Commit", commitCell, commit(last.status?.promotion?.promoted)),
      stages.some((stage) => stage.status?.promotion) && line("Tag", tagCell),
      images.map((name) => line(name.split("/").at(-1), (stage) => imageCell(name, stage)))));
  const region = { tabindex: 0, role: "group", "aria-label": "Stages" };
  return card({ title: "Stages", action: moreStages }, h("div.scrolls", region, table), footer(more));
}

// beyondOf names the stage after the last that this daemon knows, if there is one.
function beyondOf({ status, workloads = [] }) {
  const paths = workloads.map((workload) => workload.promoteTo?.split(" ")[0]).filter((to) => to && !to.includes(":"));
  return joined([status?.promotion && `Tag ${status.promotion.tag}`, ...new Set(paths)], ", ");
}

function stateCell({ app, status }) {
  const [tone, words] = verdict(status);
  const pending = status.pending?.[0];
  return [
    badge(tone, words),
    pending && h("p", pendingText(pending)),
    pending?.awaits === "approval" && h("p", approveButton(pending, app)),
  ];
}

const commitCell = ({ status }) => commit(status.synced) ?? h("span.faint", "none yet");

function tagCell({ status }) {
  if (!status.promotion) return status.ref.startsWith("tag ") && h("span.faint", `Follows the ${status.ref}`);
  const { tag, promoted, next, waiting } = status.promotion;
  return [
    h("p", promoted ? `${tag} is at ${short(promoted.commit)}` : `${tag} has not been moved yet`),
    next && h("p.tone.progressing", `It moves to ${short(next.commit)} at ${clock(next.at)}, if all stays healthy`),
    waiting && h("p.tone.progressing", `It stays, since ${waiting}`),
  ];
}

// Stages may call a workload differently, so their rows are matched as a promotion does it: by the image's name.
function splitImage(image) {
  const [, name, version] = image.match(/^([^@]*?)(?::([^:/@]*(?:@.*)?)|@.*)?$/);
  return { name, version: version ?? image.slice(name.length + 1) };
}

function imageNames(stages) {
  const containers = stages.flatMap((stage) => stage.workloads ?? []).flatMap((workload) => workload.containers);
  return [...new Set(containers.map((container) => splitImage(container.image).name))].sort();
}

function usesOf(name, stage) {
  return (stage?.workloads ?? []).flatMap((workload) => {
    const container = workload.containers.find((one) => splitImage(one.image).name === name);
    return container ? [{ workload, container }] : [];
  });
}

function imageCell(name, stage) {
  const earlier = usesOf(name, stage.before).map(({ container }) => container.image);
  const { shown, more } = fold(`${name} in ${stage.app}`, usesOf(name, stage), 3);
  return [shown.map((use) => imageUse(use, stage.app, earlier)), more];
}

function imageUse({ workload, container }, app, earlier) {
  const running = runningImage(workload, container);
  const differs = earlier.length > 0 && !earlier.includes(container.image);
  const { promotion: state } = workload;
  return h("div.use", { key: workload.id },
    h("p", spaced(
      badge(workload.health?.condition ?? "unknown", splitImage(container.image).version || "latest"),
      running && running !== container.image && h("span.faint", `runs ${splitImage(running).version}`),
      differs && h("span.tone.progressing", "differs from the stage before"))),
    h("p.faint", workload.id),
    state && phaseLine(state),
    workload.promoteTo && state?.phase !== "promoted" && h("p", promoteButton(workload.id, app)));
}

function phaseLine({ phase, until, detail }) {
  return h("p", spaced(badge(phaseTones[phase], phase), until && `until ${clock(until)}`, detail));
}
