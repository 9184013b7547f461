// The one dialog. It stays open until the daemon has accepted its form, so that a refusal loses no input.
import { h, patch } from "./dom.js";
import { onRedraw } from "./signals.js";

const dialog = document.getElementById("dialog");
let current;

// ask shows a form, which has:
//   title, verb   the heading, and the label of the button that submits. With no verb there is only Close.
//   load          optional: fetches what the form shows first. It cannot be submitted meanwhile.
//   body          gives the content, from what was loaded.
//   allows        optional: says whether what was loaded leaves anything to submit.
//   submit        is given the fields and what was loaded. An error that it throws is shown in the form.
//   danger, wide  its looks. The focus of a dangerous form begins on Cancel.
export async function ask(form) {
  const state = { form, loading: Boolean(form.load) };
  current = state;
  dialog.className = form.wide ? "wide" : "";
  dialog.close();
  dialog.replaceChildren(content(state));
  dialog.showModal();
  if (!form.load) return;

  try {
    state.loaded = await form.load();
  } catch (error) {
    state.error = error.message;
  }
  state.loading = false;
  draw();
}

export const field = (label, attributes) => h("label", label, h("input", { autocomplete: "off", ...attributes }));

function draw() {
  if (dialog.open) patch(dialog, content(current));
}

function isLoaded({ form, loaded }) {
  return !form.load || loaded !== undefined;
}

function canSubmit(state) {
  return isLoaded(state) && !state.sending && (state.form.allows?.(state.loaded) ?? true);
}

function content(state) {
  const { form } = state;
  const confirm = { "aria-disabled": !canSubmit(state) && "true" };
  const cancel = { type: "button", autofocus: Boolean(form.danger || form.load), onclick: () => dialog.close() };
  return h("form", { onsubmit: (event) => submit(event, state) },
    h("h2", { id: "dialog-title" }, form.title),
    h("div.body",
      state.loading && h("p.faint", { role: "status" }, "Finding out what this would do…"),
      isLoaded(state) && form.body(state.loaded)),
    state.error && h("p.refusal.failed.tone.text", { role: "alert" }, state.error),
    h("div.actions",
      form.verb && h(form.danger ? "button.danger" : "button.primary", confirm, form.verb),
      h("button.cancel", cancel, form.verb ? "Cancel" : "Close")));
}

async function submit(event, state) {
  event.preventDefault();
  if (!canSubmit(state)) return;
  const fields = Object.fromEntries(new FormData(event.target));
  state.sending = true;
  state.error = undefined;
  draw();
  try {
    await state.form.submit(fields, state.loaded);
    // The submit may have opened the next form.
    if (current === state) dialog.close();
  } catch (error) {
    state.error = error.message;
  }
  state.sending = false;
  draw();
}

onRedraw(draw);
// A link in a dialog leads to a view behind it.
addEventListener("hashchange", () => dialog.close());
