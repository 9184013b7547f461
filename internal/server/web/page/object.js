// One object: where it comes from, why it fails, what it has made, and what was done to it.
import { get, Refusal } from "./api.js";
import { cached } from "./cache.js";
import { h } from "./dom.js";
import { eventsCard } from "./events.js";
import { logsCard } from "./logs.js";
import { appLink, badge, card, commit, facts, list, objectLink, place, spaced, when } from "./parts.js";
import { recordRow } from "./records.js";
import { driftRow, problemRow } from "./rows.js";
import { branches, descendants, treeOf } from "./tree.js";

export const object = {
  tab: "objects",
  load: explain,
  render(status, query, explained) {
    const app = query.app ?? explained.app;
    const node = treeOf(app, explained.id).answer?.nodes[0];
    const pods = node ? descendants(node).filter((one) => one.containers) : [];
    return [
      card({ title: explained.id }, h("div.pad", factsOf(explained, status.now))),
      list("Problems", explained.problems, problemRow),
      list("Drift", explained.drift, driftRow),
      node?.children?.length > 0 && card({ title: "What it has made" }, branches(node.children, { app, open: true })),
      pods.length > 0 && logsCard(app, explained.id, pods),
      eventsCard(app, explained.id, status.now),
      !explained.onlyLive && history(app, explained.id, status),
    ];
  },
};

// What a controller or a chart has made is in no file, so only the tree may know of it.
async function explain({ app, id }) {
  try {
    return await get("explain", { app, id });
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const tree = await get("tree", { app, id }).catch(() => undefined);
    if (!tree?.nodes.length) throw error;
    return { ...tree.nodes[0], app: tree.app, onlyLive: true };
  }
}

function factsOf(explained, now) {
  const { app, health, lastApplied, helmRelease } = explained;
  // The commit is the newest of its sync, so its author need not be the one who changed the object.
  const synced = commit({ ...lastApplied, author: undefined });
  return facts({
    "App": app && appLink(app),
    "File": fileOf(explained),
    "Chart of": explained.fromChartOf && objectLink(explained.fromChartOf, app),
    "State": explained.state && [explained.state, explained.detail && `: ${explained.detail}`],
    "Health": health && spaced(badge(health.condition), health.reason),
    "Last applied": lastApplied && [synced, h("span.faint", " · ", when(lastApplied.at, now))],
    "Last repaired": explained.lastRepaired && when(explained.lastRepaired, now),
    "Depends on": explained.dependsOn?.map((id) => h("p", objectLink(id, app))),
    "Helm release": helmRelease && releaseText(helmRelease),
  });
}

const releaseText = ({ namespace, release, chart }) => `${namespace}/${release}, ${chart ?? "no chart yet"}`;

function fileOf(explained) {
  const { file, unit } = explained;
  if (!file) return unit && ["none now; it was in ", h("code", unit)];
  return [place(explained), unit && unit !== file && [", through ", h("code", unit)]];
}

function history(app, id, status) {
  const { answer } = cached("history", { app, id }, 3);
  const records = answer?.records?.map((record) => ({ app: status.app ? undefined : app, ...record }));
  return list("History", records, (record) => recordRow(record, status, id), { size: 10 });
}
