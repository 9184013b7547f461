// Draws what apps depend on. Each box is a link, so the keyboard reaches it.
import { reach } from "./apps.js";
import { h, svg } from "./dom.js";
import { fold } from "./folds.js";
import { joined, number } from "./format.js";
import { columnsOf, graphsOf } from "./layout.js";
import { card, footer } from "./parts.js";
import { currentApp, link } from "./route.js";

const box = { width: 204, height: 44, gapX: 48, gapY: 10, margin: 4, letters: 24 };
const symbols = { healthy: "✓", progressing: "●", failed: "✗", unknown: "○" };

// withNeeds adds to some apps all that they depend on, however indirectly.
export function withNeeds(apps, all) {
  return [...reach(apps, (app) => app.dependsOn.map((name) => all.get(name)).filter(Boolean))];
}

// graphCard is nothing if none of the apps depends on another.
export function graphCard(title, apps, all, size = 3) {
  const graphs = graphsOf(apps, all);
  if (graphs.length === 0) return null;
  const { shown, more } = fold(title, graphs, size);
  const legend = h("span.faint", "An app needs those to its left");
  return card({ title, action: legend }, shown.map((nodes) => graph(title, nodes)), footer(more));
}

function graph(title, nodes) {
  const key = nodes[0].name;
  const { shown: worst, more } = fold(`${title} ${key}`, nodes, 20);
  const columns = columnsOf([...reach(worst, (node) => node.needs)]);
  const positions = new Map(columns.flatMap((column, x) => column.map((node, y) => [node, positionAt(x, y)])));
  const end = positionAt(columns.length, Math.max(...columns.map((column) => column.length)));
  const size = { width: end.x - box.gapX + box.margin, height: end.y - box.gapY + box.margin };
  const drawn = [...positions.keys()];
  return h("div.graph", { key },
    svg("svg", { ...size, role: "group", "aria-label": title },
      svg("g", { class: "edges" }, drawn.map((node) => node.needs.map((needed) => edge(needed, node, positions)))),
      drawn.map((node) => nodeBox(node, positions.get(node)))),
    more && h("p", more));
}

function positionAt(column, row) {
  return { x: box.margin + column * (box.width + box.gapX), y: box.margin + row * (box.height + box.gapY) };
}

// An edge has the colour of the app that is needed, if that holds the other up.
function edge(needed, node, positions) {
  const from = positions.get(needed);
  const to = positions.get(node);
  const [x1, y1] = [from.x + box.width, from.y + box.height / 2];
  const [x2, y2] = [to.x, to.y + box.height / 2];
  const bend = box.gapX / 2;
  const curve = `M${x1} ${y1}C${x1 + bend} ${y1} ${x2 - bend} ${y2} ${x2} ${y2}`;
  const { tone } = describe(needed);
  return svg("path", { d: curve, class: needed.app?.ready !== "True" && `blocking ${tone}` });
}

function describe(node) {
  if (node.apps) {
    const [{ tone, state, dependsOn }] = node.apps;
    return { tone, state, href: link("overview", { app: "", state, needs: dependsOn.toSorted().join(",") }) };
  }
  if (!node.app) return { tone: "failed", state: "not found" };
  const { tone, state, holdsUp, cause, name } = node.app;
  const effect = holdsUp > 0 && `holds up ${number(holdsUp)}`;
  return { tone, state: joined([state, effect]), cause, href: link("overview", { app: name }) };
}

function nodeBox(node, { x, y }) {
  const { tone, state, cause, href } = describe(node);
  const needs = node.needs.length > 0 && `needs ${node.needs.map((needed) => needed.name).join(", ")}`;
  const attributes = {
    key: joined([node.name, href]), class: `box ${tone}`, href, "aria-current": node.name === currentApp() && "true",
  };
  return svg("a", attributes,
    svg("title", {}, joined([node.name, state, needs, cause], "\n")),
    svg("rect", { x, y, width: box.width, height: box.height, rx: 6 }),
    svg("text", { x: x + 10, y: y + 18, class: "name" }, fitted(node.name)),
    svg("text", { x: x + 10, y: y + 35, class: "state" }, `${symbols[tone]} ${state}`));
}

// A label that is too long loses its middle, since both ends may tell it from its neighbours.
function fitted(name) {
  const start = 5;
  return name.length > box.letters ? `${name.slice(0, start)}…${name.slice(start + 1 - box.letters)}` : name;
}
