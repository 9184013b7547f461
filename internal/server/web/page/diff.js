// Shows diffs: those of a dry run, and those of a past sync.
import { h } from "./dom.js";
import { fold } from "./folds.js";
import { countsText, joined } from "./format.js";
import { commit, place, spaced } from "./parts.js";
import { isError, pendingText, problemText } from "./rows.js";

const lineClasses = { "+": "added", "-": "removed", "@": "hunk" };

export function diffText(key, text) {
  const { shown, more } = fold(`diff ${key}`, text.trimEnd().split("\n"), 200);
  return [h("pre.diff", shown.map((line) => h("span", { class: lineClasses[line[0]] }, line, "\n"))), more];
}

// The heading already names the object, as the first two lines of its diff do.
const withoutHeader = (diff) => diff.replace(/^--- .*\n\+\+\+ .*\n/, "");

function changeDiff(change, title) {
  const what = joined([change.action, change.hook && `${change.hook} hook`, change.detail]);
  return h("section.change", { key: change.id },
    h("h3", spaced(title(change.id), h("span.faint", what), place(change))),
    change.diff && diffText(change.id, withoutHeader(change.diff)));
}

export function changeDiffs(changes, title = (id) => h("code", id)) {
  const { shown, more } = fold("diffs", changes, 25);
  return [shown.map((change) => changeDiff(change, title)), more];
}

export function problemLines(problems = []) {
  const { shown, more } = fold("problems of a diff", problems, 10);
  const line = (problem) => h(`p.text.tone.${isError(problem) ? "failed" : "progressing"}`, problemText(problem));
  return [shown.map(line), more];
}

export const warning = (text) => h("p.text.tone.progressing", text);

// previewOf shows the dry run of one app.
export function previewOf(preview) {
  const { shown: held, more } = fold("holds of a diff", preview.held, 10);
  return h("div.stack.preview",
    h("p", commit(preview.revision)),
    h("p.faint", countsText(preview.counts, true)),
    problemLines(preview.problems),
    preview.pending?.map((pending) => warning(pendingText(pending))),
    held.map((hold) => warning(`The deletion of ${hold.id} would be held: ${hold.detail}`)),
    more,
    preview.changes.length > 0 ? changeDiffs(preview.changes) : h("p", "No object would change."));
}
