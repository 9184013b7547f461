// The top of the page: where you are, the views, and the buttons that act on all that is in view.
import { isFleet } from "./apps.js";
import { choosePin, suspend } from "./controls.js";
import { h } from "./dom.js";
import { accountButton, actionButton } from "./identity.js";
import { dismiss } from "./notice.js";
import { canResume, resumeAll } from "./resume.js";
import { currentApp, link } from "./route.js";
import { sync } from "./sync.js";

// header is drawn with no status too, when the daemon has refused to give one.
export function header(status, currentTab) {
  return [
    h("div.top", title(status), accountButton()),
    status && h("div.bar", tabs(status, currentTab), buttons(status)),
  ];
}

function title(status) {
  const app = currentApp();
  const logo = h("img", { src: "icon.svg", alt: true, width: 22, height: 22 });
  return h("h1",
    h("a.home", { href: link("overview", { app: "" }) }, logo, "weir"),
    app && [h("a.all", { href: link("overview", { app: "" }) }, "All apps"), h("span.faint", "›"), h("strong", app)],
    !app && status && h("span.faint", `${status.namespace}/${status.name}`));
}

function tabs(status, current) {
  const fleet = isFleet(status);
  const labels = {
    overview: fleet ? "Apps" : "Overview",
    dependencies: fleet && "Dependencies",
    tree: !fleet && "Tree",
    objects: "Objects",
    workloads: "Workloads",
    promotion: "Promotion",
    timeline: "Timeline",
  };
  const tab = ([view, label]) => {
    return label && h("a", { key: view, href: link(view), "aria-current": view === current && "page" }, label);
  };
  return h("nav", { "aria-label": "Views", onclick: dismiss }, Object.entries(labels).map(tab));
}

function buttons(status) {
  const app = currentApp();
  const fleet = isFleet(status);
  const scope = app ?? (fleet ? "all apps" : "the cluster");
  return h("div.actions",
    actionButton(fleet ? "Sync all" : "Sync", { id: "sync", style: "primary" }, () => sync(app)),
    actionButton("Suspend…", { id: "suspend" }, () => suspend(app, scope)),
    !fleet && actionButton("Pin…", { id: "pin" }, () => choosePin(app)),
    canResume(status) && actionButton("Resume…", { id: "resume" }, () => resumeAll(app)));
}
