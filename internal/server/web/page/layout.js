// Lays out what apps depend on, as columns in which each app stands to the right of all that it needs.
import { reach, worstFirst } from "./apps.js";
import { count } from "./format.js";

// More apps than this that differ only in name are drawn as one.
const mostAlike = 3;

// graphsOf gives the connected parts of the graph of some apps, the worst first. Each is a list of nodes, which have
// `needs`, and either `app`, or `apps` if they stand for several. A dependency that is no app has neither.
export function graphsOf(apps, all) {
  const nodes = new Map(apps.map((app) => [app.name, { name: app.name, app, needs: [], neededBy: [] }]));
  for (const app of apps) {
    for (const name of app.dependsOn) {
      if (!all.has(name) && !nodes.has(name)) nodes.set(name, { name, needs: [], neededBy: [] });
      if (nodes.has(name)) connect(nodes.get(app.name), nodes.get(name));
    }
  }
  const parts = connectedParts([...nodes.values()].sort(worstNodeFirst));
  return parts.filter((part) => part.length > 1).map(mergeAlike);
}

function connect(node, needed) {
  node.needs.push(needed);
  needed.neededBy.push(node);
}

function worstNodeFirst(a, b) {
  return a.app && b.app ? worstFirst(a.app, b.app) : Boolean(a.app) - Boolean(b.app);
}

function connectedParts(nodes) {
  const partOf = new Map();
  for (const node of nodes) {
    if (partOf.has(node)) continue;
    for (const other of reach([node], (one) => [...one.needs, ...one.neededBy])) partOf.set(other, node);
  }
  return [...Map.groupBy(nodes, (node) => partOf.get(node)).values()];
}

// Only apps that nothing needs are merged, so no arrow is lost.
function mergeAlike(nodes) {
  const likeness = (node) => (node.neededBy.length > 0 ? node : `${node.app.state} ${node.app.dependsOn.toSorted()}`);
  return [...Map.groupBy(nodes, likeness).values()].flatMap((alike) => {
    if (alike.length <= mostAlike) return alike;
    return [{ name: count(alike.length, "app"), apps: alike.map((node) => node.app), needs: alike[0].needs }];
  });
}

// columnsOf places each node one column after the last that it needs, and near the rows of those.
export function columnsOf(nodes) {
  const depths = depthsOf(nodes);
  const byDepth = Map.groupBy(nodes, (node) => depths.get(node));
  const columns = [...byDepth.keys()].sort((a, b) => a - b).map((depth) => byDepth.get(depth));
  const rows = new Map();
  const pull = (node) => mean(node.needs.map((needed) => rows.get(needed) ?? 0));
  for (const column of columns) {
    column.sort((a, b) => pull(a) - pull(b));
    column.forEach((node, row) => rows.set(node, row));
  }
  return columns;
}

const mean = (numbers) => numbers.reduce((sum, n) => sum + n, 0) / (numbers.length || 1);

function depthsOf(nodes) {
  const drawn = new Set(nodes);
  const depths = new Map();
  const depthOf = (node) => {
    if (!depths.has(node)) {
      // A cycle comes back to this, and ends.
      depths.set(node, -1);
      const needed = node.needs.filter((other) => drawn.has(other));
      depths.set(node, 1 + Math.max(-1, ...needed.map(depthOf)));
    }
    return depths.get(node);
  };
  nodes.forEach(depthOf);
  return depths;
}
