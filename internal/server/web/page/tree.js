// An app's objects, with what each has made, down to the pods. A branch with trouble in it begins open.
import { cached } from "./cache.js";
import { h } from "./dom.js";
import { search } from "./filters.js";
import { choose, chosen, fold } from "./folds.js";
import { count, matcher } from "./format.js";
import { placeholder, refusal } from "./identity.js";
import { stateMark } from "./objects.js";
import { badge, card, footer, note, place, spaced } from "./parts.js";
import { link } from "./route.js";

// A tree costs the daemon requests to the cluster, so it is asked for less often than the status.
export const treeOf = (app, id) => cached("tree", { app, id }, 4);

export const tree = {
  render(_, query) {
    const { answer, failure } = treeOf(query.app);
    if (!answer) return placeholder(failure, "Reading the objects…");
    const roots = query.q ? matching(answer.nodes, matcher(query.q)) : answer.nodes;
    const omitted = answer.omitted > 0 && h("span.faint",
      `${count(answer.omitted, "more object")} can be found under `, h("a", { href: link("objects") }, "Objects"));
    return [
      h("div.filters", search(query, "Search IDs, files and causes")),
      card({ title: "Objects", total: roots.length },
        failure && refusal(failure),
        answer.problems?.map((problem) => note(problem.message)),
        roots.length > 0 ? branches(roots, { open: Boolean(query.q) }) : note("No object matches."),
        footer(omitted)),
    ];
  },
};

// matching keeps the nodes that match, and those on the way to one.
function matching(nodes, matches) {
  return nodes.flatMap((node) => {
    if (matches(node.id, node.file, node.health?.reason)) return [node];
    const children = matching(node.children ?? [], matches);
    return children.length > 0 ? [{ ...node, children }] : [];
  });
}

export const descendants = (node) => [node, ...(node.children ?? []).flatMap(descendants)];

// troubleIn is 2 if anything in a branch has failed, 1 if anything is progressing, and else 0.
function troubleIn(node) {
  const failed = node.state === "failed" || node.health.condition === "failed";
  const own = failed ? 2 : Number(node.health.condition === "progressing");
  return Math.max(own, ...(node.children ?? []).map(troubleIn));
}

// branches draws nodes as a list. With `open`, each begins unfolded.
export function branches(nodes, { open, app, parent = "" }) {
  const worstFirst = nodes.toSorted((a, b) => troubleIn(b) - troubleIn(a));
  const { shown, more } = fold(`children of ${parent}`, worstFirst, parent ? 20 : 100);
  return h("ul.tree", shown.map((node) => branch(node, { open, app })), more && h("li.rest", more));
}

function branch(node, { open, app }) {
  const key = `branch ${node.id}`;
  const hasChildren = node.children?.length > 0;
  const expanded = hasChildren && chosen(key, open || troubleIn(node) > 0);
  const toggle = {
    "aria-expanded": String(expanded), "aria-label": `Below ${node.id}`, onclick: () => choose(key, !expanded),
  };
  return h("li", { key: node.id },
    h("div.node",
      hasChildren ? h("button.toggle", toggle) : h("span.toggle"),
      h("div", nodeLine(node, app), node.health?.reason && h("p.faint.text", node.health.reason)),
      h("div.aside", place(node))),
    expanded && branches(node.children, { open, app, parent: node.id }));
}

function nodeLine(node, app) {
  const href = link("object", { app, id: node.id });
  const unread = node.collapsed && h("span.faint", "open it for its chart's objects");
  return h("p", spaced(badge(node.health.condition), h("a.mono", { href }, node.id), stateMark(node), unread));
}
