// The graph of what all apps depend on.
import { appsOf } from "./apps.js";
import { h } from "./dom.js";
import { search } from "./filters.js";
import { matcher } from "./format.js";
import { graphCard, withNeeds } from "./graph.js";
import { empty } from "./parts.js";

export const dependencies = {
  render(status, query) {
    if (!status.apps) return empty("This daemon has one app, which depends on no other.");
    const all = appsOf(status);
    const matches = matcher(query.q);
    const found = [...all.values()].filter((app) => matches(app.name, app.dependsOn));
    const nothing = query.q ? "No app that matches depends on another." : "No app depends on another.";
    return [
      h("div.filters", search(query, "Search apps")),
      graphCard("Dependencies", withNeeds(found, all), all, 10) ?? empty(nothing),
    ];
  },
};
