// The Kubernetes Events of an object and of all below it. They are read with the caller's own token.
import { cached } from "./cache.js";
import { h } from "./dom.js";
import { joined, number } from "./format.js";
import { refusal } from "./identity.js";
import { badge, card, list, note, row, spaced, when } from "./parts.js";

const title = "Events";

export function eventsCard(app, id, now) {
  const { answer, failure } = cached("events", { app, id }, 5);
  if (failure) return card({ title }, refusal(failure));
  if (!answer) return card({ title }, note("Reading…"));
  const unread = joined(answer.problems?.map((problem) => problem.message) ?? [], "\n");
  if (!answer.events?.length) return card({ title }, note(unread || "The cluster has none."));
  const newestFirst = answer.events.toReversed();
  return list(title, newestFirst, (event) => eventRow(event, now), { size: 10, action: h("span.faint", unread) });
}

function eventRow(event, now) {
  const mark = event.type === "Warning" ? badge("progressing", "warning") : badge("unknown", "normal");
  const times = event.count > 1 && h("span.faint", `${number(event.count)} times`);
  return row(joined([event.object, event.reason]), mark, [
    h("p", spaced(h("strong", event.reason), h("code", event.object), times)),
    h("p.text", event.message),
  ], when(event.time, now));
}
