// Talks to the daemon.

// Refusal is an answer that is no success. Any other error means that there was no answer.
export class Refusal extends Error {
  constructor(code, body) {
    super([body.error, body.hint].filter(Boolean).join("\n"));
    this.code = code;
  }
}

export const setToken = (token) => sessionStorage.setItem("token", token.trim());

async function send(route, options) {
  const token = sessionStorage.getItem("token");
  const headers = { "Content-Type": "application/json", "Weir-User": encodeURIComponent("the web page"), ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(`api/v1/${route}`, { ...options, headers });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw body.error ? new Refusal(response.status, body) : new Error(`it answered ${response.status}`);
}

export async function get(route, query = {}, seconds = 8) {
  return (await send(`${route}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(seconds * 1000) })).json();
}

// post gives the answer, or the last event of a stream.
export async function post(route, body) {
  const text = await (await send(route, { method: "POST", body: JSON.stringify(body) })).text();
  return JSON.parse(text.trim().split("\n").at(-1));
}
