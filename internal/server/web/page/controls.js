// Puts a suspension or a pin on.
import { get, post } from "./api.js";
import { ask, field } from "./dialog.js";
import { previewOf, warning } from "./diff.js";
import { h } from "./dom.js";
import { short } from "./format.js";
import { actionButton } from "./identity.js";
import { tell } from "./notice.js";
import { reload } from "./signals.js";

const durations = { "Until it is resumed": 0, "1 hour": 3600, "8 hours": 8 * 3600 };

export async function changeControls(app, change, done) {
  const result = await post("controls", app, change);
  if (result.warning) tell("progressing", done, [result.warning]);
  else tell("healthy", done);
  reload();
}

const reasonField = (required) => field("Reason, for whoever finds it", { name: "reason", required, maxlength: 500 });

export function suspend(app, scope) {
  const options = () => Object.entries(durations).map(([text, value]) => h("option", { value }, text));
  ask({
    title: `Suspend ${scope}`,
    verb: "Suspend",
    body: () => [
      h("p.faint", "Stops every write: applies, repairs and pruning."),
      reasonField(true),
      field("Namespace, or none for all", { name: "namespace" }),
      h("label", "For", h("select", { name: "seconds" }, options())),
    ],
    submit({ reason, namespace, seconds }) {
      const change = { suspend: { reason, namespace: namespace.trim(), seconds: Number(seconds) } };
      return changeControls(app, change, "Suspended.");
    },
  });
}

async function previewPin(app, revision) {
  const { previews } = await get("preview", { app, for: "pin", revision }, 300);
  return previews[0];
}

// choosePin asks for a revision, and then goes on with the commit that it names now.
export function choosePin(app) {
  ask({
    title: `Pin ${app ?? "the cluster"}`,
    verb: "Show the changes",
    body: () => field("A commit, a tag or HEAD~N", { name: "revision", required: true, value: "HEAD~1" }),
    async submit({ revision }) {
      const preview = await previewPin(app, revision.trim());
      pin(app, preview.revision.commit, async () => preview);
    },
  });
}

export function goBackButton(app, commit) {
  // A pin is for incidents, so a dry run that fails does not stop it.
  const load = () => previewPin(app, commit).catch((error) => ({ error }));
  return actionButton(`Go back to ${short(commit)}…`, { app, style: "small go-back" }, () => pin(app, commit, load));
}

function pin(app, commit, load) {
  ask({
    title: `Pin ${app ?? "the cluster"} at ${short(commit)}?`,
    verb: "Pin",
    wide: true,
    load,
    body: (preview) => [
      h("p.faint", "It stays at that commit until the pin is ended. Git is not changed."),
      app && h("p.faint", "Apps that depend on it and share its source wait meanwhile."),
      preview.error ? warning(`The changes cannot be shown: ${preview.error.message}`) : pinPreview(preview),
      reasonField(false),
    ],
    submit({ reason, hooks }) {
      return changeControls(app, { pin: { commit, reason, hooks: hooks === "run" } }, `Pinned at ${short(commit)}.`);
    },
  });
}

function pinPreview(preview) {
  return [
    preview.lastFailure && warning(`The last sync of this commit failed: ${preview.lastFailure}`),
    previewOf(preview),
    preview.changes.some((change) => change.hook) && hooksField(preview.goesBack),
  ];
}

// Only going back has a safe default, since a newer commit may need its migration.
function hooksField(goesBack) {
  return h("label", "The commit has hooks", h("select", { name: "hooks", required: true },
    !goesBack && h("option", { value: true }, "Choose…"),
    h("option", { value: "skip" }, "Do not run them"),
    h("option", { value: "run" }, "Run them")));
}
