// Holds the answers that are too slow or too costly to ask for at each poll, so that no view waits for them.
import { get } from "./api.js";
import { queryString } from "./route.js";
import { onReload, redraw } from "./signals.js";

const retrySeconds = 5;
const timeoutSeconds = 300;
// An answer is kept for this long after its view is left, so that Back has it at once.
const unusedSeconds = 300;

const entries = new Map();

// cached gives {answer, failure, at} at once, and asks in the background if that is older than `seconds` or was
// given for another `version`. Both answer and failure are undefined until the first reply.
export function cached(route, query, seconds, version) {
  const entry = use(`${route}?${queryString(query)}`);
  const lifetime = entry.failure ? retrySeconds : seconds;
  const expired = Date.now() - entry.asked > lifetime * 1000;
  if (!entry.pending && (entry.outdated || expired || entry.version !== version)) {
    entry.version = version;
    ask(entry, route, query);
  }
  return entry;
}

function use(key) {
  const entry = entries.get(key) ?? { outdated: true };
  entry.used = Date.now();
  entries.set(key, entry);
  for (const [other, { used }] of entries) {
    if (entry.used - used > unusedSeconds * 1000) entries.delete(other);
  }
  return entry;
}

async function ask(entry, route, query) {
  entry.pending = true;
  entry.outdated = false;
  try {
    entry.answer = await get(route, query, timeoutSeconds);
    entry.at = new Date();
    entry.failure = undefined;
  } catch (error) {
    entry.failure = error;
  }
  entry.pending = false;
  entry.asked = Date.now();
  redraw();
}

// forgetAnswers is for a change of user, who must not see what the last one was told.
export const forgetAnswers = () => entries.clear();

onReload(() => {
  for (const entry of entries.values()) entry.outdated = true;
});
