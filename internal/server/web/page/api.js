// Talks to the daemon.
import { queryString } from "./route.js";

// Refusal is an answer that is no success. Any other error means that there was no answer.
export class Refusal extends Error {
  constructor(code, body) {
    super([body.error, body.hint].filter(Boolean).join("\n"));
    this.needsToken = code === 401 || code === 403;
  }
}

export const token = () => sessionStorage.getItem("token");
export const setToken = (text) => sessionStorage.setItem("token", text.trim());
export const clearToken = () => sessionStorage.removeItem("token");

async function send(route, query, options) {
  const headers = { "Content-Type": "application/json", "Weir-User": encodeURIComponent("the web page") };
  if (token()) headers.Authorization = `Bearer ${token()}`;
  const response = await fetch(`api/v1/${route}?${queryString(query)}`, { ...options, headers });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw body.error ? new Refusal(response.status, body) : new Error(`The daemon answered ${response.status}.`);
}

export async function get(route, query = {}, seconds = 15) {
  const response = await send(route, query, { signal: AbortSignal.timeout(seconds * 1000) });
  return response.json();
}

// post is about one app, or with none, about all.
export async function post(route, app, body) {
  const response = await send(route, { app }, { method: "POST", body: JSON.stringify(body) });
  return response.json();
}

// postStream and getStream end once the daemon has accepted the request. They give its events, in batches.
export async function postStream(route, app, body) {
  return batches(await send(route, { app }, { method: "POST", body: JSON.stringify(body) }));
}

export async function getStream(route, query, signal) {
  return batches(await send(route, query, { signal }));
}

async function* batches(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { value, done } = await reader.read();
    if (done) return;
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    yield lines.filter(Boolean).map((line) => JSON.parse(line));
  }
}

// lastEvent reads a stream to its end, or until it breaks, and gives `onStep` each step on the way.
export async function lastEvent(stream, onStep = () => {}) {
  let last = {};
  try {
    for await (const events of stream) {
      last = events.at(-1) ?? last;
      if (last.step) onStep(last.step);
    }
  } catch {
    return {};
  }
  return last;
}
