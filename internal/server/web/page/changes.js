// The whole diff of a past sync.
import { cached } from "./cache.js";
import { changeDiffs, problemLines } from "./diff.js";
import { h } from "./dom.js";
import { search } from "./filters.js";
import { matcher, short } from "./format.js";
import { placeholder } from "./identity.js";
import { card, objectLink } from "./parts.js";
import { commitLines, undoButton } from "./records.js";
import { narrowed } from "./route.js";

export const changes = {
  tab: "timeline",
  render(status, query) {
    const { app, commit, from, id } = query;
    const { answer, failure } = cached("changes", { app, commit, from, id }, Infinity);
    if (!answer) return placeholder(failure, "Rendering both commits…");

    const matches = matcher(query.q);
    const found = answer.changes.filter((change) => matches(change.id, change.file));
    return [
      summary(status, query, answer),
      answer.changes.length > 1 && h("div.filters", search(query, "Search IDs and files")),
      card({ title: "Changed objects", total: found.length }, h("div.pad.stack", changeDiffs(found, objectLink))),
    ];
  },
};

function summary(status, { app, commit, id }, answer) {
  const { from } = answer;
  const records = cached("history", { app, commit }, 30).answer?.records ?? [];
  const record = records.find((one) => one.kind === "sync" && one.revision?.commit === commit && one.from === from);
  const title = from ? `From ${short(from)} to ${short(commit)}` : `The first sync, of ${short(commit)}`;
  const action = record && undoButton(record, status, app);
  return card({ title, action }, h("div.pad.stack",
    h("div", commitLines(record ?? answer)),
    id && h("p.faint", `Only ${id} is shown. `, h("a", { href: narrowed({ id: "" }) }, "Show all objects")),
    problemLines(answer.problems)));
}
