// The logs of the pods below an object. They are read with the caller's own token.
import { getStream } from "./api.js";
import { h } from "./dom.js";
import { refusal } from "./identity.js";
import { card, note } from "./parts.js";
import { onReload, redraw } from "./signals.js";

const tail = 200;
const mostLines = 2000;
// A busy pod writes more often than the page should be drawn.
const drawMilliseconds = 200;

// reading is the one stream that is open, or was last: {subject, options, lines, done, failure, abort}.
let reading;
let drawTimer;

// logsCard begins to read when it is first drawn for an object.
export function logsCard(app, id, pods) {
  const subject = `${app} ${id}`;
  if (reading?.subject !== subject) read(subject, { app, id });
  const { lines, failure, done } = reading;
  const containers = [...new Set(pods.flatMap((pod) => pod.containers))];
  return card({ title: "Logs", action: !failure?.needsToken && controls(containers) },
    failure && refusal(failure),
    lines.length > 0 && output(lines, pods.length > 1, containers.length > 1),
    lines.length === 0 && !failure && note(done ? "Nothing has been logged." : "Reading…"));
}

function controls(containers) {
  const { subject, options } = reading;
  const change = (changed) => {
    read(subject, { ...options, ...changed });
    redraw();
  };
  const toggle = (label, name) => h("button.small", {
    key: name, "aria-pressed": String(Boolean(options[name])), onclick: () => change({ [name]: !options[name] }),
  }, label);
  const container = { "aria-label": "Container", oninput: (event) => change({ container: event.target.value }) };
  return h("div.actions",
    containers.length > 1 && h("select.small", container,
      h("option", { value: true }, "All containers"),
      containers.map((name) => h("option", { selected: name === options.container }, name))),
    toggle("Before the last restart", "previous"),
    toggle("Follow", "follow"),
    h("button.small", { key: "again", onclick: () => change({}) }, "Read again"));
}

function output(lines, namePods, nameContainers) {
  const line = ({ number, pod, container, text, error }) => {
    const source = [namePods && pod, nameContainers && container].filter(Boolean).join(" ");
    const words = error ? h("span.tone.failed", error) : text;
    return h("div", { key: number }, source && h("span.faint", `${source} `), words);
  };
  const region = { tabindex: 0, role: "log", "aria-live": "off", "aria-label": "Logs" };
  return h("div.log", region, h("div", lines.map(line)));
}

async function read(subject, options) {
  stop();
  const own = { subject, options, lines: [], abort: new AbortController() };
  reading = own;
  let number = 0;
  try {
    for await (const batch of await getStream("logs", { ...options, tail }, own.abort.signal)) {
      // An empty line of the stream is only a heartbeat.
      const lines = batch.filter((line) => line.pod || line.error).map((line) => ({ ...line, number: number++ }));
      own.lines = [...own.lines, ...lines].slice(-mostLines);
      if (lines.length > 0) drawSoon();
    }
  } catch (error) {
    own.failure = error;
  }
  own.done = true;
  own.options.follow = false;
  drawSoon();
}

function drawSoon() {
  drawTimer ??= setTimeout(() => {
    drawTimer = undefined;
    redraw();
  }, drawMilliseconds);
}

function stop() {
  reading?.abort.abort();
  reading = undefined;
}

addEventListener("hashchange", stop);
// A change of user is a reload too, and must end a stream that has the last one's token.
onReload(stop);
