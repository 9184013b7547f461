import { prune } from "./actions.js";
import { h } from "./dom.js";
import { ago, badge, commit, count, driftRow, link, list, number, objectLink, place, problemRow, row } from "./parts.js";

// fleetVerdict is for a daemon whose apps are custom resources, each at a revision of its own.
function fleetVerdict(s, errors) {
  const active = s.apps.filter((app) => !app.suspended);
  const failed = active.filter((app) => app.ready === "False" && !app.waiting), waiting = active.filter((app) => app.waiting);
  if (s.suspensions?.some((one) => !one.namespace)) return ["progressing", "Suspended"];
  if (failed.length) return ["failed", `${number(failed.length)} of ${count(s.apps.length, "app")} failed`];
  if (errors.length) return ["failed", "Needs attention"];
  if (waiting.length) return ["progressing", `${number(waiting.length)} of ${count(s.apps.length, "app")} not ready yet`];
  if (!s.apps.length) return ["unknown", "There is no Kustomization"];
  if (s.pending) return ["progressing", `A commit waits in ${count(s.pending.length, "app")}`];
  if (s.held.length || s.drift.length || s.problems.length || active.length < s.apps.length) return ["progressing", "No app has failed, but not all is equal to git"];
  return s.health.failed ? ["failed", "Every app is ready, but not every object is healthy"] : ["healthy", "Every app is ready"];
}

// verdict calls the cluster equal to git only if the head is applied whole, nothing else is outstanding, and that knowledge is fresh.
export function verdict(s) {
  const errors = s.problems.filter((p) => p.severity === "error");
  const blind = s.watches.some((w) => w.error || w.heard && new Date(s.now) - new Date(w.heard) > 50000);
  if (!s.leading) return ["unknown", "This daemon is not leading"];
  if (s.apps) return fleetVerdict(s, errors);
  if (!s.synced) return errors.length ? ["failed", "Nothing has been synced"] : ["progressing", "Making the first sync"];
  if (s.suspensions?.some((one) => !one.namespace)) return ["progressing", "Suspended"];
  if (s.objects.failed || errors.some((p) => p.file) && s.applied?.commit !== s.synced.commit) return ["failed", "Not equal to git"];
  if (s.pin) return ["progressing", "Pinned at an earlier commit"];
  if (errors.length) return ["failed", "Needs attention"];
  if (s.pending) return ["progressing", "A commit waits"];
  if (s.applied?.commit !== s.fetched?.commit || s.waiting.length) return ["progressing", "Not yet equal to git"];
  if (s.held.length || s.drift.length || s.skipped.length) return ["progressing", "Applied, and not equal to git"];
  if (blind) return ["progressing", "Applied, but a watch is not working"];
  if (s.health.failed) return ["failed", "Equal to git, and not healthy"];
  return s.health.progressing ? ["progressing", "Equal to git, and rolling out"] : ["healthy", "Equal to git"];
}

function headline(s) {
  const [tone, words] = verdict(s);
  return h(`section.card.verdict.${tone}`, h("h2", words),
    !s.apps && h("dl",
      s.synced && s.synced.commit !== s.applied?.commit && [h("dt", "Not fully applied"), h("dd", commit(s.synced))],
      s.applied && [h("dt", "Fully applied"), h("dd", commit(s.applied), h("span.faint", " · ", ago(s.applied.at, s.now)))],
      h("dt", "Repo"), h("dd", [s.repo, s.ref, ...s.paths.filter((path) => path !== ".")].join(" · "))),
    s.suspensions?.map((one) => control(one.namespace ? `Namespace ${one.namespace} is suspended` : "Suspended", one)),
    s.pin && control(`Pinned at ${s.pin.commit.slice(0, 7)}`, s.pin),
    s.freeze && control("Frozen", s.freeze),
    s.pending?.map(waitingCommit));
}

const waitingCommit = ({ app, commit, detail, opens }) => h("p.tone.progressing.text",
  app && `${app}: `, `Commit ${commit.slice(0, 7)} waits: ${detail}`, opens && `; it goes ahead at ${new Date(opens).toLocaleString()}`);

const control = (what, { by, reason, until }) => h("p.tone.progressing.text", what, by && ` by ${by}`, until && ` until ${new Date(until).toLocaleString()}`, reason && `: ${reason}`);

function tiles(s) {
  const others = (counts, words) => words.filter((word) => counts[word])
    .map((word, i) => [i > 0 && ", ", h(word === "failed" ? "span.tone.failed" : "span", `${number(counts[word])} ${word}`)]);
  const tile = (name, figure, rest) => h("div.card", h("span.faint", name), h("strong", figure), h("span.faint", rest));
  const oldest = s.watches.map((w) => w.heard).filter(Boolean).sort((a, b) => new Date(a) - new Date(b))[0];
  return (s.synced || s.apps) && s.leading && h("div.tiles",
    tile("Objects", h("a", { href: link("objects") }, `${number(s.objects.applied)} applied`), others(s.objects, ["failed", "waiting", "skipped"])),
    tile("Health", `${number(s.health.healthy)} healthy`, others(s.health, ["failed", "progressing", "unknown"])),
    s.apps ? tile("Apps", `${number(s.apps.filter((app) => app.ready === "True").length)} ready`, `of ${number(s.apps.length)}, from ${count(s.sources.length, "source")}`) :
      tile("Git fetched", s.fetched ? ago(s.fetched.at, s.now) : "never", s.running.map((step) => step.total ? `${step.name}, ${step.done ?? 0} of ${step.total}` : step.name).join("; ")),
    tile("Cluster seen", oldest ? ago(oldest, s.now) : "not yet", `oldest of ${count(s.watches.length, "watch").replace(/hs$/, "hes")}`));
}

const holdRow = (hold) => row(badge("progressing", hold.data ? "has data" : "held"), [objectLink(hold.id), h("p", hold.detail)],
  !hold.blocked && h("button", { "aria-label": `Delete ${hold.id}`, onclick: () => prune(hold.id) }, "Delete…"));

const changeRow = (c) => row(badge("progressing", c.action), [h("p", place(c), c.file && " ", objectLink(c.id)), h("p", c.detail)]);

function resourceRow(r) {
  const mark = r.suspended ? badge("unknown", "suspended") : r.waiting ? badge("progressing", "waiting") : r.ready === "True" ? badge("healthy", "ready") : badge("failed");
  return row(mark, [h("code", r.name), h("span.faint", ` ${r.kind}`), r.ready !== "True" && h("p.text", r.message)], r.revision?.replace(/sha\d+:(\w{7})\w+/, "$1"));
}

const worstFirst = (resources) => resources?.toSorted((a, b) => (a.ready === "True") - (b.ready === "True"));

const total = (s, name) => s[name].length + (s.omitted?.[name] ?? 0);

export const overview = {
  render: (s) => [
    headline(s), tiles(s),
    list("Problems", s.problems, problemRow, null, total(s, "problems")),
    list("Held deletions", s.held, holdRow, s.held.some((hold) => !hold.blocked && !hold.data) && h("button", { id: "prune", onclick: () => prune() }, "Review and delete…"), total(s, "held")),
    list("Not healthy", s.unhealthy, (r) => row(badge(r.condition), [objectLink(r.id), h("p.text", r.reason)])),
    list("Waiting or skipped", [...s.waiting, ...s.skipped], changeRow, null, total(s, "waiting") + total(s, "skipped")),
    list("Drift that is not repaired", s.drift, driftRow, null, total(s, "drift")),
    list("Apps", worstFirst(s.apps), resourceRow),
    list("Sources", worstFirst(s.sources), resourceRow),
    list("Helm releases", s.helmReleases, (r) => row(badge(r.health.condition), [objectLink(r.id), h("span.faint", ` ${r.chart ?? ""}`),
      r.health.reason && h("p.faint.text", r.health.reason)], r.phase)),
  ],
};
